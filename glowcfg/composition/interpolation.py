"""Binds the tree's values, and resolves `${...}` on the way.

The grammar is OmegaConf's. The look-ups are ours, so that a bomb is counted before it is expanded, and so
that a file can call no resolver but ours and those that the program handed over.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from glowcfg.composition.resolvers import Outside, call_resolver
from glowcfg.composition.templates import Unresolvable, evaluate, needs_parser
from glowcfg.composition.tree import Version
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.limits import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from glowcfg.origin import DEFAULT
from glowcfg.phrases import abridge
from glowcfg.problems import Mistakes, Problems, located
from glowcfg.schema.binder import Binder
from glowcfg.schema.containers import OPEN, Union
from glowcfg.schema.definition import MASK, REQUIRED, Definition, Scalar
from glowcfg.schema.node import MISSING, Style, TreeNode, node_of
from glowcfg.schema.registry import Registry, Section, fields_in, split_key
from glowcfg.schema.scalars import String
from glowcfg.sources.environment import flag_of

#: OmegaConf's parser reads only some tens of thousands of characters a second.
MAX_PARSED_CHARACTERS = 100_000
MAX_INTERPOLATIONS = 150_000

#: Stands for a part of a value that could not be resolved.
_UNKNOWN = "_not_resolved_"

Found = tuple[Definition, TreeNode]


class Unresolved(str):
    """In a Hydra project's tree, a value that stays as it is written."""

    cause: Unresolvable

    @classmethod
    def because(cls, text: str, cause: Unresolvable) -> "Unresolved":
        made = cls(text)
        made.cause = cause.with_traceback(None)
        return made


def unresolved_in(value: object) -> Iterator[Unresolved]:
    """Those within a list or a mapping too. A plain `???` is left out, since it stays so in Hydra."""
    if isinstance(value, Unresolved) and value != MISSING:
        yield value
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from unresolved_in(member)


class Reading(NamedTuple):
    """What an interpolation read."""

    keys: list[str]
    variables: list[str]

    def __str__(self) -> str:
        variables = (f"the environment variable {name}" for name in self.variables)
        return ", ".join(f"from {each}" for each in dict.fromkeys([*self.keys, *variables]))


class _AlreadyReported(Exception):
    """What an interpolation refers to has a mistake of its own."""


class _Subtree:
    """A list or a mapping that an interpolation names. Within text it reads as it does in Hydra."""

    def __init__(self, flag: Definition, node: TreeNode, value: object) -> None:
        self.flag, self.node, self.value = flag, node, value

    def __str__(self) -> str:
        return str(
            self.node.written() if self.flag.type is OPEN else self.flag.plain(self.value, masks=False)
        )


class Resolver(Binder):
    """A mistake in a declared flag is reported. One in a Hydra project's tree leaves an Unresolved value."""

    def __init__(
        self,
        registry: Registry,
        root: Version,
        outside: Outside,
        problems: Problems,
        *,
        runs_checks: bool = True,
    ) -> None:
        super().__init__(problems, runs_checks=runs_checks)
        self.registry, self.root, self.outside = registry, root, outside
        #: Whether what cannot be resolved stays as it is written, where otherwise it is a mistake.
        self.is_lenient = False
        #: By the key of each value that holds an interpolation.
        self.readings: dict[str, Reading] = {}
        self.hints: dict[int, str] = {}
        self._values: dict[tuple[str | int, ...], tuple[TreeNode, object, int]] = {}
        self._failures: dict[tuple[str | int, ...], Unresolvable] = {}
        #: The interpolations whose text is being evaluated, and those whose value is being made.
        self._chain: list[str] = []
        self._pending: list[str] = []
        self._size = self._length = self._parsed_length = 0
        self._parsed: set[str] = set()
        self._interpolations = 0

    def value(self, flag: Definition, node: TreeNode) -> object:
        """Like `bind`, but once for each node. Each further use counts against the limit on values."""
        known, value, size = self._values.get(flag.path, (None, None, 0))
        if known is not node:
            before = self._size
            value = self._resolved(flag, node) if node.is_template else self.bind(flag, node)
            self._values[flag.path] = node, value, self._size - before
        else:
            self.grow(node, size, 0)
        return value

    def bind(self, flag: Definition, node: TreeNode) -> object:
        self._size += 1
        if type(node.content) is str:
            if node.is_template:
                return self.value(flag, node)
            if node.is_missing and self.is_lenient:
                is_hydras = flag.path[:1] == ("hydra",)
                reason = "only a running job has it." if is_hydras else "it has to be given a value."
                return Unresolved.because(MISSING, Unresolvable(reason, "value"))
            if node.is_missing or (node.content == MASK and flag.secret):
                cause = (
                    "is a secret that an export masked"
                    if flag.secret and not node.is_missing
                    else "is ???, which is no value"
                )
                self.problems.add(
                    node.origin, f"{flag.label} {cause}. Set it with {self.registry.ways_to_set(flag)}."
                )
                return REQUIRED
        return self._group(flag, node) if isinstance(flag.type, Section) else super().bind(flag, node)

    def refuse(self, flag: Definition, node: TreeNode, reason: str) -> object:
        reading = self.readings.get(flag.key)
        source = f" The value is {reading}." if reading and str(reading) else ""
        return super().refuse(flag, node, reason + source + self.hints.get(getattr(node, "time", 0), ""))

    def _group(self, group: Definition, node: TreeNode) -> object:
        members = {name: self._step(group, node, name) for name in fields_in(group)}
        values = {name: self.value(*found) if found else REQUIRED for name, found in members.items()}
        return REQUIRED if any(value is REQUIRED for value in values.values()) else values

    def find(self, path: Sequence[str]) -> Found | None:
        """What is at a path, through any interpolations on the way."""
        found: Found | None = self.registry.root, self.root
        for step in path:
            found = found and self.follow(*found)
            if found and self._chain and type(found[1].content) is list and not step.lstrip("-").isdigit():
                raise Unresolvable(f"{found[0].label} is a list, so it has no key {abridge(step)}.")
            found = found and self._step(*found, step)
        return found

    def follow(self, flag: Definition, node: TreeNode) -> Found | None:
        """The list or mapping that an interpolation stands for, if it stands for one."""
        if not node.is_template:
            return flag, node
        try:
            result = self._evaluated(_Expansion(self, flag, node))
        except (Unresolvable, _AlreadyReported) as error:
            if self._chain:
                raise
            self.problems.add(node.origin, f"{flag.label}: {error}")
            return None
        if isinstance(result, _Subtree):
            return result.flag, result.node
        # To OmegaConf, the list or mapping of most resolvers is one value, which no key can lead into.
        is_opaque = self.registry.is_open and not node.content.startswith(("${oc.create", "${oc.dict"))
        return (flag, node) if is_opaque else (flag, node_of(result, node.origin))

    def _step(self, flag: Definition, node: TreeNode, name: str) -> Found | None:
        member = flag.member(name)
        if member is None or not (node.is_container or isinstance(flag.type, Section)):
            return None
        child = node.child(member.attribute)
        if type(node.content) is list and child:
            member = member._replace(path=(*member.path[:-1], int(name)))
        if child is None and isinstance(member.type, Section):
            child = TreeNode({}, Style.VALUE, DEFAULT)
        if child is None and type(node.content) is dict and member.default is not REQUIRED:
            child = node_of(member.default, DEFAULT)
        return (member, child) if child else None

    def _resolved(self, flag: Definition, node: TreeNode) -> object:
        try:
            with _entering(self._pending, flag.label):
                expansion = _Expansion(self, flag, node)
                result = self._evaluated(expansion)
                if isinstance(result, _Subtree) and result.flag.type is flag.type is OPEN:
                    return self.checked(flag, node, expansion.bind(result).value)
                result = expansion.plain(result)
        except _AlreadyReported:
            return REQUIRED
        except Unresolvable as error:
            if self.is_lenient:
                return Unresolved.because(node.content, _blamed(error, flag, node))
            self.problems.add(node.origin, f"{flag.label}: {error}")
            return REQUIRED
        if isinstance(flag.type, String) and isinstance(result, bool | int | float):
            result = str(result)
        try:
            computed = node_of(result, node.origin)
        except SettingsError as error:
            return self.refuse(flag, node, str(error))
        return Binder.bind(self, flag, computed)

    def _evaluated(self, expansion: "_Expansion") -> object:
        """Plain data, or a list or mapping of the tree."""
        with _entering(self._chain, expansion.flag.label):
            if failure := self._failures.get(expansion.flag.path):
                raise failure.with_traceback(None)
            if expansion.flag.key not in self.readings:
                self._count_interpolations(expansion.node)
            self.readings[expansion.flag.key] = expansion.reading
            try:
                result = expansion.expand(expansion.node.content)
                return result if isinstance(result, _Subtree) else expansion.plain(result)
            except Unresolvable as error:
                if self.is_lenient and error.lack not in ("end", "sense"):  # those depend on the way in
                    self._failures[expansion.flag.path] = error
                raise _blamed(error, expansion.flag, expansion.node) from None

    def _count_interpolations(self, node: TreeNode) -> None:
        self._interpolations += node.content.count("${")
        if self._interpolations > MAX_INTERPOLATIONS:
            raise Mistakes(
                [located(node.origin, f"over the limit of {MAX_INTERPOLATIONS:,} interpolations.")]
            )

    def will_parse(self, node: TreeNode, text: str) -> None:
        if text not in self._parsed:
            self._parsed.add(text)
            self._parsed_length += len(text)
        if self._parsed_length > MAX_PARSED_CHARACTERS:
            limit = f"{MAX_PARSED_CHARACTERS:,} characters in values that call resolvers"
            raise Mistakes([located(node.origin, f"over the limit of {limit}.")])

    def grow(self, node: TreeNode, size: int, length: int) -> None:
        self._size, self._length = self._size + size, self._length + length
        if self._size > 2 * MAX_VALUES or self._length > MAX_BYTES:
            limit = f"{MAX_BYTES >> 20} MiB" if self._length > MAX_BYTES else f"{MAX_VALUES:,} values"
            raise Mistakes(
                [located(node.origin, f"over the limit of {limit}, once interpolations are expanded.")]
            )


def _blamed(error: Unresolvable, flag: Definition, node: TreeNode) -> Unresolvable:
    error.culprit = error.culprit or (flag.key, node.origin)
    return error


@contextmanager
def _entering(chain: list[str], label: str) -> Iterator[None]:
    too_deep = f"the interpolations are over the limit of {MAX_DEPTH} levels of nesting."
    if label in chain:
        cycle = tuple(chain[chain.index(label) :])
        raise Unresolvable(f"the interpolations form a cycle: {' -> '.join([*cycle, label])}.", "end", cycle)
    if len(chain) > MAX_DEPTH:
        raise Unresolvable(too_deep)
    chain.append(label)
    try:
        yield
    except RecursionError:
        raise Unresolvable(too_deep) from None
    finally:
        chain.pop()


def _going_on(step: Callable[..., object], failures: list[Unresolvable]) -> Callable[..., object]:
    """Goes on after a failure, to learn all that a value reads and to find any mistake further on in it."""

    def attempt(*arguments: object) -> object:
        if failures and _UNKNOWN in repr(arguments):
            return _UNKNOWN
        try:
            return step(*arguments)
        except Unresolvable as error:
            if error.lack in ("end", "sense"):  # each further reference could run into it again
                raise
            failures.append(error)
            return _UNKNOWN

    return attempt


class _Expansion:
    """The expansion of one value."""

    def __init__(self, resolver: Resolver, flag: Definition, node: TreeNode) -> None:
        self.resolver, self.flag, self.node = resolver, flag, node
        self.reading = Reading([], [])
        self.outside, self.is_secret = resolver.outside, flag.secret
        self.keeps_text = not isinstance(flag.type, Union)

    def expand(self, text: str, is_element: bool = False) -> object:
        if is_element or needs_parser(text):
            self.resolver.will_parse(self.node, text)
        if not self.resolver.is_lenient:
            return evaluate(text, self.reference, self.call, is_secret=self.is_secret, is_element=is_element)
        failures: list[Unresolvable] = []
        reference, call = (_going_on(step, failures) for step in (self.reference, self.call))
        result = evaluate(text, reference, call, is_secret=self.is_secret, is_element=is_element)
        if failures:
            raise max(failures, key=lambda failure: failure.is_mistake)
        return result

    def variable(self, name: str) -> str | None:
        if flag := flag_of(name, self.resolver.registry):
            self._refuse_secret(flag)
        text = self.outside.variable(name)
        if text is not None:
            self.reading.variables.append(name)
        return text

    def select(self, key: str, default: object) -> object:
        from omegaconf import __version__

        is_above_top = len(key) - len(key.lstrip(".")) > len(self.flag.path)
        found = None if is_above_top and not __version__.startswith("2.3") else self.look_up(key)
        return default if found is None or found[1].is_missing else self.value_of(key, *found)

    def reference(self, name: str) -> object:
        found = self.look_up(name)
        if found is None:
            raise Unresolvable(self._unknown(name), "key", (".".join(self._path_of(name)),))
        target, own = found[0].path, self.flag.path
        is_whole = self.node.content == f"${{{name}}}"  # then the whole cycle is found, and shown
        if len(target) < len(own) and own[: len(target)] == target and not is_whole:
            raise Unresolvable(f"it is within {found[0].label}, so it cannot refer to all of that.")
        return self.value_of(name, *found)

    def look_up(self, name: str) -> Found | None:
        return self.resolver.find(self._path_of(name))

    def _path_of(self, name: str) -> list[str]:
        key = name.lstrip(".")
        levels = len(name) - len(key)
        if levels > len(self.flag.path):
            raise Unresolvable(f"{abridge(name)} starts above the top level.")
        path = [*map(str, self.flag.path[:-levels] if levels else ()), *filter(None, split_key(key))]
        flag, steps = self.resolver.registry.locate(".".join(path)) or (None, [])
        if flag and flag.path:  # it may be named by an alias
            path = [*map(str, flag.path), *steps]
        return path

    def value_of(self, name: str, flag: Definition, node: TreeNode) -> object:
        self._refuse_secret(flag)
        self.reading.keys.append(flag.key)
        if node.is_missing:
            if self.resolver.registry.is_open and flag.path[0] == "hydra":
                raise Unresolvable(f"only a running job has {flag.label}.", "job")
            if self.resolver.registry.is_open:
                raise Unresolvable(f"it reads {flag.label}, which has to be given a value.", "value")
            raise Unresolvable(f"cannot resolve ${{{name}}}, which has no value.")
        if node.is_template and not isinstance(flag.type, Scalar):
            target = self.resolver.follow(flag, node)
            if flag.type is OPEN and target and target[1].is_container:
                return _Subtree(*target, REQUIRED)
        if node.is_container:
            container = _Subtree(flag, node, REQUIRED)
            return container if flag.type is OPEN else self.bind(container)
        value = self._bound(flag, node)
        kind = flag.type.choice_for(value) if value is not None else None
        if kind and not isinstance(kind, Scalar):
            return _Subtree(flag, node, value)
        if isinstance(kind, Scalar) and not isinstance(value, bool | int | float):
            value = kind.text(value)
            self.resolver.grow(self.node, 0, len(value))
        return value

    def _refuse_secret(self, source: Definition) -> None:
        is_alike = not source.secret and source.type.name == self.flag.type.name and self.flag.holds_secrets
        if source.holds_secrets and not self.flag.secret and not is_alike:
            raise Unresolvable(f"it is no secret, so it cannot take the value of the secret {source.label}.")

    def bind(self, container: _Subtree) -> _Subtree:
        if container.value is REQUIRED:
            container.value = self._bound(container.flag, container.node)
        return container

    def _bound(self, flag: Definition, node: TreeNode) -> object:
        value = self.resolver.value(flag, node)
        if value is REQUIRED:
            raise _AlreadyReported
        if isinstance(value, Unresolved):
            raise value.cause
        return value

    def call(self, name: str, arguments: tuple[object, ...], texts: tuple[str, ...]) -> object:
        values = [self.plain(argument) for argument in arguments]
        if unresolved := next(unresolved_in(values), None):
            raise unresolved.cause
        if name == "hydra" and self.resolver.registry.is_open:
            self.reading.keys.extend(f"hydra.{key}" for key in values)
        result = call_resolver(name, values, texts, self)
        self.resolver.grow(self.node, 0, len(result) if isinstance(result, str) else 0)
        return result

    def plain(self, result: object) -> object:
        """What an interpolation gave, as plain data."""
        if isinstance(result, list):
            return [self.plain(item) for item in result]
        if isinstance(result, dict):
            return {key: self.plain(member) for key, member in result.items()}
        if isinstance(result, _Subtree):
            return result.flag.plain(self.bind(result).value, masks=False)
        return result

    def _unknown(self, name: str) -> str:
        if self.flag.secret:
            return "its interpolation names no flag. Write \\${ for a plain ${."
        registry, parent = self.resolver.registry, re.fullmatch(r"(.*?\.|)([^.\[]*)", name)
        owner = self.look_up(parent[1].rstrip(".") or parent[1]) if parent else None
        if (owner and isinstance(owner[0].type, Section)) or (owner is None and not registry.is_open):
            reason = registry.unknown(name, suggest=self.resolver.problems.are_few)
        else:
            hint = (
                did_you_mean(parent[2][:100], dict(owner[1].children()), parent[1])
                if owner and parent
                else ""
            )
            reason = f"there is no such key.{hint}"
        variable = f" For the environment variable, write ${{oc.env:{name}}}." if name.isupper() else ""
        return f"cannot resolve ${{{abridge(name)}}}: {reason}{variable}"
