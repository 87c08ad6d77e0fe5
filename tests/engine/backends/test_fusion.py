"""The CPU's own passes: each fires on its pattern, leaves near misses alone, and keeps the outputs."""

import math

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu import CpuBackend
from glowcfg.engine.backends.cpu.target import OWN_PASSES
from glowcfg.engine.backends.cpu.winograd import WinogradConvolution
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import specialize
from tests.engine.backends.harness import Graph, assert_close, build_plan


def specialized(graph, processor, only, *roots, tolerance=2e-5):
    """The function after the pass `only`, or after all of them. Its outputs must be unchanged."""
    expected, function = graph.expected(*roots), graph.function(*roots)
    config = GlowConfig(
        {"pipeline.disable": ",".join(name for name in OWN_PASSES if only not in (name, None))}
    )
    specialize(function, config, CpuBackend.target, Journal())
    assert_close(graph.run(function, processor), expected, tolerance)
    return function


def kinds(function):
    return function.count_kinds()


def number(like, value):
    return ir.Splat(like.type, value)


def test_a_row_added_to_a_product_is_its_bias(graph, processor):
    def product():
        return ir.Reshape(ir.MatMul(graph.input(8, 5), graph.constant(5, 4)), (2, 4, 4))

    def added(value, *dims):
        return ir.Add(ir.Broadcast(graph.input(*dims), (2, 4, 4)), value)

    assert kinds(specialized(graph, processor, "FuseBias", added(product(), 4)))["FullyConnected"] == 1
    shared = product()
    near_misses = added(product(), 4, 1), added(product(), 4, 4), added(shared, 4), shared
    assert "FullyConnected" not in kinds(specialized(graph, processor, "FuseBias", *near_misses))


def normalized(graph, axes=(2,), power=2, spread_as=None, other_mean=False):
    x = graph.input(6, 6, 6)
    kept = spread_as or tuple(1 if axis in axes else 6 for axis in range(3))

    def mean(value):
        return ir.Reshape(ir.BatchedReduceMean(value, axes), kept)

    centred = ir.Sub(x, ir.Broadcast(mean(graph.input(6, 6, 6) if other_mean else x), x.dims))
    variance = mean(ir.Pow(centred, number(x, power)))
    return ir.Div(centred, ir.Broadcast(ir.Sqrt(ir.Add(variance, number(variance, 0.01))), x.dims))


@pytest.mark.parametrize("axes", [(2,), (1, 2)])
def test_layer_normalization_is_recognised_with_its_scale_and_shift(graph, processor, axes):
    scale, shift = (ir.Broadcast(graph.constant(*(6,) * len(axes)), (6, 6, 6)) for _ in range(2))
    root = ir.Add(shift, ir.Mul(normalized(graph, axes), scale))
    assert kinds(specialized(graph, processor, "FuseLayerNormalization", root)) == {
        "LayerNormalization": 1,
        "Save": 1,
    }


@pytest.mark.parametrize(
    "flaw", [{"axes": (1,)}, {"power": 4}, {"spread_as": (6, 1, 6)}, {"other_mean": True}]
)
def test_near_misses_of_layer_normalization(graph, processor, flaw):
    function = specialized(graph, processor, "FuseLayerNormalization", normalized(graph, **flaw))
    assert "LayerNormalization" not in kinds(function)


def test_a_scale_after_the_shift_or_along_another_axis_stays(graph, processor):
    row, column = (ir.Broadcast(graph.constant(*dims), (6, 6, 6)) for dims in ((6,), (6, 1)))
    roots = ir.Mul(ir.Add(normalized(graph), row), row), ir.Mul(normalized(graph), column)
    assert kinds(specialized(graph, processor, "FuseLayerNormalization", *roots))["Mul"] == 2


def erf_gelu(x, root=2**0.5, half=0.5, one=1, outer=None):
    gate = ir.Add(ir.Erf(ir.Div(x, number(x, root))), number(x, one))
    return ir.Mul(ir.Mul(outer or x, gate), number(x, half))


def tanh_gelu(x, cubic=0.044715):
    inner = ir.Add(x, ir.Mul(ir.Pow(x, number(x, 3)), number(x, cubic)))
    gate = ir.Add(ir.Tanh(ir.Mul(inner, number(x, math.sqrt(2 / math.pi)))), number(x, 1))
    return ir.Mul(ir.Mul(x, number(x, 0.5)), gate)


def test_both_gelus_are_recognised(graph, processor):
    x = graph.input(100)
    assert kinds(specialized(graph, processor, "FuseGelu", erf_gelu(x), tanh_gelu(x))) == {
        "Gelu": 2,
        "Save": 2,
    }


def test_near_misses_of_gelu(graph, processor):
    x = graph.input(100)
    flaws = {"root": 1.4142}, {"half": 0.6}, {"one": 2}, {"outer": graph.input(100)}
    roots = [*(erf_gelu(x, **flaw) for flaw in flaws), tanh_gelu(x, cubic=0.05)]
    assert "Gelu" not in kinds(specialized(graph, processor, "FuseGelu", *roots))


def test_gelu_keeps_its_digits_in_the_negative_tail(graph, processor):
    x = np.linspace(-4, 0, 400, dtype=np.float32)
    [result] = graph.run(graph.function(ir.Gelu(graph.given(x))), processor)
    np.testing.assert_allclose(
        result, [each / 2 * math.erfc(-each / 2**0.5) for each in x.tolist()], rtol=3e-5
    )


def test_only_squares_and_cubes_are_multiplied_out(graph, processor):
    x = graph.given([-2, -0.5, 0, 3, np.inf, np.nan], np.float32)
    counts = kinds(
        specialized(graph, processor, "ExpandPowers", *(ir.Pow(x, number(x, n)) for n in (2, 3, 2.5)))
    )
    assert (counts["Pow"], counts["Mul"]) == (1, 3)


def convolution(graph, dims, outputs, group=1, image=None, **window):
    window = ir.Window.of((3, 3), **({"pads": (1, 1, 1, 1)} | window))
    filter = graph.constant(outputs, 3, 3, dims[-1] // group)
    return ir.Convolution(image or graph.input(*dims), filter, graph.constant(outputs), window, group)


@pytest.mark.parametrize("activation", [ir.Relu, ir.Gelu, ir.Sigmoid, lambda x: ir.LeakyRelu(x, 0.1)])
def test_epilogues(graph, processor, activation):
    deep = ir.Reshape(ir.MatMul(graph.input(14, 1100), graph.constant(1100, 70)), (2, 7, 70))
    residual = ir.Transpose(graph.input(70, 7, 2), (2, 1, 0))
    roots = [
        activation(ir.Add(residual, deep)),
        activation(ir.Add(convolution(graph, (1, 5, 5, 6), 8, group=2), graph.input(1, 5, 5, 8))),
        activation(convolution(graph, (1, 5, 5, 6), 6, group=6)),
    ]
    function = specialized(graph, processor, "FuseEpilogue", *roots, tolerance=5e-5)
    assert kinds(function) == {"FusedProduct": 3, "Transpose": 1, "Save": 3}


def test_an_epilogue_takes_nothing_that_others_read_or_that_is_out_of_order(graph, processor):
    shared, doubled, late = (ir.MatMul(graph.input(4, 4), graph.constant(4, 4)) for _ in range(3))
    depthwise = convolution(graph, (1, 5, 5, 6), 6, group=6)
    roots = ir.Relu(shared), shared, ir.Add(doubled, doubled), ir.Add(depthwise, graph.input(1, 5, 5, 6))
    counts = kinds(
        specialized(graph, processor, "FuseEpilogue", *roots, ir.Add(ir.Relu(late), graph.input(4, 4)))
    )
    assert (counts["FusedProduct"], counts["Add"], counts["Relu"]) == (1, 3, 1)


@pytest.mark.parametrize("depth", [70, 1100])
def test_a_result_takes_its_residuals_place_only_if_nothing_still_needs_that(graph, processor, depth):
    def product(x):
        return ir.MatMul(x, graph.constant(x.dims[1], 70))

    spent, shared, factor, biased = (ir.Exp(graph.input(40, 70)) for _ in range(4))
    row = ir.Reshape(ir.Slice(biased, (0, 0), (1, 70)), (70,))
    sums = [
        ir.Add(product(graph.input(40, depth)), spent),
        ir.Sub(ir.Add(product(graph.input(40, depth)), shared), shared),
        ir.Add(product(factor), factor),
        ir.Add(ir.FullyConnected(graph.input(40, depth), graph.constant(depth, 70), row), biased),
    ]
    roots = [ir.BatchedReduceMax(each, (0,)) for each in sums]
    assert kinds(specialized(graph, processor, "FuseEpilogue", *roots))["FusedProduct"] == 4


def scaled_sums(graph, *scale_dims, kind=ir.ElemKind.FLOAT, batch=()):
    lhs, rhs = graph.input(*batch, 14, 33, dtype=np.uint8), graph.constant(*batch, 33, 70, dtype=np.int8)
    sums = ir.IntegerMatMul(lhs, rhs, graph.input(dtype=np.uint8), graph.constant(70, dtype=np.int8))
    reals = ir.ConvertTo(ir.Reshape(sums, (*batch, 2, 7, 70)), kind)
    return ir.Mul(ir.Broadcast(graph.input(*scale_dims, dtype=kind.dtype), reals.dims), reals)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_an_integer_product_scales_its_sums_to_the_same_bits(graph, processor, batch):
    def plus(value, *dims):
        addend = graph.input(*dims or value.dims)
        return ir.Add(value, ir.Broadcast(addend, value.dims) if dims else addend)

    roots = [
        scaled_sums(graph, batch=batch),
        plus(scaled_sums(graph, 70, batch=batch)),
        ir.Relu(plus(scaled_sums(graph, batch=batch), 70)),
        ir.LeakyRelu(plus(plus(scaled_sums(graph, 70, batch=batch), 1)), 0.5),
    ]
    function = specialized(graph, processor, "FuseEpilogue", *roots, tolerance=0)
    assert kinds(function).keys() == {"FusedIntegerProduct", "Broadcast", "Save"}


def test_other_scalings_of_an_integer_product_stay(graph, processor):
    shared = scaled_sums(graph, 70)
    roots = scaled_sums(graph, 7, 1), scaled_sums(graph, kind=ir.ElemKind.FLOAT16), shared, shared.rhs
    function = specialized(graph, processor, "FuseEpilogue", *roots, tolerance=1e-3)
    assert "FusedIntegerProduct" not in kinds(function)


def test_a_diamond_is_one_pass_and_a_shared_value_ends_one(graph, processor):
    x = ir.Exp(graph.input(1000))
    diamond = ir.Select(ir.CmpLT(x, number(x, 1)), ir.Neg(x), ir.Sqrt(x))
    assert kinds(specialized(graph, processor, "FuseElementwise", diamond))["FusedElementwise"] == 1
    x = ir.Exp(graph.input(1000))
    assert "FusedElementwise" not in kinds(specialized(graph, processor, "FuseElementwise", ir.Neg(x), x))


def test_a_group_reaches_through_a_reshape(graph, processor):
    scaled = ir.Mul(ir.Transpose(graph.input(6, 4), (1, 0)), ir.Broadcast(graph.input(6), (4, 6)))
    root = ir.Add(ir.Reshape(scaled, (3, 8)), ir.Reshape(graph.input(24), (3, 8)))
    counts = kinds(specialized(graph, processor, "FuseElementwise", root))
    assert (counts["FusedElementwise"], counts["Mul"], counts["Reshape"]) == (1, 0, 1)


def test_a_long_chain_is_cut_where_the_slots_run_out(graph, processor):
    node = graph.input(600, dtype=np.int32)
    for _ in range(40):
        node = ir.Mul(node, graph.input(600, dtype=np.int32))
    assert 1 < kinds(specialized(graph, processor, "FuseElementwise", node))["FusedElementwise"] < 10


def test_fusion_keeps_every_float16_rounding(graph, processor):
    x = graph.given([300, 0.1, 1e-4, 255.9], np.float16)
    root = ir.Sub(ir.Div(ir.Mul(x, x), x), x)
    assert kinds(specialized(graph, processor, None, root, tolerance=0))["FusedElementwise"] == 1


@pytest.mark.parametrize(
    ("dims", "pads", "size"),
    [
        ((1, 13, 13, 256), (1, 1, 1, 1), 2),
        ((2, 17, 22, 48), (0, 2, 1, 0), 4),
        ((1, 90, 91, 32), (1, 1, 1, 1), 4),
    ],
)
def test_winograd(graph, processor, dims, pads, size):
    plain = convolution(graph, dims, dims[-1] + 16, pads=pads)
    [node] = specialized(graph, processor, "UseWinograd", plain).of_kind(WinogradConvolution)
    assert node.size == size
    for activation in (ir.Relu, ir.Swish):
        plain = convolution(graph, dims, dims[-1], pads=pads)
        specialized(graph, processor, None, activation(ir.Add(plain, graph.input(*plain.dims))))


@pytest.mark.parametrize("flaw", [{"strides": (2, 2)}, {"dilations": (2, 2)}, {"group": 2}, {"outputs": 40}])
def test_winograd_leaves_other_convolutions(graph, processor, flaw):
    other, small = (
        convolution(graph, (1, 20, 20, 64), **({"outputs": 64} | flaw)),
        convolution(graph, (1, 2, 2, 64), 64),
    )
    assert not specialized(graph, processor, "UseWinograd", other, small).of_kind(WinogradConvolution)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_winograd_spreads_no_nan_or_infinity_beyond_the_window(processor, value):
    graph = Graph()
    image = graph.array((1, 20, 20, 64), np.float32)
    image[0, 9, 19, 5] = value
    root = convolution(graph, image.shape, 64, image=graph.given(image))
    assert np.isfinite(graph.expected(root)[0]).all(axis=-1).sum() == 20 * 20 - 6
    assert specialized(graph, processor, "UseWinograd", root).of_kind(WinogradConvolution)


def test_swish_is_recognised_only_of_one_value(graph, processor):
    x = graph.input(50)
    roots = ir.Mul(ir.Sigmoid(x), x), ir.Mul(ir.Sigmoid(x), graph.input(50))
    counts = kinds(specialized(graph, processor, "FuseSwish", *roots))
    assert (counts["Swish"], counts["Mul"]) == (1, 1)


def attention(graph, queries, keys, scale=None, mask=None, axis=3):
    """Gives the result and the weights, for 2 sentences of 3 heads."""
    scores = ir.BatchMatMul(graph.input(6, queries, 9), ir.Transpose(graph.input(6, keys, 9), (0, 2, 1)))
    logits = ir.Reshape(scores, (2, 3, queries, keys))
    logits = scale(logits, number(logits, 3)) if scale else logits
    logits = ir.Add(ir.Broadcast(mask, logits.dims), logits) if mask else logits
    weights = ir.SoftMax(logits, axis)
    return ir.BatchMatMul(ir.Reshape(weights, scores.dims), graph.input(6, keys, 21)), weights


@pytest.mark.parametrize(
    ("queries", "keys"), [(1, 1), (1, 37), (1, 7000), (5, 37), (101, 130), (20, 6000), (30, 7000)]
)
@pytest.mark.parametrize("scale", [None, ir.Mul, ir.Div])
def test_attention(graph, processor, queries, keys, scale):
    hidden = np.where(graph.random.random((2, 1, 1, keys)) < 0.3, -np.inf, 0)
    masks = None, graph.given(hidden, np.float32), graph.constant(queries, keys), graph.input(queries, 1)
    roots = [attention(graph, queries, keys, scale, mask)[0] for mask in masks]
    counts = kinds(specialized(graph, processor, "FuseAttention", *roots))
    assert (counts["FusedAttention"], counts["SoftMax"], counts["BatchMatMul"]) == (4, 0, 0)


def as_torch_writes_it(graph, queries, scale=0.5, guard=lambda x: (ir.CmpNEQ(x, x), 0)):
    """Both factors are scaled. Of the 3 heads, the second sees no key, and the third has a NaN among them."""
    keys, hidden = graph.array((3, 600, 9), np.float32), np.zeros((3, 1, 600))
    hidden[1], keys[2, 550, 4] = -np.inf, np.nan
    keys = graph.given(keys)
    turned = ir.Transpose(ir.Mul(keys, number(keys, scale)), (0, 2, 1))
    scores = ir.BatchMatMul(graph.input(3, queries, 9), turned)
    weights = ir.SoftMax(ir.Add(scores, ir.Broadcast(graph.given(hidden, np.float32), scores.dims)), 2)
    condition, value = guard(weights)
    values = graph.array((3, 600, 21), np.float32)
    values[2, 7, 3] = np.inf
    return ir.BatchMatMul(ir.Select(condition, number(weights, value), weights), graph.given(values))


@pytest.mark.parametrize("queries", [1, 13])
def test_attention_with_scaled_keys_and_weights_that_are_zeroed(graph, processor, queries):
    def second_head(weights):
        return ir.Broadcast(graph.given(np.array([False, True, False]).reshape(3, 1, 1)), weights.dims), 0

    roots = as_torch_writes_it(graph, queries), as_torch_writes_it(graph, queries, guard=second_head)
    function = specialized(graph, processor, "FuseAttention", *roots)
    assert kinds(function)["FusedAttention"] == 2
    assert [node.dims for node in function.of_kind(ir.Mul)] == [(3, queries, 9)] * 2


def test_near_misses_of_attention_as_torch_writes_it(graph, processor):
    guards = lambda x: (ir.CmpNEQ(x, x), 1), lambda x: (ir.CmpLT(x, number(x, 1e-30)), 0)
    roots = [as_torch_writes_it(graph, 4, *each) for each in zip((2, 1e-9), guards, strict=True)]
    function = specialized(graph, processor, "FuseAttention", *roots)
    assert "FusedAttention" not in kinds(function)
    assert [node.dims for node in function.of_kind(ir.Mul)] == [(3, 600, 9)] * 2


def test_near_misses_of_attention(graph, processor):
    others = attention(graph, 8, 8, axis=2), attention(graph, 8, 8, ir.Pow)
    roots = [*attention(graph, 8, 8), *(result for result, _ in others)]
    assert "FusedAttention" not in kinds(
        specialized(graph, processor, "FuseAttention", *roots, tolerance=1e-3)
    )


@pytest.mark.parametrize("images", [1, 3])
def test_heads_that_were_side_by_side_are_joined_again_without_a_copy(graph, processor, images):
    def heads(width, order):
        apart = ir.Transpose(graph.input(images, 11, 4, width), order)
        return ir.Reshape(apart, (images * 4, *apart.dims[2:]))

    scores = ir.BatchMatMul(heads(8, (0, 2, 1, 3)), heads(8, (0, 2, 3, 1)))
    mixed = ir.BatchMatMul(ir.SoftMax(scores, 2), heads(5, (0, 2, 1, 3)))
    joined = ir.Transpose(ir.Reshape(mixed, (images, 4, 11, 5)), (0, 2, 1, 3))
    plan = build_plan(specialized(graph, processor, "FuseAttention", joined), processor)
    assert [step.kernel for step in plan.steps] == ["pack", "pack", "attention"]


@pytest.mark.parametrize("scale", [-2, -0.5, 1e-3, 1, 40])
def test_attention_without_a_mask_takes_any_scale(graph, processor, scale):
    """Scores far apart would overflow, were any but the largest scaled one taken off them."""
    scores = ir.BatchMatMul(graph.given(graph.array((2, 7, 1), np.float32) * 100), graph.input(2, 1, 83))
    root = ir.BatchMatMul(ir.SoftMax(ir.Mul(scores, number(scores, scale)), 2), graph.input(2, 83, 5))
    assert kinds(specialized(graph, processor, "FuseAttention", root, tolerance=1e-4))["FusedAttention"] == 1
