"""Sets of the model's nodes that may have to keep their precision along with a faulty one."""

from collections.abc import Iterable, Iterator

from glowcfg.engine import ir
from glowcfg.engine.diagnosis.baseline import Baseline, model_name
from glowcfg.engine.diagnosis.causes import is_beyond_float16
from glowcfg.engine.ir import Node

_WIDTHS = (2, 3, 4, 6, 10, 20)


def out_of_range(baseline: Baseline, faulty: str) -> tuple[list[str], list[str]]:
    """The nodes that make or read a value beyond float16's range: those joined to `faulty`, and all."""
    function = baseline.function
    large = [node for node, values in baseline.walk() if is_beyond_float16(node, values)]
    groups = [set(_names(baseline, {node, *function.users(node)})) for node in large]
    joined = {faulty}
    while more := [group for group in groups if group & joined and group - joined]:
        joined.update(*more)
    everywhere = joined.union(*groups)
    ordered = dict.fromkeys([*_names(baseline, set(function)), faulty])
    return [name for name in ordered if name in joined], [name for name in ordered if name in everywhere]


def neighbourhoods(baseline: Baseline, faulty: Node) -> Iterator[list[str]]:
    """Ever more of the nodes that follow the faulty one, and then of those before it too."""
    after, before = {faulty}, set(ir.post_order([faulty]))
    for node in baseline.function.in_order():
        if not after.isdisjoint(node.operands):
            after.add(node)
    following, leading = _names(baseline, after) or [model_name(faulty)], _names(baseline, before)
    for width in _WIDTHS:
        yield following[:width]
    for width in _WIDTHS[::2]:
        yield list(dict.fromkeys(leading[-width:] + following[:width]))


def _names(baseline: Baseline, nodes: Iterable[Node]) -> list[str]:
    """Of those that compute from the inputs, in the model's order."""
    wanted = set(nodes)
    return list({model_name(node): None for node in baseline.tensors if node in wanted})
