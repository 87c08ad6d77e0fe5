"""Binds the tree's values, and resolves `${...}` on the way.

The grammar is OmegaConf's. The look-ups are ours, so that a bomb is counted before it is expanded, and so
that a file can call no resolver but ours and those that the program handed over.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from glowcfg.composition.expansion import AlreadyReported, Expansion, Found, Reading, Subtree
from glowcfg.composition.resolvers import Outside
from glowcfg.composition.templates import Unresolvable, Unresolved
from glowcfg.composition.tree import Version
from glowcfg.errors import SettingsError
from glowcfg.limits import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from glowcfg.origin import DEFAULT
from glowcfg.phrases import abridge
from glowcfg.problems import Mistakes, Problems, located
from glowcfg.schema.binder import Binder
from glowcfg.schema.containers import OPEN
from glowcfg.schema.definition import MASK, REQUIRED, Definition
from glowcfg.schema.node import MISSING, Style, TreeNode, node_of
from glowcfg.schema.registry import Registry, Section, fields_in
from glowcfg.schema.scalars import String

#: OmegaConf's parser reads only some tens of thousands of characters a second.
MAX_PARSED_CHARACTERS = 100_000
MAX_INTERPOLATIONS = 150_000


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
            result = self._evaluated(Expansion(self, flag, node))
        except (Unresolvable, AlreadyReported) as error:
            if self._chain:
                raise
            self.problems.add(node.origin, f"{flag.label}: {error}")
            return None
        if isinstance(result, Subtree):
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
                expansion = Expansion(self, flag, node)
                result = self._evaluated(expansion)
                if isinstance(result, Subtree) and result.flag.type is flag.type is OPEN:
                    return self.checked(flag, node, expansion.bind(result).value)
                result = expansion.plain(result)
        except AlreadyReported:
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

    def _evaluated(self, expansion: Expansion) -> object:
        """Plain data, or a list or mapping of the tree."""
        with _entering(self._chain, expansion.flag.label):
            if failure := self._failures.get(expansion.flag.path):
                raise failure.with_traceback(None)
            if expansion.flag.key not in self.readings:
                self._count_interpolations(expansion.node)
            self.readings[expansion.flag.key] = expansion.reading
            try:
                result = expansion.expand(expansion.node.content)
                return result if isinstance(result, Subtree) else expansion.plain(result)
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
