"""The expansion of one value's `${...}`: the keys that it looks up, and the resolvers that it calls."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from glowcfg.composition.resolvers import Outside, call_resolver
from glowcfg.composition.templates import Unresolvable, Unresolved, evaluate, needs_parser, unresolved_in
from glowcfg.errors import did_you_mean
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.containers import OPEN, Union
from glowcfg.schema.definition import REQUIRED, Definition, Scalar
from glowcfg.schema.node import TreeNode
from glowcfg.schema.registry import Registry, Section, split_key
from glowcfg.sources.environment import flag_of

#: Stands for a part of a value that could not be resolved.
_UNKNOWN = "_not_resolved_"

Found = tuple[Definition, TreeNode]


class Reading(NamedTuple):
    """What an interpolation read."""

    keys: list[str]
    variables: list[str]

    def __str__(self) -> str:
        variables = (f"the environment variable {name}" for name in self.variables)
        return ", ".join(f"from {each}" for each in dict.fromkeys([*self.keys, *variables]))


class AlreadyReported(Exception):
    """What an interpolation refers to has a mistake of its own."""


class Subtree:
    """A list or a mapping that an interpolation names. Within text it reads as it does in Hydra."""

    def __init__(self, flag: Definition, node: TreeNode, value: object) -> None:
        self.flag, self.node, self.value = flag, node, value

    def __str__(self) -> str:
        return str(
            self.node.written() if self.flag.type is OPEN else self.flag.plain(self.value, masks=False)
        )


class Surroundings(Protocol):
    """The tree in which a value is expanded."""

    registry: Registry
    outside: Outside
    problems: Problems
    is_lenient: bool

    def find(self, path: Sequence[str]) -> Found | None: ...
    def follow(self, flag: Definition, node: TreeNode) -> Found | None: ...
    def value(self, flag: Definition, node: TreeNode) -> object: ...
    def will_parse(self, node: TreeNode, text: str) -> None: ...
    def grow(self, node: TreeNode, size: int, length: int) -> None: ...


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


class Expansion:
    """The expansion of one value."""

    def __init__(self, resolver: Surroundings, flag: Definition, node: TreeNode) -> None:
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
                return Subtree(*target, REQUIRED)
        if node.is_container:
            container = Subtree(flag, node, REQUIRED)
            return container if flag.type is OPEN else self.bind(container)
        value = self._bound(flag, node)
        kind = flag.type.choice_for(value) if value is not None else None
        if kind and not isinstance(kind, Scalar):
            return Subtree(flag, node, value)
        if isinstance(kind, Scalar) and not isinstance(value, bool | int | float):
            value = kind.text(value)
            self.resolver.grow(self.node, 0, len(value))
        return value

    def _refuse_secret(self, source: Definition) -> None:
        is_alike = not source.secret and source.type.name == self.flag.type.name and self.flag.holds_secrets
        if source.holds_secrets and not self.flag.secret and not is_alike:
            raise Unresolvable(f"it is no secret, so it cannot take the value of the secret {source.label}.")

    def bind(self, container: Subtree) -> Subtree:
        if container.value is REQUIRED:
            container.value = self._bound(container.flag, container.node)
        return container

    def _bound(self, flag: Definition, node: TreeNode) -> object:
        value = self.resolver.value(flag, node)
        if value is REQUIRED:
            raise AlreadyReported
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
        if isinstance(result, Subtree):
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
