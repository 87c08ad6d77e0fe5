"""What the attention operators share. A tensor of heads is [batch, heads, sequence, head size]."""

from collections.abc import Iterable
from functools import reduce
from math import sqrt

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import add, cast, mul, reshape, sub, take_range, widened
from glowcfg.engine.onnx.operators.microsoft.indices import checked
from glowcfg.engine.onnx.operators.registry import require
from glowcfg.engine.onnx.operators.vendor import require_dims, require_rank


def split_heads(x: Node, heads: int, name: str) -> Node:
    require_rank(name, x, 3)
    batch, length, width = x.dims
    require(heads > 0 and width > 0 and width % heads == 0, f"{heads} heads must divide the width of {name}")
    return ir.Transpose(reshape(x, batch, length, heads, width // heads), (0, 2, 1, 3))


def join_heads(x: Node) -> Node:
    batch, heads, length, size = x.dims
    return reshape(ir.Transpose(x, (0, 2, 1, 3)), batch, length, heads * size)


def _shared(x: Node, heads: int) -> Node:
    """Keys or values as a stack of matrices, with each repeated for the queries of its group."""
    batch, groups, *matrix = x.dims
    spread = build.broadcast(build.unsqueeze(widened(x), 2), (batch, groups, heads // groups, *matrix))
    return reshape(spread, batch * heads, *matrix)


def scores_of(queries: Node, keys: Node, scale: float) -> Node:
    """[batch, heads, queries, keys], in at least float32. A scale of 0 stands for the usual one."""
    batch, heads, length, size = queries.dims
    require_dims("the key", keys, (batch, *keys.dims[1:3], size))
    product = ir.BatchMatMul(_shared(queries, heads), ir.Transpose(_shared(keys, heads), (0, 2, 1)))
    return build.scaled(reshape(product, batch, heads, length, keys.dims[2]), scale or 1 / sqrt(size))


def masked(scores: Node, terms: Iterable[Node | None]) -> Node:
    """The terms are summed first, since the attention kernel takes one mask."""
    given = [cast(each, scores.type.kind) for each in terms if each]
    return add(scores, reduce(add, given)) if given else scores


def penalty(is_hidden: Node, value: float) -> Node:
    return build.where(is_hidden, ir.Splat(ir.Type(ir.ElemKind.FLOAT, ()), value), 0)


def require_bias_fits(bias: Node | None, scores: Node) -> None:
    batch, heads, *matrix = scores.dims
    require_dims("attention_bias", bias, *((n, h, *matrix) for n in (batch, 1) for h in (heads, 1)))


def mixed(weights: Node, values: Node) -> Node:
    """[batch, queries, heads * size], of the values' type."""
    batch, heads, length, keys = weights.dims
    require_dims("the value", values, (batch, values.dims[1], keys, values.dims[3]))
    product = ir.BatchMatMul(reshape(weights, batch * heads, length, keys), _shared(values, heads))
    return cast(join_heads(reshape(product, batch, heads, length, values.dims[3])), values.type.kind)


def rotated(x: Node, places: Node, cosines: Node, sines: Node, *, interleaved: bool) -> Node:
    """Turns the first pairs of each head's elements by the angles at `places`, [batch or 1, sequence]."""
    require_rank("cos_cache", cosines, 2)
    require_dims("sin_cache", sines, cosines.dims)
    (*outer, size), pairs = x.dims, cosines.dims[1]
    require(0 < 2 * pairs <= size, f"cos_cache has {pairs} columns; expected at most {size // 2}")
    places = checked(places, cosines.dims[0], "the position in cos_cache")
    cosine, sine = (build.unsqueeze(widened(ir.Gather(each, places)), 1) for each in (cosines, sines))
    axis = 4 if interleaved else 3
    turning = take_range(widened(x), 3, 0, 2 * pairs)
    paired = reshape(turning, *outer, *((pairs, 2) if interleaved else (2, pairs)))
    first, second = (build.take_one(paired, axis, index) for index in range(2))
    halves = sub(mul(first, cosine), mul(second, sine)), add(mul(second, cosine), mul(first, sine))
    turned = cast(reshape(build.stack(halves, axis), *turning.dims), x.type.kind)
    if 2 * pairs == size:
        return turned
    return build.concat([turned, take_range(x, 3, 2 * pairs, size - 2 * pairs)], 3)
