import tracemalloc

import numpy as np
import pytest

from glowcfg.engine import ir
from tests.engine.backends.harness import Graph, build_plan


@pytest.mark.parametrize("m", [1, 2, 5, 6, 7, 13, 100])
@pytest.mark.parametrize("n", [1, 3, 8, 16, 17, 48, 64, 65, 200])
def test_every_tile_size(graph, processor, m, n):
    graph.check(processor, ir.FullyConnected(graph.input(m, 19), graph.constant(19, n), graph.constant(n)))


@pytest.mark.parametrize("k", [1, 512, 513, 2049, 9000])
def test_depths_of_several_blocks(graph, processor, k):
    graph.check(processor, ir.FullyConnected(graph.input(70, k), graph.input(k, 70), graph.input(70)))


def test_factors_are_read_through_views(graph, processor):
    def heads(order):
        return ir.Reshape(
            ir.Transpose(graph.input(2, 37, 3, 8), order), (6, 37, 8) if order[2] == 1 else (6, 8, 37)
        )

    scores = ir.BatchMatMul(heads((0, 2, 1, 3)), heads((0, 2, 3, 1)))
    mixed = ir.Reshape(ir.BatchMatMul(scores, heads((0, 2, 1, 3))), (2, 3, 37, 8))
    merged = ir.Reshape(ir.Transpose(mixed, (0, 2, 1, 3)), (74, 24))
    transposed = ir.MatMul(
        ir.Transpose(graph.input(9, 20), (1, 0)), ir.Transpose(graph.constant(33, 9), (1, 0))
    )
    repeated = ir.MatMul(ir.Broadcast(graph.input(4, 1), (4, 9)), ir.Broadcast(graph.constant(9, 1), (9, 20)))
    graph.check(processor, ir.MatMul(merged, graph.constant(24, 10)), transposed, repeated)


def test_nan_and_infinity_stay_in_their_rows(graph, processor):
    x = graph.array((8, 20), np.float32)
    x[1, 3], x[5, 19] = np.nan, np.inf
    graph.check(processor, ir.MatMul(graph.given(x), graph.constant(20, 21)))


def test_an_empty_sum_is_zero(graph, processor):
    graph.check(processor, ir.MatMul(graph.input(3, 0), graph.input(0, 4)), in_c=False)


def random_window(random, rank, lowest_pad=0):
    def each_axis(low, high, times=1):
        return tuple(random.integers(low, high + 1, rank * times).tolist())

    return ir.Window(each_axis(1, 3), each_axis(1, 3), each_axis(lowest_pad, 2, times=2), each_axis(1, 2))


def random_image(graph, rank, channels):
    """Half of them lie in memory with their channels first."""
    batch, spatial = int(graph.random.integers(1, 3)), graph.random.integers(5, 10, rank).tolist()
    if graph.random.random() < 0.5:
        return graph.input(batch, *spatial, channels)
    return ir.Transpose(graph.input(batch, channels, *spatial), (0, *range(2, rank + 2), 1))


CHANNELS = [(1, 1, 1), (1, 3, 20), (1, 70, 65), (2, 3, 5), (4, 1, 2), (3, 1, 1), (70, 1, 1), (128, 1, 1)]
ACTIVATIONS = {"NONE": (), "RELU": (), "CLIP": (-1, 2), "TANH": (), "SIGMOID": (), "LEAKY_RELU": (0.1,)}


@pytest.mark.parametrize("seed", range(48))
def test_convolutions(processor, seed):
    graph, rank = Graph(seed), 2 + (seed % 5 == 0)
    group, inputs, outputs = CHANNELS[seed % 8]
    activation, arguments = list(ACTIVATIONS.items())[seed // 8]
    window = random_window(graph.random, rank)
    node = (ir.Convolution if rank == 2 else ir.Convolution3D)(
        random_image(graph, rank, group * inputs),
        (graph.constant if seed % 3 else graph.input)(group * outputs, *window.kernels, inputs),
        graph.constant(group * outputs),
        window,
        group,
        ir.FusedActivation[activation],
        arguments,
    )
    graph.check(processor, node, tolerance=5e-5)


def test_a_block_of_the_depth_may_start_inside_a_tap(graph, processor):
    window = ir.Window.of((3, 3), (2, 2), (1, 1, 1, 1))
    image, filter = graph.input(1, 6, 6, 701), graph.constant(20, 3, 3, 701)
    graph.check(processor, ir.Convolution(image, filter, graph.constant(20), window, 1), tolerance=5e-5)


@pytest.mark.parametrize("seed", range(40))
def test_transposed_convolutions(processor, seed):
    graph, rank = Graph(seed), 1 + seed % 3
    group, inputs, outputs = CHANNELS[seed % 7]
    window = random_window(graph.random, rank, lowest_pad=-2)
    filter = graph.constant(group * outputs, *window.kernels, inputs)
    image = random_image(graph, rank, group * inputs)
    graph.check(processor, ir.ConvTranspose(image, filter, graph.constant(group * outputs), window, group))


def test_a_long_stride_adds_no_steps_to_a_transposed_convolution(graph, processor):
    window = ir.Window.of((2, 3), strides=(700, 700))
    image, filter = graph.input(1, 2, 2, 3), graph.constant(2, 2, 3, 3)
    spread = ir.ConvTranspose(image, filter, graph.constant(2), window, 1)
    assert len(build_plan(graph.function(spread), processor).steps) < 3 * window.taps
    graph.check(processor, spread)


@pytest.mark.parametrize("seed", range(18))
def test_pools(processor, seed):
    graph, rank = Graph(seed), 1 + seed % 3
    image, window = (
        random_image(graph, rank, [1, 5, 16, 64, 67, 130][seed % 6]),
        random_window(graph.random, rank),
    )
    graph.check(
        processor, ir.MaxPool(image, window), ir.AvgPool(image, window), ir.AvgPool(image, window, False)
    )


LARGE_WINDOWS = [
    ((300,), ir.Window.of((1100,), (3,), (1099, 500))),
    ((20, 45), ir.Window.of((33, 33), (), (16, 16, 16, 16))),
    ((9, 70), ir.Window.of((40, 30), (1, 4), (45, 0, 39, 3), (1, 2))),
    ((5, 12, 7), ir.Window.of((11, 10, 11), (2, 1, 1), (5, 0, 10, 5, 9, 10))),
]


@pytest.mark.parametrize(("sizes", "window"), LARGE_WINDOWS)
@pytest.mark.parametrize("channels", [1, 19])
def test_large_padded_windows(graph, processor, sizes, window, channels):
    image = graph.input(2, *sizes, channels)
    filter, bias = graph.constant(channels, *window.kernels, 1), graph.constant(channels)
    pools = ir.MaxPool(image, window), ir.AvgPool(image, window), ir.AvgPool(image, window, False)
    graph.check(processor, *pools)
    if len(sizes) == 2:
        graph.check(processor, ir.Convolution(image, filter, bias, window, channels))


@pytest.mark.parametrize("kind", ["max", "mean", "depthwise"])
def test_a_large_padded_window_needs_no_large_table(graph, processor, kind):
    image, window = graph.input(1, 64, 64, 2), ir.Window.of((61, 61), (), (30,) * 4)
    node = {
        "max": ir.MaxPool(image, window),
        "mean": ir.AvgPool(image, window),
        "depthwise": ir.Convolution(image, graph.constant(2, 61, 61, 1), graph.constant(2), window, 2),
    }[kind]
    tracemalloc.start()
    try:
        graph.run(graph.function(node), processor)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2**20  # a set of taps for each way to overlap the edges takes 60 MiB


def test_max_pool_keeps_nan(graph, processor):
    image = graph.given(np.reshape([1, np.nan, 2, 3, 4, 5], (1, 6, 1)), np.float32)
    graph.check(processor, ir.MaxPool(image, ir.Window.of((2,))))


def test_padding_costs_a_pool_no_memory(graph, processor):
    image = graph.input(1, 7, 7, 1280)
    pool = ir.AvgPool(image, ir.Window.of((1280, 1280), (1280, 1280), (0, 0, 1273, 1273)), count_pads=False)
    [result], [mean] = (
        graph.run(graph.function(pool), processor),
        graph.expected(ir.BatchedReduceMean(image, (1, 2))),
    )
    np.testing.assert_allclose(result.ravel(), mean.ravel(), atol=1e-6)
    np.testing.assert_allclose(graph.expected(pool)[0].ravel(), mean.ravel(), atol=1e-6)


@pytest.mark.parametrize(("k", "n"), [(1, 1), (7, 3), (64, 100), (100, 64), (513, 1030), (1100, 47)])
def test_one_row_reads_a_matrix_that_is_an_input_in_place(graph, processor, k, n):
    def turned(*batch):
        return ir.Transpose(graph.input(*batch, n, k), (0, 2, 1) if batch else (1, 0))

    roots = [
        ir.BatchMatMul(graph.input(3, 1, k), graph.input(3, k, n)),
        ir.BatchMatMul(ir.Broadcast(graph.input(3, 1, 1), (3, 1, k)), turned(3)),
        ir.BatchMatMul(graph.input(3, 1, k), ir.Broadcast(graph.input(1, k, n), (3, k, n))),
        ir.FullyConnected(graph.input(1, k), turned(), graph.input(n)),
    ]
    graph.check(processor, *roots)
    kernels = [step.kernel for step in build_plan(graph.function(*roots), processor).steps]
    assert kernels.count("row_product") == 4 and "pack" not in kernels


def in_bfloat16(values):
    return (values.view(np.uint32) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 300, 256), (1, 2300, 29), (5, 700, 96), (27, 2300, 221)])
def test_weights_from_bfloat16_take_half_the_memory_and_give_the_same_bits(
    graph, processor, m, k, n, is_turned
):
    values = in_bfloat16(graph.array((n, k) if is_turned else (k, n), np.float32))
    x, bias = graph.input(m, k), graph.constant(n)

    def product(weights):
        return ir.FullyConnected(x, ir.Transpose(weights, (1, 0)) if is_turned else weights, bias)

    given = graph.given(values)
    almost = values.copy()
    almost[-1, -1] = np.nextafter(almost[-1, -1], np.float32(9))
    roots = product(ir.Constant.of(values)), product(ir.Constant.of(almost)), product(given)
    graph.check(processor, *roots)
    function = graph.function(*roots)
    kernels = [step.kernel for step in build_plan(function, processor).steps]
    assert kernels[:2] == ["short_gemm", "gemm"]
    short, full, _ = graph.run(function, processor)
    assert short[:, :-1].tobytes() == full[:, :-1].tobytes()


@pytest.mark.parametrize("is_turned", [False, True])
def test_short_weights_are_rebuilt_from_their_panels(graph, processor, is_turned):
    values = in_bfloat16(graph.array((221, 300) if is_turned else (300, 221), np.float32))
    payload = ir.Payload(values, spill=lambda array: None)
    weights = ir.Constant(ir.Type.of(values), payload)
    product = ir.MatMul(graph.input(2, 300), ir.Transpose(weights, (1, 0)) if is_turned else weights)
    assert [step.kernel for step in build_plan(graph.function(product), processor).steps] == ["short_gemm"]
    assert not payload.is_stored
    assert payload.array.tobytes() == values.tobytes()
