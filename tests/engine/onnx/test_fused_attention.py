"""ONNX Runtime's attention operators, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

import glowcfg
from glowcfg.engine.diagnosis.step_times import time_steps
from tests.engine.onnx.support import assert_close, configuration, ints, normal, oracle, refusal, run
from tests.engine.onnx.vendor_support import assert_matches, halved, int32s, steps, vendor_node

X, WEIGHTS, BIAS = normal(2, 3, 6), normal(6, 24) / 2, normal(24)
QUERY, KEY, VALUE = normal(2, 3, 8), normal(2, 5, 8), normal(2, 5, 12)
LOWEST = float(np.finfo(np.float32).min)


def bits(*shape):
    return (normal(*shape) > -0.5).astype(np.int32)


def attention(mask=None, past=None, scores=None, weights=WEIGHTS, bias=BIAS, **options):
    options = {"num_heads": 2, "fed": (0, 3, 4), "outputs": 1 if past is None else 2} | options
    return vendor_node("Attention", X, weights, bias, mask, past, scores, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 0.3, "num_heads": 4},
        {"unidirectional": 1, "outputs": 2},
        {"qkv_hidden_sizes": (6, 6, 12)},
        {"mask": int32s(3, 1)},
        {"mask": int32s(0, 2), "mask_filter_value": LOWEST},
        {"mask": int32s(3, 2, 1, 0), "mask_filter_value": -2.0},
        {"mask": int32s([1, 1, 0], [0, 1, 1]), "mask_filter_value": -2.0},
        {"mask": int32s([1, 1, 0], [0, 1, 1]), "mask_filter_value": -2.0, "unidirectional": 1},
        {"mask": int32s([0, 0, 0], [0, 1, 1]), "mask_filter_value": LOWEST, "unidirectional": 1},
        {"mask": int32s([1], [0])},
        {"mask": bits(2, 3, 3), "mask_filter_value": -2.0},
        {"past": normal(2, 2, 2, 4, 4), "unidirectional": 1, "mask": bits(2, 7), "mask_filter_value": -2.0},
        {"past": normal(2, 2, 2, 0, 4)},
        {"scores": normal(1, 2, 3, 3), "mask": int32s(3, 1)},
        {"scores": normal(2, 1, 3, 3)},
    ],
)
def test_attention(options):
    assert_matches(*attention(**options))


def test_attention_without_a_bias():
    assert_close(run(*attention(bias=None)), oracle(*attention(bias=0 * BIAS)))


@pytest.mark.parametrize(
    ("dtype", "columns", "mask", "past", "options"),
    [
        (np.int8, (), None, None, {}),
        (np.uint8, (24,), int32s(3, 1), None, {"scale": 0.1}),
        (np.int8, (24,), bits(2, 7), normal(2, 2, 2, 4, 4), {"unidirectional": 1, "mask_filter_value": -2.0}),
    ],
)
def test_quantized_attention(dtype, columns, mask, past, options):
    x, weights = steps(np.uint8, 2, 3, 6), steps(dtype, 6, 24)
    scale = np.abs(normal(*columns)) / np.float32(50)
    operands = x, weights, BIAS, np.float32(0.01), scale, mask, np.uint8(60), steps(dtype, *columns), past
    assert_matches(
        *vendor_node("QAttention", *operands, num_heads=2, outputs=1 + (past is not None), **options)
    )


def multi_head(key=KEY, value=VALUE, bias=None, mask=None, scores=None, past=(), query=QUERY, **options):
    operands = query, key, value, bias, mask, scores, *past
    return vendor_node("MultiHeadAttention", *operands, fed=len(operands), num_heads=2, **options)


SELF = {"key": KEY[:, :3], "value": KEY[:, 2:]}
PAST = normal(2, 2, 4, 4), normal(2, 2, 4, 4, seed=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": normal(28), "scale": 0.2},
        {"mask": int32s(5, 2)},
        {"mask": bits(2, 5), "mask_filter_value": -2.0},
        {"mask": bits(2, 3, 5), "scores": normal(1, 1, 3, 5)},
        {"unidirectional": 1, "key": KEY[:, :2], "value": VALUE[:, :2]},
        {"key": normal(2, 2, 5, 4), "value": normal(2, 2, 5, 4, seed=1), "bias": BIAS},
        {**SELF, "unidirectional": 1, "outputs": 3, "bias": BIAS},
        {**SELF, "past": PAST, "outputs": 3, "unidirectional": 1, "mask": bits(2, 7), "bias": BIAS},
        {
            **SELF,
            "past": PAST,
            "outputs": 4,
            "scores": normal(2, 2, 3, 7),
            "mask": bits(2, 7),
            "mask_filter_value": -2.0,
        },
        {"query": QUERY[:, :1], "key": KEY[:, :1], "value": KEY[:, 1:2], "past": PAST, "outputs": 3},
    ],
)
def test_multi_head_attention(options):
    model, inputs = multi_head(**options)
    for output in model.graph.output:  # ONNX Runtime cannot infer the type of the scores
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    assert_matches(model, inputs)


def test_packed_projections():
    """ONNX Runtime takes these only on a GPU."""
    packed = np.stack([each.reshape(2, 3, 2, 4) for each in (QUERY, *SELF.values())], 3)
    expected = oracle(*multi_head(**SELF, bias=BIAS))
    assert_close(run(*multi_head(None, None, BIAS, query=packed)), expected)
    assert_close(run(*multi_head(packed[:, :, :, 1:], None, BIAS)), expected)


def angles(pairs):
    return np.cos(normal(12, pairs)), np.sin(normal(12, pairs))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("x", "ids", "pairs", "options"),
    [
        (normal(2, 3, 16), ints(4), 4, {}),
        (normal(2, 3, 16), ints([0, 5, 2], [11, 1, 1]), 4, {"num_heads": 2, "scale": 1.0}),
        (normal(2, 2, 3, 8), ints([0, 5, 2], [11, 1, 1]), 4, {}),
        (normal(2, 3, 16), ints(0), 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
        (normal(2, 2, 3, 8), ints(9), 3, {"num_heads": 2, "rotary_embedding_dim": 6}),
    ],
)
def test_rotary_embedding(x, ids, pairs, options, interleaved):
    assert_matches(
        *vendor_node("RotaryEmbedding", x, ids, *angles(pairs), fed=2, interleaved=interleaved, **options)
    )


def grouped_operands(
    new, lengths, room, *, total=None, packed=False, pairs=0, ids=None, scores=None, sink=None
):
    """Four heads of 32 in two groups. `lengths` count the new tokens too."""
    batch = len(lengths)
    parts = [normal(batch, new, width, seed=seed) for seed, width in enumerate((128, 64, 64))]
    parts = [np.concatenate(parts, 2), None, None] if packed else parts
    past = [None if room is None else normal(batch, 2, room, 32, seed=seed) for seed in range(2)]
    counts = int32s(*lengths) - 1, np.int32(total or max(lengths))
    return [*parts, *past, *counts, *(angles(pairs) if pairs else (None, None)), ids, scores, sink]


def grouped(*sizes, attributes=None, **options):
    attributes = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3} | (attributes or {})
    attributes |= {"do_rotary": 1} if "pairs" in options else {}
    return vendor_node("GroupQueryAttention", *grouped_operands(*sizes, **options), fed=7, **attributes)


STAGES = {
    "a prompt": (4, (4, 4), None),
    "a prompt and an empty past": (6, (6,), 0),
    "a padded prompt": (4, (4, 2), 0),
    "a prompt into a long cache": (4, (4,), 9),
    "a token": (1, (6,), 5),
    "tokens after pasts of two lengths": (1, (3, 6), 5),
    "a token into a long cache": (1, (6, 2), 9),
    "a further prompt": (3, (7,), 4),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "pairs": 16, "attributes": {"local_window_size": 4, "scale": 0.1}},
        {"pairs": 8, "attributes": {"rotary_interleaved": 1, "softcap": 1.5, "smooth_softmax": 1}},
        {"sink": normal(4), "attributes": {"causal": 0}},
    ],
    ids=["plain", "window", "capped", "sink"],
)
def test_group_query_attention(stage, options):
    assert_matches(*grouped(*STAGES[stage], **options))


@pytest.mark.parametrize("stage", ["a prompt", "tokens after pasts of two lengths", "a further prompt"])
@pytest.mark.parametrize("qk_output", [1, 2])
def test_grouped_positions_bias_and_scores(stage, qk_output):
    new, lengths, _ = STAGES[stage]
    ids = np.random.default_rng(0).integers(1, 8, (len(lengths), new))
    attributes = {"qk_output": qk_output, "outputs": 4, "softcap": 2.0}
    scores = normal(1, 4, new, max(lengths))
    assert_matches(*grouped(*STAGES[stage], pairs=16, ids=ids, scores=scores, attributes=attributes))


def test_what_lies_beyond_a_sequence_in_its_cache_is_not_read():
    model, inputs = grouped(1, (6, 2), 9)
    expected = run(model, inputs)
    inputs["x3"][1, :, 1:] = inputs["x4"][1, :, 1:] = np.nan
    assert_close(run(model, inputs), expected, 0)


def test_float16_attention():
    operands, attributes = (
        grouped_operands(3, (7,), 4, pairs=16),
        {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1},
    )
    assert_matches(*vendor_node("GroupQueryAttention", *halved(operands), outputs=3, **attributes), 2e-3)
    (expected,) = oracle(*attention(int32s(3, 1), mask_filter_value=LOWEST))
    operands = halved([X, WEIGHTS, BIAS, int32s(3, 1)])
    found = run(*vendor_node("Attention", *operands, num_heads=2, mask_filter_value=LOWEST))
    assert_close(found, [expected.astype(np.float16)], 4e-3)


EACH_KIND = {
    "Attention": attention(int32s(3, 1), unidirectional=1, scores=normal(1, 2, 3, 3)),
    "MultiHeadAttention": multi_head(mask=bits(2, 5)),
    "GroupQueryAttention": grouped(3, (7,), 4, pairs=16),
}


@pytest.mark.parametrize("kind", EACH_KIND)
def test_it_becomes_the_attention_kernel(kind):
    model, inputs = EACH_KIND[kind]
    network = glowcfg.compile(model, configuration())
    network.run(inputs)
    assert any(each["name"] == "FuseAttention" and each["rewrites"] for each in network.report["passes"])


@pytest.mark.parametrize("kind", EACH_KIND)
def test_float16_and_check_see_inside(kind):
    model, inputs = EACH_KIND[kind]
    result = glowcfg.check(model, configuration("fp16=clip"), inputs=inputs)
    assert result.ok
    assert result.precision == "float16"


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (attention(int32s(4, 1)), "mask_index has the value 4; expected 0 to 3"),
        (attention(int32s(-1, 1)), "mask_index has the value -1"),
        (attention(int32s(3, 1, 1)), "mask_index has shape [3]; expected [2] or [4]"),
        (attention(bits(2, 1, 3, 3)), "mask_index has shape [2, 1, 3, 3]"),
        (attention(do_rotary=1), "do_rotary is not supported"),
        (attention(past_present_share_buffer=1), "past_present_share_buffer is not supported"),
        (attention(num_heads=3), "3 heads must divide"),
        (attention(num_heads=None), "its attribute 'num_heads' is missing"),
        (attention(past=normal(2, 2, 1, 4, 4)), "past has shape"),
        (multi_head(mask=int32s(6, 1)), "key_padding_mask has the value 6; expected 0 to 5"),
        (multi_head(unidirectional=1), "cannot have more new keys than queries"),
        (multi_head(value=VALUE[:, :4]), "the value has shape"),
        (multi_head(**SELF, past=(*PAST, int32s(2))), "past_sequence_length is not supported"),
        (grouped(1, (7,), 5, total=6), "seqlens_k has the value 6; expected 0 to 5"),
        (grouped(4, (4, 0), 0), "seqlens_k has the value -1"),
        (grouped(3, (2,), 4, total=7), "the length of the past, by seqlens_k, has the value -1"),
        (grouped(1, (9,), 5), "total_sequence_length"),
        (grouped(1, (13,), 12, pairs=16), "the position in cos_cache has the value 12; expected 0 to 11"),
        (grouped(1, (6,), 5, attributes={"kv_num_heads": 3}), "kv_num_heads must divide num_heads"),
        (
            grouped(1, (6,), 5, attributes={"k_quant_type": "PER_TENSOR"}),
            "a quantized cache is not supported",
        ),
        (
            grouped(1, (6,), 5, attributes={"sliding_window_cache": 1}),
            "sliding_window_cache is not supported",
        ),
        (vendor_node("RotaryEmbedding", QUERY, ints(-1), *angles(2), fed=2), "has the value -1"),
        (vendor_node("RotaryEmbedding", QUERY, ints(0), *angles(2), scale=2.0), "a scale other than 1"),
    ],
)
def test_errors_name_the_node(case, words):
    message = refusal(*case)
    assert "node 'subject'" in message
    assert words in message


def test_one_plan_serves_every_length_of_the_past():
    model, _ = grouped(1, (6,), 5, pairs=16)
    for end in model.graph.input[3:5]:
        end.type.tensor_type.shape.dim[2].dim_param = "past"
    network = glowcfg.compile(model, configuration())
    for past in range(2, 11):
        _, inputs = grouped(1, (past + 1,), past, pairs=16)
        assert_close(list(network.run(inputs).values()), oracle(model, inputs))
    assert network.report["compiles"] == 1


def test_a_grouped_cache_is_copied_once_for_each_token():
    model, inputs = grouped(1, (5, 2), 4)
    steps = time_steps(glowcfg.compile(model, configuration()), inputs)
    present = next(array for name, array in inputs.items() if array.ndim == 4).size
    copies = [each.cost.node.kind for each in steps if each.cost.node.type.size > present]
    assert copies == ["FusedGather"] * 2
