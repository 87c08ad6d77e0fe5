"""Attention as one kernel call: the pass that recognises it, and its steps."""

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.fused import Fused
from glowcfg.engine.backends.cpu.native import lib
from glowcfg.engine.backends.cpu.recognition import is_float32
from glowcfg.engine.backends.cpu.steps.factors import Factors, describe, pieces
from glowcfg.engine.backends.cpu.views import View, offsets
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.matching import either_way, uniform_value

_LINE = 16  # floats in a cache line
_FEWEST_ROWS = 6


@ir.op
class FusedAttention(Fused):
    """`softmax(queries @ keys * scale + mask) @ values`. The scale and the mask are optional."""

    scale: float = 1


def _line_stride(keys: int) -> int:
    return (pieces(keys, _LINE) | 1) * _LINE  # odd, so that the lines fall into different cache sets


def _beneath_reshapes(node: Node, chain: list[Node]) -> Node:
    """Adds `node` to the chain, and what it only reshapes. Gives the last of those."""
    chain.append(node)
    while isinstance(node, ir.Reshape):
        chain.append(node := node.input)
    return node


def _scores(node: Node) -> tuple[list[Node], float] | None:
    """The nodes from `node` back to the product that it scales, and the scale."""
    chain: list[Node] = []
    node, scale = _beneath_reshapes(node, chain), 1.0
    if isinstance(node, ir.Div) and (divisor := uniform_value(node.rhs)):
        node, scale = _beneath_reshapes(node.lhs, chain), 1 / divisor
    elif isinstance(node, ir.Mul):
        for value, factor in either_way(node):
            if (number := uniform_value(factor)) is not None:
                node, scale = _beneath_reshapes(value, chain), number
                break
    return (chain, scale) if isinstance(node, ir.BatchMatMul) else None


@rewrite("FuseAttention")
def fuse_attention(node: ir.BatchMatMul, context: Context) -> Node | None:
    """The scores of a block of queries are made, weighed and used while they are still in the cache."""
    chain: list[Node] = [node]
    softmax, keys = _beneath_reshapes(node.lhs, chain), node.lhs.dims[2]
    if not isinstance(softmax, ir.SoftMax) or softmax.dims[softmax.axis :] != (keys,):
        return None
    logits = _beneath_reshapes(softmax.input, chain)
    summands = logits.operands if isinstance(logits, ir.Add) else [chain.pop()]
    rest, scale = next(filter(None, map(_scores, summands)), ([], 1.0))
    if not rest or rest[-1].dims != node.lhs.dims or not context.has_one_use(*chain[1:], *rest):
        return None
    fits = _FEWEST_ROWS * _line_stride(keys) <= lib.GC_ATTENTION_SCORES and 1e-30 < abs(scale) < 1e30
    if not fits or not all(map(is_float32, (node, *rest[-1].operands))):
        return None
    if context.config.cpu.matmul_precision != "fp32":
        return None
    fused = FusedAttention.of([*reversed(rest), *reversed(chain)])
    return FusedAttention(fused.inputs, fused.body, scale)


@emit.register
def _attention(node: FusedAttention, plan: Builder, *operands: View) -> View:
    views = dict(zip(node.body.parameters, operands, strict=True))
    scoring, *between, mixing = node.body.nodes
    batches, queries, keys = scoring.dims
    masks = (
        views[each] for part in between if isinstance(part, ir.Add) for each in part.operands if each in views
    )
    mask = next((plan.reshaped(each, scoring.dims) for each in masks), None)
    if mask and mask.axes[2] not in ((), ((keys, 1),)):
        mask = plan.dense(mask)

    tile_rows, stride = plan.processor.tile.rows, _line_stride(keys)
    most_rows = min(lib.GC_ATTENTION_SCORES // stride, lib.GC_ATTENTION_ROWS) // tile_rows * tile_rows
    rows = pieces(pieces(queries, pieces(queries, most_rows)), tile_rows) * tile_rows
    result = View.fresh(node.type.dtype, node.dims)
    # The kernel puts its own block in place of these scores, and reads only the first `rows` of their table.
    scores = result.with_axes([(batches, 0)], [(queries, stride)], [(keys, 1)])
    lhs, rhs = (views[each] for each in scoring.operands)
    first = describe(plan, Factors.of_matrices(plan, lhs, rhs, scores))
    second = describe(plan, Factors(scores, views[mixing.operands[1]], result))
    plan.call(
        "attention",
        batches * pieces(queries, rows),
        4 * rows * keys,
        first.operations + second.operations,
        scoring=first.gemm | {"c": None, "block_rows": rows, "block_columns": keys},
        mixing=second.gemm | {"a": None, "block_rows": rows, "block_columns": node.dims[2]},
        rows=rows,
        scale=node.scale,
        mask=mask,
        mask_batches=offsets(mask.axes[0]) if mask else None,
        mask_rows=offsets(mask.axes[1]) if mask else None,
    )
    return result
