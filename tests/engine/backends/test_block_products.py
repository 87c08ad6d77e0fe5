"""The kernels for weights in blocks, against the NumPy reference, on each instruction set."""

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.steps.blocks import FusedBlockProduct
from tests.engine.backends.harness import Graph, assert_close, build_plan
from tests.engine.backends.test_fusion import specialized

each_width = pytest.mark.parametrize("bits", [4, 8])
each_arithmetic = pytest.mark.parametrize("rounds", [False, True], ids=["exact", "rounded"])


def blocks(graph, count, width, bits, size=32, offsets="one", make=ir.Constant.of, dtype=np.float32):
    dims = (count, -(-width // size))
    steps = graph.random.integers(0, 256, (*dims, size * bits // 8), np.uint8)
    middle = {
        "one": ir.Splat(ir.Type(ir.ElemKind.UINT8, dims), 2 ** (bits - 1)),
        "bytes": make(graph.random.integers(0, 2**bits, dims, np.uint8)),
        "floats": make(graph.random.uniform(0, 2**bits, dims).astype(dtype)),
    }
    return make(steps), make(graph.array(dims, dtype)), middle[offsets]


def product(graph, x, columns, bits, rounds, **form):
    return ir.BlockQuantizedMatMul(x, *blocks(graph, columns, x.dims[1], bits, **form), rounds, bits=bits)


@each_width
@each_arithmetic
def test_random_shapes(processor, bits, rounds):
    for seed in range(40):
        graph = Graph(seed)
        pick = graph.random.choice
        x = graph.input(int(pick([1, 1, 2, 3, 4, 5, 7, 14, 61])), int(pick([1, 16, 31, 32, 96, 200, 530])))
        form = {
            "size": int(pick([16, 32, 32, 48, 64, 256])),
            "offsets": pick(["one", "bytes", "floats"]),
            "make": graph.given if seed % 4 == 0 else ir.Constant.of,
        }
        graph.check(
            processor, product(graph, x, int(pick([1, 7, 8, 16, 45, 64, 130, 300])), bits, rounds, **form)
        )


@each_width
@each_arithmetic
def test_rows_that_are_split_among_units(processor, graph, bits, rounds):
    graph.check(processor, product(graph, graph.input(700, 300), 20, bits, rounds))


@each_width
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_sums_do_not_saturate(processor, graph, bits, sign):
    steps = ir.Constant.of(np.full((70, 2, 16 * bits), 255, np.uint8))
    scales, offsets = (
        ir.Constant.of(np.ones((70, 2), np.float32)),
        ir.Constant.of(np.zeros((70, 2), np.uint8)),
    )
    x = graph.given(np.full((5, 256), 127 * sign), np.float32)
    (y,) = graph.run(
        graph.function(ir.BlockQuantizedMatMul(x, steps, scales, offsets, True, bits=bits)), processor
    )
    assert (y == sign * 256 * 127 * (2**bits - 1)).all()


@each_width
@each_arithmetic
def test_each_row_keeps_its_own_scale(processor, graph, bits, rounds):
    sizes = np.float32([1, 0, 1e-30, 1e30, 1e-5, 1e5])[:, None]
    y = product(graph, graph.given(graph.array((6, 64), np.float32) * sizes), 70, bits, rounds)
    (found,), (expected,) = graph.run(graph.function(y), processor), graph.expected(y)
    assert_close(list(found), list(expected))


@each_arithmetic
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_spoils_its_row_alone(processor, graph, rounds, value):
    x = graph.array((32, 64), np.float32)
    x[np.arange(0, 32, 2), np.arange(32, 64, 2) + np.arange(16) % 2] = value
    (y,) = graph.run(graph.function(product(graph, graph.given(x), 20, 4, rounds)), processor)
    assert not np.isfinite(y[::2]).any() and np.isfinite(y[1::2]).all()


@each_arithmetic
def test_operands_that_lie_scattered(processor, graph, rounds):
    steps, scales, offsets = blocks(graph, 20, 64, 4, offsets="bytes", make=graph.given)
    steps = ir.Slice(graph.given(graph.random.integers(0, 256, (20, 2, 19), np.uint8)), (0, 0, 3), steps.dims)
    scales, offsets = ir.Transpose(graph.input(2, 20), (1, 0)), ir.Broadcast(graph.input(20, 1), (20, 2))
    x = ir.Transpose(graph.input(64, 5), (1, 0))
    graph.check(processor, ir.BlockQuantizedMatMul(x, steps, scales, offsets, rounds, bits=4))


@each_arithmetic
def test_float16(processor, graph, rounds):
    x = graph.input(3, 64, dtype=np.float16)
    graph.check(processor, product(graph, x, 20, 4, rounds, dtype=np.float16), tolerance=1e-3)


@each_arithmetic
@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("parts", ["bias", "residual", "relu", "bias residual tanh"])
def test_the_epilogue(processor, graph, rounds, rows, parts):
    y = product(graph, graph.input(rows, 600), 77, 4, rounds)
    y = ir.Add(y, ir.Broadcast(graph.constant(77), y.dims)) if "bias" in parts else y
    y = ir.Add(graph.input(*y.dims), y) if "residual" in parts else y
    y = ir.Relu(y) if "relu" in parts else ir.Tanh(y) if "tanh" in parts else y
    function = specialized(graph, processor, "FuseEpilogue", y, tolerance=1e-2 if "tanh" in parts else 2e-5)
    assert len(function.of_kind(FusedBlockProduct)) == 1 and not function.of_kind(ir.Elementwise)


def test_a_product_with_two_readers_takes_no_epilogue(processor, graph):
    y = product(graph, graph.input(2, 64), 20, 4, True)
    assert not specialized(graph, processor, "FuseEpilogue", ir.Relu(y), y).of_kind(FusedBlockProduct)


def test_products_of_one_input_round_it_once(processor, graph):
    x = graph.input(3, 64)
    plan = build_plan(graph.function(*(product(graph, x, 20, 4, True) for _ in range(3))), processor)
    assert [step.kernel for step in plan.steps].count("round_blocks") == 1


@each_width
@pytest.mark.parametrize("offsets", ["one", "bytes", "floats"])
@pytest.mark.parametrize(("count", "width"), [(1, 32), (5, 70)])
def test_dequantizing(processor, graph, bits, offsets, count, width):
    weights = blocks(graph, count, width, bits, offsets=offsets, make=graph.given)
    graph.check(processor, ir.BlockDequantize(*weights, width, bits=bits), tolerance=0)
