"""ONNX Runtime's operators for decoders: rotary positions, and attention whose heads share a cache."""

from math import inf

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import (
    add,
    cast,
    less,
    less_equal,
    mul,
    positions,
    reshape,
    sub,
    take_range,
)
from glowcfg.engine.onnx.operators.microsoft import heads
from glowcfg.engine.onnx.operators.microsoft.indices import checked, number
from glowcfg.engine.onnx.operators.registry import OperatorCall, require
from glowcfg.engine.onnx.operators.vendor import (
    converts_microsoft,
    require_dims,
    require_rank,
    switch,
    unsupported,
)
from glowcfg.errors import ModelError


def _places(position_ids: Node, batch: int, length: int) -> Node:
    """A single id is that of the first element."""
    require(position_ids.type.kind.is_integer, "position_ids must hold integers")
    require_dims("position_ids", position_ids, (), (1,), (batch, length))
    ids = cast(position_ids, ElemKind.INT64)
    return ids if ids.type.rank == 2 else add(reshape(ids, 1, 1), positions(length))


@converts_microsoft("RotaryEmbedding")
def rotary_embedding(
    call: OperatorCall,
    x: Node,
    position_ids: Node,
    cos_cache: Node,
    sin_cache: Node,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Node:
    unsupported(is_packed_batching=is_packed_batching)
    require(scale == 1, "a scale other than 1 is not supported")
    require_rank("the input", x, 3, 4)
    require_rank("cos_cache", cos_cache, 2)
    require(num_heads or not rotary_embedding_dim, "rotary_embedding_dim needs num_heads")
    turning = 2 * cos_cache.dims[1]
    require(0 < turning == (rotary_embedding_dim or turning), "cos_cache needs a column for each turned pair")
    split = x if x.type.rank == 4 else heads.split_heads(x, num_heads or x.dims[2] // turning, "the input")
    batch, _, length, size = split.dims
    require(rotary_embedding_dim or turning == size, f"cos_cache must have {size // 2} columns")
    places = _places(position_ids, batch, length)
    y = heads.rotated(split, places, cos_cache, sin_cache, interleaved=switch("interleaved", interleaved))
    return y if x.type.rank == 4 else heads.join_heads(y)


def _heads_of(query: Node, key: Node | None, value: Node | None, count: int, groups: int) -> list[Node]:
    require(0 < groups <= count and count % groups == 0, "kv_num_heads must divide num_heads")
    if not (key and value):
        require(not (key or value), "the key and the value go together")
        packed = heads.split_heads(query, count + 2 * groups, "the packed query")
        return build.split(packed, 1, (count, groups, groups))
    queries = heads.split_heads(query, count, "the query")
    for name, operand in (("the key", key), ("the value", value)):
        require_dims(name, operand, (*query.dims[:2], groups * queries.dims[3]))
    return [queries, heads.split_heads(key, groups, "the key"), heads.split_heads(value, groups, "the value")]


def _cached_lengths(lengths: Node, new: int, total: int, room: int) -> Node:
    """How many tokens came before the new ones, as [batch, 1]. Only a first prompt may be padded."""
    earlier = sub(lengths, number(new))
    if new == total:
        return build.maximum(earlier, 0)
    return checked(earlier, room + 1, "the length of the past, by seqlens_k,")


def _appended(past: Node | None, new: Node, cached: Node, total: int) -> Node:
    """Each sequence's `cached` rows, its new rows, and then zeros. A longer cache keeps its length."""
    batch, groups, length, size = new.dims
    if not past or past.dims[2] == 0:
        return build.pad_axis(new, 2, 0, total - length)
    room = past.dims[2]
    old_count, new_count = batch * groups * room, batch * groups * length
    rows = build.concat([build.flatten(past, 3), build.flatten(new, 3), build.full(new, 0, (1, size))], 0)
    slots = positions(symbolic.larger(total, room))
    head = reshape(positions(batch * groups), batch, groups, 1)
    among_new = build.unsqueeze(sub(slots, cached), 1)
    old_rows = add(mul(head, number(room)), slots)
    new_rows = add(add(mul(head, number(length)), number(old_count)), among_new)
    later_rows = build.where(less(among_new, number(length)), new_rows, number(old_count + new_count))
    return ir.Gather(rows, build.where(less(among_new, 0), old_rows, later_rows))


def _hidden(places: Node, lengths: Node, total: int, *, causal: bool, window: int) -> Node:
    """Which keys each query does not see, as [batch, 1, queries or 1, keys]."""
    keys, ends = positions(total), reshape(lengths, lengths.dims[0], 1, 1, 1)
    if not causal:
        require(window == -1, "local_window_size needs causal attention")
        return less_equal(ends, keys)
    own = reshape(places, places.dims[0], 1, places.dims[1], 1)
    own = build.minimum(own, sub(ends, 1))  # padding sees what the last token does
    if window == -1:
        return less(own, keys)
    require(window > 0, f"local_window_size is {window}; expected -1, or at least 1")
    return ir.Or(less(own, keys), less_equal(keys, sub(own, window)))


def _weights(logits: Node, sink: Node | None) -> Node:
    """A sink is one more logit for each head, which takes its share and has no value."""
    if not sink:
        return ir.SoftMax(logits, 3)
    column = build.broadcast(
        reshape(cast(sink, logits.type.kind), sink.type.size, 1, 1), (*logits.dims[:3], 1)
    )
    return take_range(ir.SoftMax(build.concat([logits, column], 3), 3), 3, 0, logits.dims[3])


@converts_microsoft("GroupQueryAttention")
def group_query_attention(
    call: OperatorCall,
    query: Node,
    key: Node | None,
    value: Node | None,
    past_key: Node | None,
    past_value: Node | None,
    seqlens_k: Node,
    total_sequence_length: Node,
    cos_cache: Node | None = None,
    sin_cache: Node | None = None,
    position_ids: Node | None = None,
    attention_bias: Node | None = None,
    head_sink: Node | None = None,
    k_scale: Node | None = None,
    v_scale: Node | None = None,
    q_norm_weight: Node | None = None,
    k_norm_weight: Node | None = None,
    query_seqlens: Node | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    qk_output: int = 0,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    qk_norm_epsilon: float = 1e-6,  # ONNX Runtime writes it even without the weights that it is for
) -> list[Node]:
    is_quantized = k_scale or v_scale or kv_cache_bit_width or {k_quant_type, v_quant_type} != {"NONE"}
    require(not is_quantized, "a quantized cache is not supported")
    unsupported(q_norm_weight=q_norm_weight, k_norm_weight=k_norm_weight, query_seqlens=query_seqlens)
    unsupported(sliding_window_cache=sliding_window_cache)
    require(qk_output in (0, 1, 2), f"qk_output is {qk_output}; expected 0, 1 or 2")
    require(softcap >= 0, f"softcap is {softcap}; expected 0 or more")
    queries, keys, values = _heads_of(query, key, value, num_heads, kv_num_heads)
    batch, _, length, size = queries.dims
    require(bool(past_key) == bool(past_value), "past_key and past_value go together")
    room = past_key.dims[2] if past_key and past_key.type.rank == 4 else 0
    require_dims("past_key", past_key, (batch, kv_num_heads, room, size))
    require_dims("past_value", past_value, (batch, kv_num_heads, room, size))
    require_dims("seqlens_k", seqlens_k, (batch,), (batch, 1), *([()] if batch == 1 else []))
    require_dims("head_sink", head_sink, (num_heads,))
    total = call.integer(total_sequence_length)
    require(length <= total <= room + length, "total_sequence_length must count the new tokens and the past")

    lengths = add(checked(reshape(seqlens_k, batch, 1), total, "seqlens_k"), 1)
    cached = _cached_lengths(lengths, length, total, room)
    places = add(cached, positions(length))
    if switch("do_rotary", do_rotary):
        if not (cos_cache and sin_cache):
            raise ModelError("do_rotary needs cos_cache and sin_cache")
        angles = places
        if position_ids:  # of which a first prompt uses only the first
            require_rank("position_ids", position_ids, 2)
            first = take_range(reshape(position_ids, position_ids.type.size), 0, 0, 1)
            angles = _places(first if length == total else position_ids, batch, length)
        is_interleaved = switch("rotary_interleaved", rotary_interleaved)
        queries, keys = (
            heads.rotated(each, angles, cos_cache, sin_cache, interleaved=is_interleaved)
            for each in (queries, keys)
        )
    keys, values = _appended(past_key, keys, cached, total), _appended(past_value, values, cached, total)

    scores = heads.scores_of(queries, take_range(keys, 2, 0, total), scale)
    heads.require_bias_fits(attention_bias, scores)
    capped = mul(ir.Tanh(build.div(scores, softcap)), softcap) if softcap else scores
    hidden = _hidden(places, lengths, total, causal=switch("causal", causal), window=local_window_size)
    logits = heads.masked(capped, [heads.penalty(hidden, -inf), attention_bias])
    weights = _weights(logits, head_sink or (build.full(logits, 0, (1,)) if smooth_softmax == 1 else None))
    results = [heads.mixed(weights, take_range(values, 2, 0, total)), keys, values]
    if qk_output:
        results.append(cast(build.where(hidden, 0, logits) if qk_output == 1 else weights, query.type.kind))
    return results
