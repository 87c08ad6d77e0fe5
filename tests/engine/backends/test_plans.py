"""Views, the arena, outputs and shared weights."""

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu import arena
from glowcfg.engine.backends.cpu.builder import Builder
from glowcfg.engine.backends.cpu.views import Buffer, View, in_common_axes
from glowcfg.engine.backends.processor import Processor
from tests.engine.backends.harness import Graph, build_plan


def rearranged(graph, x):
    """A random node that only moves the elements of `x`."""
    random, dims, rank = graph.random, x.dims, x.type.rank
    axis = int(random.integers(rank))
    starts = tuple(int(random.integers(size)) for size in dims)
    rest = tuple(size - start for size, start in zip(dims, starts, strict=True))
    divisor = int(random.choice([each for each in range(1, 13) if x.type.size % each == 0]))
    pads = [int(random.integers(-(size > 2), 3)) for size in dims * 2]
    choices = [
        ir.Transpose(x, tuple(random.permutation(rank).tolist())),
        ir.Reshape(x, (divisor, x.type.size // divisor)),
        ir.Reshape(x, (x.type.size // divisor, 1, divisor)),
        ir.Broadcast(x, (2, *(3 if size == 1 else size for size in dims))),
        ir.Tile(x, 2, axis),
        ir.Slice(x, starts, rest),
        ir.StridedSlice(x, starts, (-2,) * rank, tuple(start // 2 + 1 for start in starts)),
        ir.Concat((x, graph.input(*ir.with_axis(dims, axis, 2), dtype=x.type.dtype), x), axis),
        ir.Pad(x, tuple(pads), value=1),
        ir.InsertTensor(x, graph.input(*rest, dtype=x.type.dtype), starts),
    ]
    return choices[random.integers(len(choices))]


@pytest.mark.parametrize("seed", range(100))
def test_random_rearrangements(processor, seed):
    graph = Graph(seed)
    make = graph.constant if seed % 4 == 0 else graph.input
    nodes = [make(4, 6, 10, dtype=[np.float32, np.int8, np.int16, np.float64, bool][seed % 5])]
    for _ in range(6):
        nodes.append(rearranged(graph, nodes[-1]))
    graph.check(processor, nodes[3], nodes[-1], tolerance=0)


def test_views_get_the_fewest_axes_that_suit_them_all():
    def common(*views):
        return [view.dims for view in in_common_axes(views)]

    dense = View.fresh(np.dtype("float32"), (5, 12))
    shuffled, otherwise = (dense.with_axes([(5, 12)], [(12 // n, 1), (n, 12 // n)]) for n in (3, 4))
    assert common(dense, dense) == [(60,)] * 2
    assert common(dense, shuffled) == [(5, 4, 3)] * 2
    assert common(shuffled, otherwise) == [(5, 12)] * 2


def test_outputs_are_arrays_of_their_own(graph, processor):
    x = graph.input(4, 4)
    y = ir.Exp(x)
    roots = [x, y, y, ir.Reshape(y, (16,)), graph.constant(3), ir.Splat(x.type, 2), ir.Neg(y)]
    graph.check(processor, *roots)
    outputs = graph.run(graph.function(*roots), processor)
    assert all(each.flags.owndata and each.flags.writeable for each in outputs)


def test_scalars_empty_tensors_and_high_ranks(graph, processor):
    empty, deep = graph.input(0, 3), graph.input(*(2,) * 9)
    graph.check(
        processor,
        ir.Exp(graph.input()),
        ir.Exp(empty),
        ir.Concat((empty, graph.input(2, 3)), 0),
        ir.Pad(empty, (1, 0, 1, 1), value=7),
        ir.Add(ir.Transpose(deep, tuple(range(8, -1, -1))), deep),
    )


@pytest.mark.parametrize("seed", range(20))
def test_live_buffers_never_overlap(seed):
    random = np.random.default_rng(seed)
    buffers = [Buffer(int(size)) for size in random.integers(0, 1000, 60)]
    steps = [[buffer, *random.choice(buffers[: index + 1][-9:], 2)] for index, buffer in enumerate(buffers)]
    for result, operand, _ in steps[3::3]:
        result.nbytes, result.may_overwrite = operand.nbytes, operand if operand is not result else None
    size = arena.place(steps)
    for now, (result, operand, _) in enumerate(steps):
        live = set().union(*steps[: now + 1]) & set().union(*steps[now:])
        if result.may_overwrite and operand not in set().union(*steps[now + 1 :]):
            assert result.offset == operand.offset
            live.remove(operand)
        spans = sorted((each.offset, each.offset + each.nbytes) for each in live)
        assert all(end <= start for (_, end), (start, _) in zip(spans, [*spans[1:], (size, 0)], strict=True))
    assert size < sum(each.nbytes for each in buffers) / 2


def test_a_chain_reuses_two_buffers(graph):
    node = graph.input(1000)
    for _ in range(50):
        node = ir.Tanh(node)
    assert build_plan(graph.function(node), Processor()).arena_bytes == 2 * 4032


def test_plans_for_two_shapes_pack_a_weight_once():
    reads = []
    source = ir.Payload(np.ones((100, 100), np.float32))
    payload = ir.Payload.derive("counted", lambda array: reads.append(1) or array, [source], 40_000)
    weights = ir.Constant(ir.Type(ir.ElemKind.FLOAT, (100, 100)), payload)
    processor, plans = Processor(), []
    for rows in (1, 50):
        graph = Graph()
        plans.append(build_plan(graph.function(ir.MatMul(graph.input(rows, 100), weights)), processor))
    assert len(reads) == 1


def test_a_step_that_leaves_its_buffer_never_reaches_c(graph):
    plan, view = Builder(Processor(), graph.input(4)), View.fresh(np.dtype(np.float32), (4,))
    plan.copy(view.with_axes([(4, 2)]), view)
    with pytest.raises(ir.GraphError, match="outside a buffer"):
        plan.finish({}, {})


def test_threads_do_not_change_a_bit(graph):
    product = ir.MatMul(graph.input(130, 700), graph.constant(700, 130))
    function = graph.function(ir.SoftMax(product, 1), ir.BatchedReduceAdd(product, (0,)))
    results = [graph.run(function, Processor(threads=threads)) for threads in (1, 2, 7)]
    assert len({b"".join(each.tobytes() for each in outputs) for outputs in results}) == 1


@pytest.mark.parametrize("dims", [(8, 1, 8), (17, 3, 33), (100, 2, 47)])
def test_transposing_copies(graph, processor, dims):
    transposed = ir.Transpose(graph.input(*dims, dtype=np.int32), (2, 1, 0))
    assert [step.kernel for step in build_plan(graph.function(transposed), processor).steps] == ["transpose"]
    graph.check(processor, transposed)
