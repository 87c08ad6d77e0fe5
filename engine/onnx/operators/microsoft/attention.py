"""ONNX Runtime's attention operators in which every head has its own keys."""

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Dims, Node
from glowcfg.engine.onnx.operators import build, products
from glowcfg.engine.onnx.operators.build import add, cast, less, less_equal, positions, reshape, take_one
from glowcfg.engine.onnx.operators.microsoft import heads
from glowcfg.engine.onnx.operators.microsoft.indices import checked, number
from glowcfg.engine.onnx.operators.microsoft.products import integer_matmul_to_float
from glowcfg.engine.onnx.operators.registry import OperatorCall, require
from glowcfg.engine.onnx.operators.vendor import (
    converts_microsoft,
    require_dims,
    require_rank,
    switch,
    unsupported,
)

_FILTER = -10000.0
_LOWEST = float(np.finfo(np.float32).min)


def _padding(mask: Node, scores: Node, name: str) -> Node:
    """Which keys a mask hides. It has their ends, their ends and then their starts, or a 1 for each."""
    batch, _, length, keys = scores.dims
    require(mask.type.kind.is_integer, f"{name} must hold integers")
    if mask.type.rank == 1:
        require_dims(name, mask, (batch,), (2 * batch,))
        bounds = reshape(checked(mask, keys + 1, name), 1 if mask.dims == (batch,) else 2, batch, 1, 1, 1)
        after = less_equal(take_one(bounds, 0, 0), positions(keys))
        return after if bounds.dims[0] == 1 else ir.Or(after, less(positions(keys), take_one(bounds, 0, 1)))
    require_dims(name, mask, (batch, keys), (batch, length, keys))
    return less_equal(reshape(mask, batch, 1, length if mask.type.rank == 3 else 1, keys), 0)


def _logits(
    scores: Node, padding: Node | None, bias: Node | None, *, past: int, unidirectional: int, filter: float
) -> Node:
    heads.require_bias_fits(bias, scores)
    length, keys = scores.dims[2:]
    mask = heads.penalty(padding, filter) if padding else None
    if switch("unidirectional", unidirectional) and length > 1:
        require(keys <= past + length, "unidirectional attention cannot have more new keys than queries")
        is_later = less(reshape(positions(length), length, 1), build.sub(positions(keys), number(past)))
        mask = build.where(is_later, _LOWEST, mask) if mask else heads.penalty(is_later, _LOWEST)
    return heads.masked(scores, [mask, bias])


def _after(past: Node | None, new: Node, name: str) -> Node:
    if not past:
        return new
    require_rank(name, past, 4)
    require_dims(name, past, ir.with_axis(new.dims, 2, past.dims[2]))
    return build.concat([past, new], 2)


def _self_attention(
    call: OperatorCall,
    projected: Node,
    mask_index: Node | None,
    past: Node | None,
    attention_bias: Node | None,
    *,
    widths: Dims,
    num_heads: int,
    unidirectional: int,
    scale: float,
    filter: float,
) -> list[Node]:
    widths = widths or (projected.dims[2] // 3,) * 3
    require(
        len(widths) == 3 and widths[0] == widths[1], "qkv_hidden_sizes must be three, the first two equal"
    )
    queries, keys, values = (
        heads.split_heads(each, num_heads, "the projection") for each in build.split(projected, 2, widths)
    )
    if past:
        require(past.type.rank == 5 and past.dims[0] == 2, "past must hold the keys and then the values")
        keys = _after(take_one(past, 0, 0), keys, "past")
        values = _after(take_one(past, 0, 1), values, "past")
    scores = heads.scores_of(queries, keys, scale)
    if mask_index and mask_index.type.rank == 2 and mask_index.dims[1] == 1:
        require_dims("mask_index", mask_index, (scores.dims[0], 1), (1, 1))
        mask_index = None  # it would shift all of a query's scores alike
    padding = mask_index and _padding(mask_index, scores, "mask_index")
    earlier = past.dims[3] if past else 0
    logits = _logits(
        scores, padding, attention_bias, past=earlier, unidirectional=unidirectional, filter=filter
    )
    y = heads.mixed(ir.SoftMax(logits, 3), values)
    return [y, build.stack([keys, values], 0)] if call.wants(1) else [y]


@converts_microsoft("Attention")
def attention(
    call: OperatorCall,
    x: Node,
    weights: Node,
    bias: Node | None = None,
    mask_index: Node | None = None,
    past: Node | None = None,
    attention_bias: Node | None = None,
    past_sequence_length: Node | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER,
    qkv_hidden_sizes: Dims = (),
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Node]:
    unsupported(
        do_rotary=do_rotary,
        rotary_embedding_dim=rotary_embedding_dim,
        past_present_share_buffer=past_present_share_buffer,
        past_sequence_length=past_sequence_length,
    )
    require_rank("the input", x, 3)
    require_rank("the weights", weights, 2)
    require_dims("the bias", bias, weights.dims[1:])
    rows = products.gemm(call, build.flatten(x, 2), weights, bias, alpha=1, beta=1, transA=0, transB=0)
    return _self_attention(
        call,
        reshape(rows, *x.dims[:2], weights.dims[1]),
        mask_index,
        past,
        attention_bias,
        widths=qkv_hidden_sizes,
        num_heads=num_heads,
        unidirectional=unidirectional,
        scale=scale,
        filter=mask_filter_value,
    )


@converts_microsoft("QAttention")
def quantized_attention(
    call: OperatorCall,
    x: Node,
    weights: Node,
    bias: Node,
    input_scale: Node,
    weight_scale: Node,
    mask_index: Node | None = None,
    input_zero: Node | None = None,
    weight_zero: Node | None = None,
    past: Node | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Node]:
    unsupported(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    require_rank("the input", x, 3)
    require_rank("the weights", weights, 2)
    require_dims("input_scale", input_scale, (), (1,))
    return _self_attention(
        call,
        integer_matmul_to_float(call, x, weights, input_scale, weight_scale, input_zero, weight_zero, bias),
        mask_index,
        past,
        None,
        widths=(),
        num_heads=num_heads,
        unidirectional=unidirectional,
        scale=scale,
        filter=mask_filter_value,
    )


def _unpacked(packed: Node, count: int, num_heads: int, name: str) -> list[Node]:
    """The tensors in [batch, sequence, heads, count, head size], each as [batch, sequence, width]."""
    require_rank(name, packed, 5)
    batch, length, _, _, size = packed.dims
    require_dims(name, packed, (batch, length, num_heads, count, size))
    return [reshape(take_one(packed, 3, index), batch, length, num_heads * size) for index in range(count)]


def _projections(query: Node, key: Node | None, value: Node | None, num_heads: int) -> list[Node]:
    if key and value:
        require_rank("the query", query, 3)
        require_rank("the key", key, 3, 4)
        require_rank("the value", value, key.type.rank)
        return [query, key, value]
    require(not value, "a value needs a key")
    if key:
        return [query, *_unpacked(key, 2, num_heads, "a key without a value")]
    return _unpacked(query, 3, num_heads, "a query without a key")


@converts_microsoft("MultiHeadAttention")
def multi_head_attention(
    call: OperatorCall,
    query: Node,
    key: Node | None = None,
    value: Node | None = None,
    bias: Node | None = None,
    key_padding_mask: Node | None = None,
    attention_bias: Node | None = None,
    past_key: Node | None = None,
    past_value: Node | None = None,
    past_sequence_length: Node | None = None,
    cache_indirection: Node | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER,
) -> list[Node]:
    unsupported(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    require(bool(past_key) == bool(past_value), "past_key and past_value go together")
    parts = _projections(query, key, value, num_heads)
    widths = [each.dims[2] if each.type.rank == 3 else num_heads * each.dims[3] for each in parts]
    require_dims("the bias", bias, (sum(widths),))

    def as_heads(index: int, name: str) -> Node:
        x = parts[index]
        if x.type.rank == 4:  # from a cache, and so with its bias already
            require(x.dims[1] == num_heads, f"{name} must have {num_heads} heads")
            return x
        return heads.split_heads(add(x, build.split(bias, 0, widths)[index]) if bias else x, num_heads, name)

    keys = _after(past_key, as_heads(1, "the key"), "past_key")
    values = _after(past_value, as_heads(2, "the value"), "past_value")
    scores = heads.scores_of(as_heads(0, "the query"), keys, scale)
    padding = key_padding_mask and _padding(key_padding_mask, scores, "key_padding_mask")
    earlier = past_key.dims[2] if past_key else 0
    logits = _logits(
        scores, padding, attention_bias, past=earlier, unidirectional=unidirectional, filter=mask_filter_value
    )
    return [heads.mixed(ir.SoftMax(logits, 3), values), keys, values, cast(logits, query.type.kind)]
