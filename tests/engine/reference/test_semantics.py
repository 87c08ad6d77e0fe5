"""The reference against values worked out by hand, and against the plain definitions as loops."""

import numpy as np
import pytest

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.reference.quantization import choose_quantization, real_range
from glowcfg.errors import InputError
from tests.engine.passes.graphs import T, const, conv, i8, q, weights, x

NAN, INF = np.nan, np.inf


def value(node):
    return reference.evaluate_graph([node], {})[0]


def ints(values, dtype=np.int32):
    return const(values, dtype)


def image(rows):
    return const(np.array(rows)[None, :, :, None])


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (ir.Div(ints([7, -7]), ints([2, 2])), [3, -3]),
        (ir.FloorDiv(ints([7, -7]), ints([2, 2])), [3, -4]),
        (ir.Fmod(ints([7, -7]), ints([-2, 2])), [1, -1]),
        (ir.Modulo(ints([7, -7]), ints([-2, 2])), [-1, 1]),
        (ir.Pow(ints([2, -1, 3]), ints([-1, -3, 2])), [0, -1, 9]),
        (ir.Max(const([NAN, 1]), const([1, NAN])), [NAN, NAN]),
        (ir.Relu(const([NAN, -INF, 2])), [NAN, 0, 2]),
        (ir.Round(const([0.5, 1.5, -2.5])), [0, 2, -2]),
        (ir.Clip(const([0, 5]), 3, 1), [1, 1]),
        (ir.Clip(ints([-5, 5], np.int8), -INF, 1), [-5, 1]),
        (ir.Sigmoid(const([-1000, 0, 1000])), [0, 0.5, 1]),
        (ir.SoftPlus(const([1000])), [1000]),
        (ir.Gelu(const([1])), [0.8413447]),
        (ir.ConvertTo(const([-1.9, 300.7, 2**32 + 512]), ElemKind.UINT8), [255, 44, 0]),
        (ir.ConvertTo(const([2**31 + 256]), ElemKind.INT32), [256 - 2**31]),
        (ir.Quantize(const([0.25, 0.75, 99, -99, NAN]), i8(0.5, 1)), [1, 3, 127, -128, 1]),
        (ir.Dequantize(ir.Quantize(const([1.1]), i8(0.5, 3))), [1]),
        (ir.LookupTable(ints([-128, 0, 127], np.int8), const(range(256))), [0, 128, 255]),
        (ir.SoftMax(const([1000, 1000, -INF]), 0), [0.5, 0.5, 0]),
        (ir.LogSoftMax(const([0, -18, -18]), 0), [-3.045996e-8, -18, -18]),
        (ir.LogSoftMax(const([3, 3]), 0), [-np.log(2)] * 2),
        (ir.BatchedReduceAdd(const([60000, 60000, -60000], np.float16), (0,)), 60000),
        (ir.BatchedReduceMax(const(np.zeros((0, 1))), (0,)), [-INF]),
        (ir.CumSum(ints([1, 2, 3]), 0), [1, 3, 6]),
        (ir.ArgMax(const([1, 3, 3]), 0), 1),
        (ir.Result(ir.TopK(const([1, 3, 3, NAN]), 3), 1), [3, 1, 2]),
        (ir.Gather(const([1, 2, 3]), ints([-1, 0])), [3, 1]),
        (ir.ScatterData(const([1, 1]), ints([[0], [0]]), const([2, 3]), ir.ScatterMode.ADD), [6, 1]),
        (ir.StridedSlice(const([0, 1, 2, 3]), (3,), (-2,), (2,)), [3, 1]),
        (ir.InsertTensor(const([0, 0, 0, 0]), const([7]), (1,), 2), [0, 7, 7, 0]),
        (ir.Pad(const([1, 2, 3]), (-1, 2), ir.PaddingMode.REFLECT), [2, 3, 2, 3]),
        (ir.Pad(const([1, 2]), (1, 0), ir.PaddingMode.EDGE), [1, 1, 2]),
        (ir.ChannelShuffle(const(range(6)), 2, 0), [0, 3, 1, 4, 2, 5]),
        (ir.ResizeNearest(const([1, 2]), (5,)), [1, 1, 1, 2, 2]),
        (ir.ResizeBilinear(const([0, 2]), (4,)), [0, 1, 2, 2]),
        (ir.SpaceToDepth(image([[1, 2], [3, 4]]), 2), [[[[1, 2, 3, 4]]]]),
        (ir.MaxPool(image([[-1]]), ir.Window.of((2, 2), pads=(1, 1, 0, 0))), [[[[-1]]]]),
        (ir.AvgPool(image([[4]]), ir.Window.of((2, 2), pads=(1, 1, 0, 0))), [[[[1]]]]),
        (ir.AvgPool(image([[4]]), ir.Window.of((2, 2), pads=(1, 1, 0, 0)), count_pads=False), [[[[4]]]]),
    ],
    ids=lambda each: getattr(each, "kind", ""),
)
def test_known_values(node, expected):
    result = value(node)
    assert (result.dtype, result.shape) == (node.type.dtype, node.dims)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", [ir.Convolution, ir.Convolution3D, ir.ConvTranspose])
@pytest.mark.parametrize("seed", range(4))
def test_convolutions_match_their_definition(kind, seed):
    rng, rank = np.random.default_rng(seed), 3 if kind is ir.Convolution3D else 2
    strides, dilations, pads = (
        tuple(rng.integers(*span).tolist()) for span in ((1, 3, rank), (1, 3, rank), (0, 2, 2 * rank))
    )
    node = conv(weights(1, *[3] * rank, 4), 6, 2, kind, strides, pads, dilations, group=2)
    given, filter = node.input.array[0], node.filter.array
    expected = np.zeros(node.dims[1:]) + node.bias.array
    coarse, fine = (given, expected) if kind is ir.ConvTranspose else (expected, given)
    for position in np.ndindex(coarse.shape[:-1]):
        for channel, *tap in np.ndindex(filter.shape[:-1]):
            touched = tuple(np.multiply(position, strides) + np.multiply(tap, dilations) - pads[:rank])
            if all(0 <= at < size for at, size in zip(touched, fine.shape, strict=False)):
                source, target = (position, touched) if kind is ir.ConvTranspose else (touched, position)
                expected[*target, channel] += (
                    given[source].reshape(2, 2)[channel // 3] @ filter[channel, *tap]
                )
    np.testing.assert_allclose(value(node)[0], expected, atol=1e-5)


def test_a_bad_value_names_the_node():
    with pytest.raises(InputError, match=r"'pick' \(Gather\): index 3 is out of range; .* -3 to 2"):
        value(ir.Gather(const([1, 2, 3]), ints([3])).named("pick"))
    with pytest.raises(InputError, match="divided by zero"):
        value(ir.Modulo(ints([1]), ints([0])))


def test_a_large_fold_is_a_recipe_with_a_key_for_what_it_computes():
    source = weights(100, 100)
    first, again, other = (reference.fold(ir.LeakyRelu(T(source), alpha)) for alpha in (0.5, 0.5, 0.25))
    assert not first.payload.is_stored
    assert first.payload.key == again.payload.key != other.payload.key
    np.testing.assert_array_equal(first.array, np.maximum(source.array.T, source.array.T / 2))


def test_a_long_chain_of_recipes_is_cut_short():
    constant = const(np.ones(5000))
    for _ in range(2000):
        constant = reference.fold(ir.Neg(constant))
    assert (constant.array == 1).all()


@pytest.mark.parametrize(
    ("kind", "low", "high", "scale", "offset"),
    [
        (ElemKind.INT8Q, 0, 2.55, 0.01, -128),
        (ElemKind.INT8Q, 1, 2.55, 0.01, -128),
        (ElemKind.INT8Q, -0.55, 2, 0.01, -73),
        (ElemKind.INT8Q, -1.275, 1.275, 0.01, 0),
        (ElemKind.UINT8Q, -2.55, 0, 0.01, 255),
        (ElemKind.INT8Q, 0, 0, 0.1, 0),
    ],
)
def test_choosing_a_scale_and_offset(kind, low, high, scale, offset):
    assert choose_quantization(kind, low, high) == (kind, pytest.approx(scale), offset)


def test_the_range_of_a_quantized_type():
    assert real_range(q(1, scale=0.5, offset=-28).type) == (-50, 77.5)


def test_the_host_converts_only_what_a_pass_left_to_it():
    array, folded = np.float32([1, 100]), ir.Placeholder(q(2).type, host_type=x(2).type)
    assert reference.from_host(x(2), array) is array
    assert reference.from_host(folded, array).tolist() == [8, 127]
    assert reference.to_host(folded, np.int8([8, 127])).tolist() == [1, 15.875]


@pytest.mark.parametrize("seed", range(40))
def test_pools_match_windows_over_the_padded_image(seed):
    random = np.random.default_rng(seed)
    rank = 1 + seed % 3
    kernels, strides, dilations = (tuple(row) for row in random.integers(1, 4, (3, rank)).tolist())
    window = ir.Window(kernels, strides, tuple(random.integers(0, 4, 2 * rank).tolist()), dilations)
    pixels = random.standard_normal((2, *random.integers(7, 10, rank), 3)).astype(np.float32)

    padded = np.pad(pixels, [(0, 0), *window.margins, (0, 0)], constant_values=NAN)
    spans = np.lib.stride_tricks.sliding_window_view(padded, window.spans, tuple(range(1, rank + 1)))
    windows = spans[tuple(slice(None, None, step) for step in (1, *strides, 1, *dilations))]
    taps = windows.reshape(*windows.shape[: rank + 2], -1)
    sums, counts = np.nansum(taps, -1), np.isfinite(taps).sum(-1)
    with np.errstate(invalid="ignore"):
        means = sums / counts

    source = const(pixels)
    np.testing.assert_array_equal(value(ir.MaxPool(source, window)), np.fmax.reduce(taps, -1, initial=-INF))
    np.testing.assert_allclose(value(ir.AvgPool(source, window)), sums / window.taps, atol=1e-6)
    np.testing.assert_allclose(value(ir.AvgPool(source, window, count_pads=False)), means, atol=1e-6)
