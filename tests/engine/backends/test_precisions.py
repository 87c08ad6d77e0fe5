"""Short floats, quantized types and bfloat16 products."""

import copy

import ml_dtypes
import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Quantization
from tests.engine.backends.harness import Graph, assert_close
from tests.engine.backends.test_products import ACTIVATIONS, CHANNELS, random_image, random_window

HALVES = [np.float16, ml_dtypes.bfloat16]


def assert_identical(graph, processor, *roots):
    for result, expected in zip(
        graph.run(graph.function(*roots), processor), graph.expected(*roots), strict=True
    ):
        assert result.dtype == expected.dtype
        np.testing.assert_array_equal(result.astype(np.float32), expected.astype(np.float32))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", HALVES)
def test_every_short_float_and_each_tie_between_two_converts_exactly(graph, processor, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    wide = every.astype(np.float32)
    ties = ((wide[:-1].astype(np.float64) + wide[1:]) / 2).astype(np.float32)
    around = [wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), [65519.99, 65520, 3.4e38]]
    narrowed = ir.ConvertTo(graph.given(np.concatenate(around), np.float32), ElemKind.of(dtype))
    assert_identical(graph, processor, ir.ConvertTo(graph.given(every), ElemKind.FLOAT), narrowed)


def test_float16_overflows_and_clips(graph, processor):
    x = graph.given([300, 400, -300, 1e-4, 1], np.float16)
    assert_identical(
        graph, processor, ir.Mul(x, x), ir.Clip(ir.Mul(x, x), -65504, 65504), ir.CmpLT(x, ir.Neg(x))
    )


@pytest.mark.parametrize("dtype", HALVES)
def test_short_floats_are_summed_in_float32(graph, processor, dtype):
    big = graph.given(np.full((2, 5000), 60000), dtype)
    assert_identical(graph, processor, ir.BatchedReduceMean(big, (1,)), ir.BatchedReduceMean(big, (0,)))
    x, image = graph.input(9, 70, dtype=dtype), graph.input(1, 6, 6, 5, dtype=dtype)
    window, line = ir.Window.of((3, 3), pads=(1, 1, 1, 1)), graph.constant(70, dtype=dtype)
    for node in (
        ir.FullyConnected(x, graph.constant(70, 70, dtype=dtype), line),
        ir.Convolution(
            image, graph.constant(7, 3, 3, 5, dtype=dtype), graph.constant(7, dtype=dtype), window
        ),
        ir.AvgPool(image, window),
        ir.SoftMax(x, 1),
        ir.LayerNormalization(x, line, line, 1e-5),
        ir.ArgMax(x, 1),
    ):
        graph.check(processor, node, tolerance=ml_dtypes.finfo(dtype).eps.astype(float))


def quantized(graph, dims, kind, scale, offset, *, constant=False):
    limits, of_type = np.iinfo(kind.dtype), ir.Type(kind, dims, float(np.float32(scale)), offset)
    steps = graph.random.integers(limits.min, limits.max, dims, kind.dtype, endpoint=True)
    if constant:
        return ir.Constant(of_type, ir.Payload(steps))
    node = ir.Placeholder(of_type).named(f"input{len(graph.values)}")
    graph.values[node] = steps
    return node


def assert_within_a_step(graph, processor, node):
    [result], [expected] = graph.run(graph.function(node), processor), graph.expected(node)
    errors = np.abs(result.astype(int) - expected)
    assert errors.max() <= 1 and errors.sum() <= 1 + errors.size // 50
    assert len(np.unique(expected)) > 1, "the test's scales saturate"


@pytest.mark.parametrize("kind", [ElemKind.INT8Q, ElemKind.UINT8Q, ElemKind.INT16Q])
def test_quantized_elements(graph, processor, kind):
    to = Quantization(kind, 0.5, 3)
    reals = graph.given([*np.arange(-90, 90, 0.25), np.nan, np.inf, -np.inf, 1e9], np.float32)
    a, b = quantized(graph, (1, 9, 9, 7), kind, 0.1, 7), quantized(graph, (1, 9, 9, 7), kind, 0.3, 20)
    exact = ir.Quantize(reals, to), ir.Dequantize(a), ir.Add(a, b, quantization=to), ir.CmpLT(a, b)
    assert_identical(graph, processor, *exact, ir.Relu(a), ir.RescaleQuantized(a, quantization=to))
    for node in (ir.MaxPool(a, ir.Window.of((2, 2))), ir.BatchedReduceMean(a, (1, 2))):
        assert_within_a_step(graph, processor, node)


@pytest.fixture(params=["with", "without"])
def extended(request, processor):
    """Each instruction set, with its extensions for bytes and bfloat16 and without them."""
    if request.param == "with" and not (processor.has_vnni or processor.has_bf16):
        pytest.skip("no extensions")
    variant = copy.copy(processor)
    if request.param == "without":
        variant.has_vnni = variant.has_bf16 = False
    return variant


@pytest.mark.parametrize("left", [np.int8, np.uint8])
@pytest.mark.parametrize("right", [np.int8, np.uint8])
@pytest.mark.parametrize("dims", [((1, 1), (1, 1)), ((13, 7), (7, 70)), ((3, 5, 600), (3, 600, 17))])
def test_integer_products_are_exact(graph, extended, left, right, dims):
    def extremes(shape, dtype):  # which would saturate a 16-bit sum of two products
        return graph.random.choice([np.iinfo(dtype).min, np.iinfo(dtype).max, 3], shape).astype(dtype)

    lhs = graph.given(extremes(dims[0], left))
    for make in (graph.given, ir.Constant.of):
        rhs, offset = make(extremes(dims[1], right)), make(extremes((), left))
        for rhs_offset in (np.zeros((), right), extremes((), right), extremes(dims[1][-1], right)):
            graph.check(extended, ir.IntegerMatMul(lhs, rhs, offset, make(rhs_offset)))


def worst_bytes_for(weights):
    """For each column, the rows that give its greatest and its least sums."""
    return (255 * np.concatenate([weights.T > 0, weights.T < 0])).astype(np.uint8)


def without_offsets(lhs, rhs):
    return ir.IntegerMatMul(lhs, rhs, ir.Constant.of(0, np.uint8), ir.Constant.of(0, np.int8))


@pytest.mark.parametrize("spread", [5, 22, 40, 90])
@pytest.mark.parametrize("depth", [4, 61, 200])
def test_no_mix_of_small_and_large_weights_overflows_16_bits(graph, extended, spread, depth):
    weights = graph.random.normal(0, spread, (depth, 70)).clip(-128, 127).astype(np.int8)
    lhs = graph.given(worst_bytes_for(weights))
    graph.check(extended, *(without_offsets(lhs, make(weights)) for make in (graph.given, ir.Constant.of)))


@pytest.mark.parametrize("total", [128, 129, -128, -129])
@pytest.mark.parametrize("sharers", [(0, 1), (2, 3), (0, 4), (0, 1, 4, 5), (2, 3, 6, 7), (6, 7, 10, 11)])
def test_weights_at_the_very_limit_of_16_bits(graph, extended, total, sharers):
    weights = np.zeros((12, 70), np.int8)
    weights[sharers, 69] = np.diff(np.linspace(0, total, len(sharers) + 1).round())
    graph.check(extended, without_offsets(graph.given(worst_bytes_for(weights)), ir.Constant.of(weights)))


def channel_parameters(graph, count, symmetric):
    offsets = np.zeros(count) if symmetric else graph.random.integers(-20, 20, count)
    scales = graph.random.uniform(0.005, 0.01, count)
    return {"scales": ir.Constant.of(scales, np.float32), "offsets": ir.Constant.of(offsets, np.int32)}


@pytest.mark.parametrize("kind", ir.BYTE_KINDS)
@pytest.mark.parametrize("k", [3, 64, 1001])
def test_quantized_products(graph, extended, kind, k):
    middle = 128 * (kind is ElemKind.UINT8Q)
    to = Quantization(kind, 0.02 * k**0.5, middle - 5)
    x, bias = quantized(graph, (13, k), kind, 0.02, middle + 9), graph.constant(70)
    weights = quantized(graph, (k, 70), kind, 0.01, middle - 3, constant=True)
    wide_bias = ir.Constant(
        ir.Type(ElemKind.INT32Q, (70,), 2**-10), ir.Payload(np.arange(70, dtype=np.int32) * 9)
    )
    batches = (
        quantized(graph, (2, 5, k), kind, 0.02, middle),
        quantized(graph, (2, k, 9), kind, 0.01, middle + 4),
    )
    rows = quantized(graph, (70, k), kind, 1, 0, constant=True)
    scales, offsets = channel_parameters(graph, 70, symmetric=False).values()
    for node in (
        ir.MatMul(x, weights, quantization=to),
        ir.FullyConnected(x, weights, wide_bias, quantization=to),
        ir.FullyConnected(x, weights, graph.input(70), quantization=to),
        ir.BatchMatMul(*batches, quantization=to),
        ir.RowwiseQuantizedFullyConnected(x, rows, scales, offsets, bias, quantization=to),
        ir.RowwiseQuantizedFullyConnected(x, rows, graph.given(scales.array), offsets, bias, quantization=to),
    ):
        assert_within_a_step(graph, extended, node)


@pytest.mark.parametrize("seed", range(48))
def test_quantized_convolutions(extended, seed):
    graph, kind = Graph(seed), ElemKind.INT8Q
    group, inputs, outputs = CHANNELS[seed % 8]
    activation, arguments = list(ACTIVATIONS.items())[seed // 8]
    window, by_channel = random_window(graph.random, 2), seed % 3 > 0
    dims = (group * outputs, *window.kernels, inputs)
    filter = quantized(graph, dims, kind, *((1, 0) if by_channel else (0.01, 5)), constant=True)
    node = (ir.ChannelwiseQuantizedConvolution if by_channel else ir.Convolution)(
        quantized(graph, (2, 8, 9, group * inputs), kind, 0.02, -11),
        filter,
        graph.constant(group * outputs),
        window,
        group,
        ir.FusedActivation[activation],
        arguments,
        quantization=Quantization(kind, 0.07, 4),
        **(channel_parameters(graph, group * outputs, symmetric=seed % 3 == 1) if by_channel else {}),
    )
    assert_within_a_step(graph, extended, node)


@pytest.mark.parametrize("seed", range(16))
def test_bfloat16_products_round_their_factors_and_nothing_else(extended, seed):
    extended.multiplies_in_bf16 = True
    graph = Graph(seed)
    group, inputs, outputs = CHANNELS[seed % 8]
    window, bias = random_window(graph.random, 2), graph.constant(group * outputs)
    image, filter = (
        random_image(graph, 2, group * inputs),
        graph.constant(group * outputs, *window.kernels, inputs),
    )
    for node in (
        ir.Convolution(image, filter, bias, window, group),
        ir.ConvTranspose(image, filter, bias, window, group),
        ir.BatchMatMul(graph.input(2, 7, 1 + seed * 99), graph.input(2, 1 + seed * 99, 20)),
    ):
        rounded = (
            ir.ConvertTo(ir.ConvertTo(each, ElemKind.BFLOAT16), ElemKind.FLOAT) for each in node.operands[:2]
        )
        expected = graph.expected(node.with_operands(*rounded, *node.operands[2:]))
        assert_close(graph.run(graph.function(node), extended), expected)
