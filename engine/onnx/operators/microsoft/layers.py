"""ONNX Runtime's fused activations, normalisations and embedding layers.

Each computes in at least float32 and rounds once, as ONNX Runtime does.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.onnx.operators import build, elementwise, normalization
from glowcfg.engine.onnx.operators.build import add, cast, widened
from glowcfg.engine.onnx.operators.microsoft.indices import checked
from glowcfg.engine.onnx.operators.quantization import real
from glowcfg.engine.onnx.operators.registry import OperatorCall, require
from glowcfg.engine.onnx.operators.vendor import converts_microsoft, require_dims, require_rank, switch
from glowcfg.engine.onnx.storage.tensors import element_code
from glowcfg.errors import ModelError

_FLOAT = element_code(ElemKind.FLOAT)

#: Turns what was taken from a stored tensor into real numbers.
_Reader: TypeAlias = Callable[[Node], Node]


def _biased(x: Node, bias: Node | None) -> Node:
    require(x.type.kind.is_float, "the input must be floating-point")
    require_dims("the bias", bias, x.dims[-1:])
    return add(widened(x), widened(bias)) if bias else x


@converts_microsoft("Gelu")
def gelu(call: OperatorCall, x: Node) -> Node:
    return ir.Gelu(x)


@converts_microsoft("BiasGelu")
def bias_gelu(call: OperatorCall, x: Node, bias: Node) -> Node:
    return cast(ir.Gelu(_biased(x, bias)), x.type.kind)


@converts_microsoft("FastGelu")
def fast_gelu(call: OperatorCall, x: Node, bias: Node | None = None) -> Node:
    return cast(ir.Gelu(_biased(x, bias), approximate=True), x.type.kind)


@converts_microsoft("QuickGelu")
def quick_gelu(call: OperatorCall, x: Node, *, alpha: float = 1.702) -> Node:
    return cast(elementwise.swish(call, widened(x), alpha=alpha), x.type.kind)


@converts_microsoft("LayerNormalization")
def early_layer_normalization(
    call: OperatorCall,
    x: Node,
    scale: Node,
    bias: Node | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = _FLOAT,
) -> list[Node]:
    """ONNX Runtime has it in the opsets before ONNX does."""
    return normalization.layer_normalization(
        call, x, scale, bias, axis=axis, epsilon=epsilon, stash_type=stash_type
    )


@converts_microsoft("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    call: OperatorCall,
    x: Node,
    scale: Node,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = _FLOAT,
) -> list[Node]:
    require(build.common_dims(x.dims, scale.dims) == x.dims, "the scale must broadcast to the input")
    wide = widened(x)
    y = normalization.rms_normalization(
        call, wide, cast(scale, wide.type.kind), axis=axis, epsilon=epsilon, stash_type=stash_type
    )
    axes = range(build.axis_of(axis, x.type.rank), x.type.rank)
    mean_square = build.reduce(ir.BatchedReduceMean, ir.Mul(wide, wide), axes)
    return [cast(y, scale.type.kind), ir.Reciprocal(ir.Sqrt(add(mean_square, epsilon)))]


def _with_skip(x: Node, skip: Node, bias: Node | None, **vectors: Node | None) -> Node:
    require_rank("the input", x, 2, 3)
    require_dims("skip", skip, x.dims, (1, *x.dims[-2:]), x.dims[-2:])
    for name, vector in vectors.items():
        require_dims(name, vector, x.dims[-1:])
    # The bias comes first, so that it joins the product that the input usually is.
    return add(widened(_biased(x, bias)), build.reshape(widened(skip), *skip.dims[-x.type.rank :]))


@converts_microsoft("SkipLayerNormalization")
def skip_layer_normalization(
    call: OperatorCall,
    x: Node,
    skip: Node,
    gamma: Node,
    beta: Node | None = None,
    bias: Node | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Node | None]:
    total = _with_skip(x, skip, bias, gamma=gamma, beta=beta)
    y, *moments = normalization.layer_normalization(
        call, total, widened(gamma), beta and widened(beta), axis=-1, epsilon=epsilon, stash_type=_FLOAT
    )
    mean, inverse = moments or (None, None)
    return [cast(y, x.type.kind), mean, inverse, cast(total, x.type.kind)]


@converts_microsoft("SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    call: OperatorCall, x: Node, skip: Node, gamma: Node, bias: Node | None = None, *, epsilon: float = 1e-12
) -> list[Node]:
    total = _with_skip(x, skip, bias, gamma=gamma)
    y, inverse = simplified_layer_normalization(call, total, widened(gamma), epsilon=epsilon)
    return [cast(y, x.type.kind), build.full(inverse, 0), inverse, cast(total, x.type.kind)]


def _embedded(
    ids: Node,
    segment_ids: Node | None,
    position_ids: Node | None,
    tables: Sequence[Node | None],
    readers: Sequence[_Reader],
) -> Node:
    """The sum of the rows of the words, the positions and the segments."""
    words, places, segments = tables
    assert words and places
    require_rank("input_ids", ids, 2)
    require_dims("segment_ids", segment_ids, ids.dims)
    require_dims("position_ids", position_ids, ids.dims, (1, ids.dims[1]))
    require(bool(segment_ids) == bool(segments), "segment_ids and segment_embedding go together")
    for table in filter(None, tables):
        is_alike = table.type.rank == 2 and table.dims[1:] == words.dims[1:]
        require(is_alike, "the embeddings must be matrices of one width")

    def rows(table: Node, indices: Node, name: str) -> Node:
        return ir.Gather(table, checked(indices, table.dims[0], name))

    parts = [rows(words, ids, "input_ids")]
    if position_ids:
        parts.append(rows(places, position_ids, "position_ids"))
    else:
        require(ids.dims[1] <= places.dims[0], f"the model has only {places.dims[0]} positions")
        parts.append(build.take_range(places, 0, 0, ids.dims[1]))
    if segments and segment_ids:
        parts.append(rows(segments, segment_ids, "segment_ids"))
    return reduce(add, (read(part) for read, part in zip(readers, parts, strict=False)))


def _mask_index(ids: Node, mask: Node | None) -> Node:
    """How many words each sequence has."""
    if not mask:
        return ir.Splat(ir.Type(ElemKind.INT32, ids.dims[:1]), 0)
    require_dims("the mask", mask, ids.dims)
    return ir.BatchedReduceAdd(cast(build.equal(mask, 1), ElemKind.INT32), (1,))


@converts_microsoft("EmbedLayerNormalization")
def embed_layer_normalization(
    call: OperatorCall,
    input_ids: Node,
    segment_ids: Node | None,
    word_embedding: Node,
    position_embedding: Node,
    segment_embedding: Node | None,
    gamma: Node,
    beta: Node,
    mask: Node | None = None,
    position_ids: Node | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Node]:
    switch("mask_index_type", mask_index_type)  # it only tells shape inference whether that output is used
    tables, kind = (word_embedding, position_embedding, segment_embedding), word_embedding.type.kind
    total = _embedded(input_ids, segment_ids, position_ids, tables, [widened] * 3)
    y = ir.LayerNormalization(total, widened(gamma), widened(beta), epsilon)
    return [cast(y, kind), _mask_index(input_ids, mask), cast(total, kind)]


@converts_microsoft("QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    call: OperatorCall,
    input_ids: Node,
    segment_ids: Node | None,
    word_embedding: Node,
    position_embedding: Node,
    segment_embedding: Node | None,
    gamma: Node,
    beta: Node,
    mask: Node | None,
    *scaling: Node | None,
    epsilon: float = 1e-12,
) -> list[Node]:
    """`scaling` has a scale for each table, gamma and beta, and then a zero point for each."""
    require(len(scaling) == 10, "expected five scales and five zero points")

    def dequantized(which: int, x: Node) -> Node:
        scale, zero = scaling[which], scaling[which + 5]
        if not (scale and zero and scale.type.size == zero.type.size == 1):
            raise ModelError("each table, gamma and beta needs one scale and one zero point")
        return real(call, x, scale, zero)

    tables = word_embedding, position_embedding, segment_embedding
    total = _embedded(input_ids, segment_ids, None, tables, [partial(dequantized, each) for each in range(3)])
    y = ir.LayerNormalization(total, dequantized(3, gamma), dequantized(4, beta), epsilon)
    return [y, _mask_index(input_ids, mask)]
