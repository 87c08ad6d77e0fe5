import numpy as np
import pytest

from glowcfg.engine import ir

REDUCTIONS = [
    ir.BatchedReduceAdd,
    ir.BatchedReduceMean,
    ir.BatchedReduceProd,
    ir.BatchedReduceMax,
    ir.BatchedReduceMin,
]
LENGTHS = [1, 3, 15, 16, 17, 33, 384, 5000]


@pytest.mark.parametrize("axes", [(), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_reductions(graph, processor, axes, dtype):
    plain = graph.input(3, 5, 70, dtype=dtype)
    transposed = ir.Transpose(graph.input(3, 70, 5, dtype=dtype), (0, 2, 1))
    for kind in REDUCTIONS:
        graph.check(processor, kind(plain, axes), kind(transposed, axes))


@pytest.mark.parametrize("values", [np.int32([[2**31 - 1] * 3]), np.int64([[-(2**60), -2, -2]])])
def test_integer_means_of_large_values(graph, processor, values):
    graph.check(processor, ir.BatchedReduceMean(graph.given(values), (1,)))


@pytest.mark.parametrize("axis", [0, 1])
def test_nan_wins_every_reduction(graph, processor, axis):
    x = graph.array((40, 40), np.float32)
    x[3, 7] = x[39, 39] = x[0, 0] = np.nan
    x = graph.given(x)
    graph.check(processor, *(kind(x, (axis,)) for kind in REDUCTIONS))


@pytest.mark.parametrize("dims", [(1, 3_000_000), (1_000_000, 2)])
def test_long_sums_do_not_drift(graph, processor, dims):
    x = graph.given(np.full(dims, 0.1, np.float32))
    graph.check(processor, ir.BatchedReduceAdd(x, (int(np.argmax(dims)),)), tolerance=1e-4)


@pytest.mark.parametrize("dims", [(1, 128, 130), (3, 129, 129), (3, 2, 8194)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_few_long_lines_are_reduced_in_parts(graph, processor, dims, dtype):
    x = ir.Transpose(graph.input(*dims, dtype=dtype), (0, 2, 1))
    kinds = [kind for kind in REDUCTIONS if kind is not ir.BatchedReduceProd]  # which would vanish
    graph.check(processor, *(kind(x, (1, 2)) for kind in kinds), tolerance=1e-4)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("kind", [ir.SoftMax, ir.LogSoftMax, ir.CumSum])
def test_lines(graph, processor, kind, length):
    graph.check(processor, kind(graph.input(5, length), 1), kind(graph.input(2, length, 3), 1))


def test_integer_running_sums(graph, processor):
    graph.check(processor, ir.CumSum(graph.input(4, 9, dtype=np.int32), 0))


def test_softmax_of_extreme_values(graph, processor):
    rows = [[1e30, 0, -1e30], [-np.inf, 0, 1], [-np.inf] * 3, [np.nan, 0, 1], [np.inf, 0, 1], [-3.4e38, 2, 1]]
    for kind in (ir.SoftMax, ir.LogSoftMax):
        graph.check(processor, kind(graph.given(rows, np.float32), 1))


def test_log_softmax_keeps_the_digits_of_a_dominant_value(graph, processor):
    [result] = graph.run(graph.function(ir.LogSoftMax(graph.given([0, 20, 0], np.float32), 0)), processor)
    assert result[1] == pytest.approx(-2 * np.exp(-20), rel=1e-5, abs=0)


@pytest.mark.parametrize("length", LENGTHS)
def test_layer_normalization(graph, processor, length):
    x = graph.given(graph.array((7, 2, length), np.float32) + 3)
    scale, bias = graph.constant(2, length), graph.input(2, length)
    graph.check(processor, ir.LayerNormalization(x, scale, bias, 1e-5))
