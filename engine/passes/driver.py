"""Passes as sets of named rules, and the one driver that applies them."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_args

from glowcfg.engine import ir, symbolic
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes.names import FUSE_ACTIVATIONS, GLOW_PASSES, LOWER, QUANTIZE_CONSTANTS
from glowcfg.engine.passes.target import Target
from glowcfg.errors import did_you_mean

MAX_ROUNDS = 1000


class Context(NamedTuple):
    """What a rule may ask about the node in hand."""

    function: ir.Function
    config: GlowConfig
    journal: Journal
    target: Target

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
    _by_kind: dict[type[ir.Node], list[Rule]] = field(default_factory=dict)

    def run(self, context: Context) -> Counter[str]:
        """Returns how often each rule or sweep changed the function."""
        fired = Counter({each.__name__: each(context) for each in self.sweeps})
        return fired + self._apply_rules(context)

    def may_fire(self, context: Context) -> bool:
        """False if running the pass would certainly change nothing. The function is left as it is."""
        quiet = context._replace(journal=Journal())
        return bool(self.sweeps) or any(self._first_match(node, quiet) for node in self._candidates(quiet))

    def _apply_rules(self, context: Context) -> Counter[str]:
        # Operands come before their users, and what a rewrite touches comes next. So a node that travels
        # down a chain moves with the scan and meets its like on the way, which keeps the pass linear.
        function = context.function
        pending = deque(self._candidates(context))
        queued = set(pending)
        budget = MAX_ROUNDS * len(function)
        fired: Counter[str] = Counter()
        while pending:
            node = pending.popleft()
            queued.remove(node)
            if node not in function or not (match := self._first_match(node, context)):
                continue
            rule, replacements = match
            fired[rule.__name__] += 1
            if (budget := budget - 1) < 0:
                raise ir.GraphError(
                    f"{rule.__name__} still rewrites {node.label} after {MAX_ROUNDS:,} rounds"
                )
            for touched in reversed(_replace(function, replacements)):
                if touched not in queued and self._rules_for(type(touched)):
                    queued.add(touched)
                    pending.appendleft(touched)
        return fired

    def _candidates(self, context: Context) -> list[ir.Node]:
        kinds = set(filter(self._rules_for, context.function.kinds))
        return [node for node in context.function.in_order() if type(node) in kinds] if kinds else []

    def add_rule(self, kinds: tuple[type[ir.Node], ...], rule: Rule) -> None:
        self.rules.append((kinds, rule))
        self._by_kind.clear()

    def _rules_for(self, kind: type[ir.Node]) -> list[Rule]:
        if kind not in self._by_kind:
            self._by_kind[kind] = [rule for kinds, rule in self.rules if issubclass(kind, kinds)]
        return self._by_kind[kind]

    def _first_match(self, node: ir.Node, context: Context) -> tuple[Rule, Mapping[ir.Node, ir.Node]] | None:
        if not context.users(node) and not isinstance(node, ir.Save):
            return None  # dead code is left to DCE
        symbolic.attribute_to(node)
        for rule in self._rules_for(type(node)):
            try:
                rewrite = rule(node, context)
            except symbolic.SizeNeeded:
                if self.name == LOWER:
                    raise
                continue  # no optimisation is worth a plan for each shape
            except ir.GraphError as error:
                raise ir.GraphError(f"{rule.__name__} fails on {node.label}: {error}") from error
            if rewrite:
                return rule, {node: rewrite} if isinstance(rewrite, ir.Node) else rewrite
        return None


def _replace(function: ir.Function, replacements: Mapping[ir.Node, ir.Node]) -> list[ir.Node]:
    """Make the replacements, and give the nodes that may match now: the new ones and the redirected users."""
    touched: list[ir.Node] = []
    for old, new in replacements.items():
        if old in function:
            users = list(function.users(old))
            touched += function.replace(old, new) + users
    return touched


PASSES = {name: Pass(name) for name in (*GLOW_PASSES, LOWER, FUSE_ACTIVATIONS, QUANTIZE_CONSTANTS)}


def new_pass(name: str) -> str:
    """Declare a pass that Glow does not have, beside its rules."""
    if name in PASSES:
        raise ValueError(f"there is a pass {name} already.")
    PASSES[name] = Pass(name)
    return name


def pass_named(name: str) -> Pass:
    if name not in PASSES:
        raise LookupError(f"there is no pass {name}.{did_you_mean(name, PASSES)}")
    return PASSES[name]


def pass_names(*names: str) -> tuple[str, ...]:
    """How code lists passes. Call it at the top of a module, so that a misspelt name fails on import."""
    return tuple(pass_named(name).name for name in names)


def rewrite(pass_name: str) -> Callable[[_RuleT], _RuleT]:
    """Add a rule to a pass. It is tried on the kinds in its first parameter's annotation, and on no others.

    A rule builds loose nodes and returns them; the driver does the editing, and revisits what changed.
    """

    def register(rule: _RuleT) -> _RuleT:
        annotation = next(iter(rule.__annotations__.values()))
        pass_named(pass_name).add_rule(get_args(annotation) or (annotation,), rule)
        return rule

    return register


def sweep(pass_name: str) -> Callable[[_SweepT], _SweepT]:
    """Add a step that needs the whole function at once. It edits the function, and counts its changes."""

    def register(step: _SweepT) -> _SweepT:
        pass_named(pass_name).sweeps.append(step)
        return step

    return register
