import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.errors import InputError


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.float64])
def test_gather(graph, processor, axis, dtype):
    data = graph.input(9, 10, 33, dtype=dtype)
    indices = graph.random.integers(-9, 9, (4, 50))
    picks = [graph.given(indices), graph.given(indices, np.int32), ir.Constant.of(-2), ir.Constant.of([[3]])]
    graph.check(processor, *(ir.Gather(data, each, axis) for each in picks))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_gather_and_scatter_by_coordinates(graph, processor, depth):
    indices = graph.given(graph.random.integers(-3, 3, (7, depth)))
    for dtype in (np.float32, np.int64):
        data, slices = graph.input(3, 4, 21, dtype=dtype), graph.input(7, *(3, 4, 21)[depth:], dtype=dtype)
        scatters = (ir.ScatterData(data, indices, slices, mode) for mode in ir.ScatterMode)
        graph.check(processor, ir.GatherND(data, indices), *scatters)


@pytest.mark.parametrize("index", [5, -6, 2**62, -(2**63)])
@pytest.mark.parametrize("kind", ["gather", "constant", "coordinates", "scatter"])
def test_an_index_out_of_range_names_the_node(graph, processor, kind, index):
    data, indices = graph.input(5, 40), graph.given([[0]] * 20 + [[index]])
    node = {
        "gather": ir.Gather(data, indices),
        "constant": ir.Gather(data, ir.Constant.of(index)),
        "coordinates": ir.GatherND(data, indices),
        "scatter": ir.ScatterData(data, indices, graph.input(21, 40)),
    }[kind].named("lookup")
    with pytest.raises(InputError, match=rf"'lookup'.*index {index} is out of range.*-5 to 4"):
        graph.run(graph.function(node), processor)


@pytest.mark.parametrize("k", [1, 3, 40])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_top_k_with_ties(graph, processor, k, largest, dtype):
    values = graph.random.integers(-5, 5, (6, 40)).astype(dtype)
    if dtype is np.float32:
        values[0, 7] = values[0, 30] = np.nan
    top = ir.TopK(graph.given(values), k, largest)
    graph.check(processor, ir.Result(top, 0), ir.Result(top, 1))


@pytest.mark.parametrize("axis", [0, 1])
def test_arg_extremes_take_the_first_and_nan(graph, processor, axis):
    values = graph.random.integers(0, 4, (9, 20)).astype(np.float32)
    values[2, 5] = values[2, 9] = np.nan
    x = graph.given(values)
    graph.check(processor, ir.ArgMax(x, axis), ir.ArgMin(x, axis))
