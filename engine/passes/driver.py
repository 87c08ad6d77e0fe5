"""Passes as sets of named rules, and the one driver that applies them."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar, get_args, get_type_hints

from glowcfg.engine import ir
from glowcfg.engine.journal import Journal
from glowcfg.flags.glow import GlowConfig

MAX_ROUNDS = 1000


@dataclass(frozen=True)
class Context:
    """What a rule may ask about the node in hand."""

    function: ir.Function
    config: GlowConfig
    journal: Journal

    def users(self, node: ir.Node) -> Collection[ir.Node]:
        return self.function.users(node)

    def has_one_use(self, *nodes: ir.Node) -> bool:
        return all(map(self.function.has_one_use, nodes))


Rewrite: TypeAlias = ir.Node | Mapping[ir.Node, ir.Node] | None
"""A rule's answer: the node's replacement, a replacement for each of several nodes, or no change."""

Rule: TypeAlias = Callable[[Any, Context], Rewrite]
Sweep: TypeAlias = Callable[[Context], int]
_RuleT = TypeVar("_RuleT", bound=Rule)
_SweepT = TypeVar("_SweepT", bound=Sweep)


@dataclass
class Pass:
    name: str
    rules: list[tuple[tuple[type[ir.Node], ...], Rule]] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)

    def run(self, context: Context) -> Counter[str]:
        """Returns how often each rule or sweep changed the function."""
        fired = Counter({each.__name__: each(context) for each in self.sweeps})
        return fired + self._apply_rules(context)

    def _apply_rules(self, context: Context) -> Counter[str]:
        function = context.function
        kinds = tuple(kind for named, _ in self.rules for kind in named)
        pending = deque(function.of_kind(*kinds))
        queued = set(pending)
        budget = MAX_ROUNDS * len(pending)
        fired: Counter[str] = Counter()
        while pending:
            node = pending.popleft()
            queued.remove(node)
            if node not in function or not (match := self._first_match(node, context)):
                continue
            rule, replacements = match
            fired[rule.__name__] += 1
            if fired.total() > budget:
                raise ir.GraphError(
                    f"{rule.__name__} still rewrites {node.label} after {MAX_ROUNDS:,} rounds"
                )
            for touched in _replace(function, replacements):
                if isinstance(touched, kinds) and touched not in queued:
                    queued.add(touched)
                    pending.append(touched)
        return fired

    def _first_match(self, node: ir.Node, context: Context) -> tuple[Rule, Mapping[ir.Node, ir.Node]] | None:
        if not context.users(node) and not isinstance(node, ir.Save):
            return None  # dead code is left to DCE
        for kinds, rule in self.rules:
            if isinstance(node, kinds) and (rewrite := rule(node, context)):
                return rule, {node: rewrite} if isinstance(rewrite, ir.Node) else rewrite
        return None


def _replace(function: ir.Function, replacements: Mapping[ir.Node, ir.Node]) -> Iterable[ir.Node]:
    """Make the replacements, and give the nodes that may match now: the new ones and the redirected users."""
    touched: list[ir.Node] = []
    for old, new in replacements.items():
        if old in function:
            users = list(function.users(old))
            touched += function.replace(old, new) + users
    return touched


PASSES: dict[str, Pass] = {}


def _pass_named(name: str) -> Pass:
    return PASSES.setdefault(name, Pass(name))


def rewrite(pass_name: str) -> Callable[[_RuleT], _RuleT]:
    """Add a rule to a pass. It is tried on the kinds in its first parameter's annotation, and on no others.

    A rule builds loose nodes and returns them; the driver does the editing, and revisits what changed.
    """

    def register(rule: _RuleT) -> _RuleT:
        annotation = next(iter(get_type_hints(rule).values()))
        _pass_named(pass_name).rules.append((get_args(annotation) or (annotation,), rule))
        return rule

    return register


def sweep(pass_name: str) -> Callable[[_SweepT], _SweepT]:
    """Add a step that needs the whole function at once. It edits the function, and counts its changes."""

    def register(step: _SweepT) -> _SweepT:
        _pass_named(pass_name).sweeps.append(step)
        return step

    return register
