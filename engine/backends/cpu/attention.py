"""Attention as one kernel call: the pass that recognises it, and its steps."""

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.fused_nodes import Fused
from glowcfg.engine.backends.cpu.recognition import is_float32
from glowcfg.engine.backends.cpu.steps.factors import Factors, describe, flipped
from glowcfg.engine.backends.cpu.steps.indexing import FusedGather
from glowcfg.engine.backends.cpu.steps.products import has_lines
from glowcfg.engine.backends.cpu.views import View, length, offsets
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import broadcast, reshaped
from glowcfg.engine.passes.driver import Context, new_pass, rewrite
from glowcfg.engine.passes.patterns import compact, either_way, uniform_value
from glowcfg.engine.symbolic import ceil_div, per_size, round_up, same, surely_less

FUSE_ATTENTION = new_pass("FuseAttention")

_LEAST_MOVED_SCALE = 2**-10  # a smaller one could make a query vanish
_LINE = 16  # floats in a cache line
_SPILLED_ROWS = 24  # of scores that are too long for the kernel's own block


@ir.op
class FusedAttention(Fused):
    """`softmax(queries @ keys * scale + mask) @ values`. The scale and the mask are optional."""

    scale: float = 1
    zeroes_nans: bool = False  # among the weights, as PyTorch does for a query that may see no key


@per_size
def _line_stride(keys: int) -> int:
    return (ceil_div(keys, _LINE) | 1) * _LINE  # odd, so that the lines fall into different cache sets


@per_size
def _rows_at_a_time(queries: int, stride: int, tile_rows: int) -> int:
    most = min(lib.GC_ATTENTION_SCORES // stride, lib.GC_ATTENTION_ROWS) // tile_rows * tile_rows
    return round_up(ceil_div(queries, ceil_div(queries, most or _SPILLED_ROWS)), tile_rows)


@per_size
def _spilled_scores(rows: int, stride: int) -> int:
    return 0 if rows * stride <= lib.GC_ATTENTION_SCORES else rows * stride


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


@rewrite(FUSE_ATTENTION)
def scale_queries_instead(node: ir.BatchMatMul, context: Context) -> Node | None:
    """A scale on the keys moves to the queries, so that a decoder's cache need not be copied to take it."""
    views, scaled = [], node.rhs
    while isinstance(scaled, ir.Reshape | ir.Transpose | ir.Broadcast):
        views.append(scaled)
        scaled = scaled.input
    if not (isinstance(scaled, ir.Mul) and _is_plain(node, context) and context.has_one_use(scaled, *views)):
        return None
    if surely_less(node.dims[2], node.dims[1]):  # there are more queries than keys
        return None
    for keys, factor in either_way(scaled):
        scale = uniform_value(factor)
        if scale is not None and _LEAST_MOVED_SCALE <= abs(scale) <= 1:
            for view in reversed(views):
                keys = view.with_operands(keys)
            return node.with_operands(ir.Mul(node.lhs, ir.Splat(node.lhs.type, scale)), keys)
    return None


@rewrite(FUSE_ATTENTION)
def zero_rows_afterwards(node: ir.BatchMatMul, context: Context) -> Node | None:
    """ONNX's Attention zeroes whole rows of weights. Zeroing those rows of the result lets the rest fuse."""
    chain: list[Node] = []
    choice = _beneath_reshapes(node.lhs, chain)
    if not isinstance(choice, ir.Select) or not isinstance(choice.rhs, ir.SoftMax):
        return None
    if uniform_value(choice.lhs) != 0 or not (_is_plain(node, context) and context.has_one_use(*chain)):
        return None
    rows = compact(choice.condition)
    if not same((rows.dims[-1], choice.dims[-1]), (1, node.lhs.dims[2])):
        return None
    dims = (*choice.dims[:-1], node.dims[2])
    mixed = reshaped(node.with_operands(reshaped(choice.rhs, node.lhs.dims), node.rhs), dims)
    return reshaped(ir.Select(broadcast(rows, dims), ir.Splat(mixed.type, 0), mixed), node.dims)


@rewrite(FUSE_ATTENTION)
def gather_cache_in_place(node: ir.Gather, context: Context) -> Node | None:
    """A cache whose sequences differ in length is picked from the old rows and the new, with one copy."""
    rows = node.data
    if not isinstance(rows, ir.Concat) or node.axis or rows.axis or len(rows.inputs) < 2:
        return None
    old, *new = rows.inputs
    if not (isinstance(_beneath_reshapes(old, []), ir.Placeholder) and context.has_one_use(rows)):
        return None
    both = ir.Concat((old, new[0] if len(new) == 1 else ir.Concat(tuple(new), 0)), 0)
    return FusedGather.of([both, node.with_operands(both, node.indices).named(node.name, node.origins)])


def _is_plain(product: Node, context: Context) -> bool:
    return is_float32(product) and context.config.cpu.matmul_precision == "fp32"


def _beneath_nan_guard(node: Node, context: Context) -> tuple[Node, list[Node]]:
    """The `x` of `where(x != x, 0, x)`, and the nodes beneath the `where`. Or else `node`, and none."""
    match node:
        case ir.Select(ir.CmpNEQ() as test, zero, x) if test.operands == (x, x) and uniform_value(zero) == 0:
            if context.has_one_use(test) and set(context.users(x)) == {node, test}:
                return x, [test, x]
    return node, []


@rewrite(FUSE_ATTENTION)
def fuse_attention(node: ir.BatchMatMul, context: Context) -> Node | None:
    """The scores of a block of queries are made, weighed and used while they are still in the cache."""
    chain: list[Node] = [node]
    softmax, guarded = _beneath_nan_guard(_beneath_reshapes(node.lhs, chain), context)
    chain, keys = chain + guarded, node.lhs.dims[2]
    if not isinstance(softmax, ir.SoftMax) or softmax.dims[softmax.axis :] != (keys,):
        return None
    logits = _beneath_reshapes(softmax.input, chain)
    summands = logits.operands if isinstance(logits, ir.Add) else [chain.pop()]
    rest, scale = next(filter(None, map(_scores, summands)), ([], 1.0))
    inner = (each for each in (*chain[1:], *rest) if each not in guarded)
    if not rest or rest[-1].dims != node.lhs.dims or not context.has_one_use(*inner):
        return None
    if not 1e-30 < abs(scale) < 1e30 or not all(map(is_float32, (node, *rest[-1].operands))):
        return None
    if context.config.cpu.matmul_precision != "fp32":
        return None
    fused = FusedAttention.of([*reversed(rest), *reversed(chain)])
    return FusedAttention(fused.inputs, fused.body, scale, bool(guarded))


@emit.register
def _attention(node: FusedAttention, plan: Builder, *operands: View) -> View:
    views = dict(zip(node.body.parameters, operands, strict=True))
    scoring, *between, mixing = node.body.nodes
    batches, queries, keys = scoring.dims
    masks = (
        views[each] for part in between if isinstance(part, ir.Add) for each in part.operands if each in views
    )
    mask = next((plan.reshaped(each, scoring.dims) for each in masks), None)
    if mask and not has_lines(mask.grouped([], [2])):
        mask = plan.dense(mask)

    lhs, rhs, values = (views[each] for each in (*scoring.operands, mixing.operands[1]))
    if queries == 1 and has_lines(flipped(rhs)) and has_lines(values):
        result = View.fresh(node.type.dtype, node.dims)
        _single_query(
            plan, lhs if has_lines(lhs) else plan.dense(lhs), flipped(rhs), values, mask, node, result
        )
        return result

    result = _laid_out_like(lhs, node.dims[2])
    stride = _line_stride(keys)
    rows = _rows_at_a_time(queries, stride, plan.processor.tile.rows)
    # The kernel puts its own block in place of these scores, and reads only the first `rows` of their table.
    scores = result.with_axes([(batches, 0)], [(queries, stride)], [(keys, 1)])
    first = describe(plan, Factors.of_matrices(plan, lhs, rhs, scores))
    second = describe(plan, Factors(scores, values, result))
    units, unit_work = batches * ceil_div(queries, rows), 4 * rows * keys
    spilled = _spilled_scores(rows, stride)
    grain = plan.grain(units, unit_work)
    plan.call(
        "attention",
        units,
        unit_work,
        first.operations + second.operations,
        scoring=first.gemm | {"c": None, "block_rows": rows, "block_columns": keys},
        mixing=second.gemm | {"a": None, "block_rows": rows, "block_columns": node.dims[2]},
        rows=rows,
        grain=grain,
        spilled_scores=spilled,
        spill=View.fresh(result.dtype, (ceil_div(units, grain) * spilled + _LINE,)),
        scale=node.scale,
        zeroes_nans=node.zeroes_nans,
        mask=mask,
        mask_batches=offsets(mask.axes[0]) if mask else None,
        mask_rows=offsets(mask.axes[1]) if mask else None,
    )
    return result


def _laid_out_like(queries: View, width: int) -> View:
    """A fresh result. Heads that are side by side stay so, as the next step will join them again."""
    batches, count, depth = queries.dims
    if not queries.axes[0] or not same(queries.strides[0], depth):
        return View.fresh(queries.dtype, (batches, count, width))
    *outer, (heads, _) = queries.axes[0]
    by_query = View.fresh(queries.dtype, (length(tuple(outer)), heads, count, width), (0, 2, 1, 3))
    return by_query.grouped([0, 1], [2], [3])


def _single_query(
    plan: Builder,
    query: View,
    keys: View,
    values: View,
    mask: View | None,
    node: FusedAttention,
    result: View,
) -> None:
    """Each key is read just once, so packing it would cost more than it saves."""
    (batches, count, depth), width = keys.dims, values.dims[2]
    plan.call(
        "single_attention",
        batches,
        count * (depth + width),
        2 * batches * count * (depth + width),
        queries=query,
        keys=keys,
        values=values,
        mask=mask,
        output=result,
        query_batches=offsets(query.axes[0]),
        key_batches=offsets(keys.axes[0]),
        value_batches=offsets(values.axes[0]),
        mask_batches=offsets(mask.axes[0]) if mask else None,
        key_count=count,
        depth=depth,
        width=width,
        key_stride=keys.strides[1],
        value_stride=values.strides[1],
        scale=node.scale,
        zeroes_nans=node.zeroes_nans,
    )
