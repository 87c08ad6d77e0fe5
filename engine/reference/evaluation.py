"""Evaluating nodes, now or as a recipe for later."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, singledispatch
from typing import Any

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.quantization import real, stored


@singledispatch
def semantics(node: ir.Node, *operands: Array) -> Any:
    """The values of a node's result. Each kind registers its own.

    A `Computation` gets real numbers, and `evaluate` rounds what it returns to the result's type.
    """
    raise ir.GraphError(f"{node.label} cannot be evaluated")


@semantics.register
def _constant(node: ir.Constant) -> Array:
    return node.array


@semantics.register
def _save(node: ir.Save, value: Array) -> Array:
    return value


@semantics.register
def _result(node: ir.Result, results: Any) -> Any:
    return results[node.index]


def evaluate(node: ir.Node, *operands: Array) -> Any:
    """The result's array, which may be a view of an operand. A `MultiResult` gives a tuple of them."""
    with np.errstate(all="ignore"):  # infinity and NaN are results like any other
        if isinstance(node, ir.Computation):
            reals = (
                real(array, operand.type) for array, operand in zip(operands, node.operands, strict=True)
            )
            return stored(semantics(node, *reals), node.type)
        result = semantics(node, *operands)
        return result if isinstance(node, ir.MultiResult) else np.asarray(result)


def evaluate_graph(roots: Sequence[ir.Node], bound: Mapping[ir.Node, Array]) -> list[Array]:
    """The values of `roots`, given those of the `bound` nodes. Each value is dropped after its last use."""
    wanted = set(roots)
    values = {**bound, **{node: value for node, value in evaluate_each(roots, bound) if node in wanted}}
    return [values[root] for root in roots]


def evaluate_each(roots: Sequence[ir.Node], bound: Mapping[ir.Node, Array]) -> Iterator[tuple[ir.Node, Any]]:
    """Each node that the roots need, other than the `bound` ones, with its value. Operands come first."""
    order = ir.post_order(roots, skip=bound.__contains__)
    uses = Counter(operand for node in order for operand in node.operands)
    values = dict(bound)
    for node in order:
        values[node] = evaluate(node, *(values[operand] for operand in node.operands))
        yield node, values[node]
        for operand in node.operands:
            uses[operand] -= 1
            if not uses[operand]:
                del values[operand]


def fold(root: ir.Node) -> ir.Constant:
    """The Constant that equals `root`, which must not depend on a Placeholder.

    This is cheap at any size: a large result is only worked out when something reads its array.
    """
    if isinstance(root, ir.Constant):
        return root
    payloads: dict[ir.Node, ir.Payload] = {}
    for node in ir.post_order([root]):
        if isinstance(node, ir.Constant):
            payloads[node] = node.payload
        elif not isinstance(node, ir.MultiResult):
            payloads[node] = _derive(node, payloads)
    return ir.Constant(root.type, payloads[root])


def _derive(node: ir.Node, payloads: Mapping[ir.Node, ir.Payload]) -> ir.Payload:
    producer, index = (node.source, node.index) if isinstance(node, ir.Result) else (node, None)
    types = [operand.type for operand in producer.operands]
    symbolic.fixed((node.dims, *types, *producer.attributes.values()))  # a recipe is for fixed sizes
    sources = [payloads[operand] for operand in producer.operands]
    if node.type.nbytes <= ir.SMALL_BYTES:  # it is worked out at once, and needs no recipe
        return ir.Payload.derive("", partial(_evaluate_one, producer, index), sources, node.type.nbytes)
    # A copy over stand-ins, so that the recipe neither keeps the graph alive nor changes with it.
    detached = producer.with_operands(*map(ir.Touch, types)).named(producer.name, producer.origins)
    recipe = repr((producer.kind, producer.attributes, types, index))
    payload = ir.Payload.derive(recipe, partial(_evaluate_one, detached, index), sources, node.type.nbytes)
    if isinstance(node, ir.Transpose) and not payload.is_stored:
        payload.transposes = sources[0], node.shuffle
    if isinstance(node, ir.Reshape) and not payload.is_stored:
        payload.reshapes = sources[0].reshapes or sources[0]
    return payload


def _evaluate_one(node: ir.Node, index: int | None, *operands: Array) -> Any:
    result = evaluate(node, *operands)
    return result if index is None else result[index]
