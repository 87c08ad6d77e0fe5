import itertools

import ml_dtypes
import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.errors import InputError

SPECIAL = [0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 1e-3, 3, -3, 20, -20, 88, -88, 200, -200, 1e9]
SPECIAL += [np.inf, -np.inf, np.nan]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64]

UNARY = [
    *(ir.Neg, ir.Abs, ir.Sign, ir.Floor, ir.Ceil, ir.Round, ir.Sqrt, ir.Reciprocal, ir.Exp, ir.Log, ir.Sin),
    *(ir.Cos, ir.Atan, ir.Erf, ir.Tanh, ir.Sigmoid, ir.Relu, ir.Swish, ir.HardSwish, ir.SoftPlus, ir.Gelu),
    lambda x: ir.Gelu(x, approximate=True),
    lambda x: ir.LeakyRelu(x, 0.1),
    lambda x: ir.Clip(x, -1, 2),
    lambda x: ir.Clip(x, 2, -1),
]
COMPARISONS = [ir.CmpEQ, ir.CmpNEQ, ir.CmpLT, ir.CmpLTE]
ARITHMETIC = [ir.Add, ir.Sub, ir.Mul, ir.Div, ir.FloorDiv, ir.Fmod, ir.Modulo, ir.Pow, ir.Max, ir.Min]


def check_each_element(graph, processor, node):
    [result], [expected] = graph.run(graph.function(node), processor), graph.expected(node)
    # These two have a tail that is x times a difference of nearly equal numbers, so its error is absolute.
    tail_error = 1.2e-6 if isinstance(node, ir.Gelu | ir.HardSwish) else 1e-36
    np.testing.assert_allclose(result, expected, rtol=2e-6, atol=tail_error)


@pytest.mark.parametrize("make", UNARY)
def test_unary_floats(graph, processor, make):
    x = graph.given([*SPECIAL, *np.linspace(-9, 9, 1201)], np.float32)
    check_each_element(graph, processor, make(x))


@pytest.mark.parametrize("kind", [*ARITHMETIC, *COMPARISONS, ir.PRelu])
def test_binary_floats(graph, processor, kind):
    lhs, rhs = zip(*itertools.product(SPECIAL, SPECIAL), strict=True)
    check_each_element(graph, processor, kind(graph.given(lhs, np.float32), graph.given(rhs, np.float32)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_like_numpy(graph, processor, dtype):
    limits = np.iinfo(dtype)
    values = [each for each in (limits.min, -7, -1, 1, 2, 7, limits.max) if limits.min <= each != 0]
    lhs, rhs = (graph.given(side, dtype) for side in zip(*itertools.product(values, values), strict=True))
    binary = [kind(lhs, rhs) for kind in (*ARITHMETIC, *COMPARISONS, ir.And, ir.Or, ir.Xor)]
    for node in [*binary, *(kind(lhs) for kind in (ir.Not, ir.Neg, ir.Abs, ir.Sign))]:
        graph.check(processor, node)


def test_booleans(graph, processor):
    lhs, rhs = graph.given([0, 0, 1, 1], bool), graph.given([0, 1, 0, 1], bool)
    graph.check(processor, *(kind(lhs, rhs) for kind in (ir.And, ir.Or, ir.Xor, ir.CmpEQ)), ir.Not(lhs))


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64, bool])
def test_select(graph, processor, dtype):
    condition = graph.given(graph.random.random(777) < 0.5)
    graph.check(processor, ir.Select(condition, graph.input(777, dtype=dtype), graph.input(777, dtype=dtype)))


@pytest.mark.parametrize("source", [np.float32, bool, *INTEGERS])
def test_conversions(graph, processor, source):
    x = graph.given(
        np.array([0, 1, -1, 2.7, -2.7, 300, 70000.5, -70000])
        .astype(np.float32 if source is np.float32 else np.int64)
        .astype(source)
    )
    for target in (np.float32, bool, *INTEGERS):
        graph.check(processor, ir.ConvertTo(x, ir.ElemKind.of(target)))


@pytest.mark.parametrize("size", [1, 3, 4, 7, 8, 15, 16, 17, 511, 512, 513, 40_001])
def test_sizes_around_vectors_chunks_and_tasks(graph, processor, size):
    graph.check(processor, ir.Add(graph.input(size), ir.Broadcast(graph.input(1), (size,))))


@pytest.mark.parametrize("width", [127, 128, 200, 513, 1100])
def test_long_rows_meet_a_row_and_a_scalar(graph, processor, width):
    x = ir.Slice(graph.input(70, width + 3), (0, 2), (70, width))
    row, scalar = (ir.Broadcast(graph.input(*dims), x.dims) for dims in [(width,), ()])
    graph.check(processor, ir.Add(x, row), ir.Mul(scalar, x), ir.Sub(graph.input(*x.dims), row))


def test_operands_in_different_layouts(graph, processor):
    transposed = ir.Transpose(graph.input(37, 5, 130), (1, 2, 0))
    column = ir.Broadcast(graph.constant(130, 1), (5, 130, 37))
    graph.check(processor, ir.Mul(ir.Add(transposed, column), graph.input(5, 130, 37)))


@pytest.mark.parametrize("kind", [ir.Div, ir.FloorDiv, ir.Fmod, ir.Modulo])
def test_integer_division_by_zero_is_an_error(graph, processor, kind):
    node = kind(graph.given([4, 5]), graph.given([2, 0])).named("ratio")
    with pytest.raises(InputError, match=r"'ratio'.*divided by zero"):
        graph.check(processor, node)


@pytest.mark.parametrize("dtype", [np.float64, np.uint64])
def test_rare_types_run_as_numpy_steps_between_kernels(graph, processor, dtype):
    x = ir.Transpose(graph.input(3, 4, dtype=dtype), (1, 0))
    graph.check(processor, ir.Exp(ir.ConvertTo(ir.Add(x, x), ir.ElemKind.FLOAT)), in_c=False)


def test_bfloat16_arrays_cross_into_c(graph, processor):
    graph.check(processor, ir.Transpose(graph.input(3, 4, dtype=ml_dtypes.bfloat16), (1, 0)))
