"""FuseDynamicQuantization and its kernels give the very bytes that the separate nodes give."""

import numpy as np
import pytest

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.cpu.dynamic_quantization import DynamicQuantize
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.onnx.operators.quantization import quantize_dynamically
from tests.engine.backends.harness import build_plan
from tests.engine.backends.test_fusion import kinds, specialized

PASS = "FuseDynamicQuantization"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def spelled_out(x):
    return quantize_dynamically(None, x)


@pytest.mark.parametrize("dims", [(1, 1), (3, 11), (2049,), (70, 2001)])
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1, 9), (1, -9), (0, 0), (1e-44, 0), (1e37, 0)])
def test_it_fires_and_changes_no_bit(graph, processor, dims, factor, shift):
    values = (graph.array(dims, np.float32) * factor + shift).astype(np.float32)
    x = graph.given(values)
    function = specialized(graph, processor, PASS, *spelled_out(x), tolerance=0)
    assert kinds(function) == {"DynamicQuantize": 1, "Save": 3}
    np.testing.assert_equal(reference.evaluate(DynamicQuantize(x), values), graph.expected(*spelled_out(x)))


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 2500, -1])
def test_one_value_that_is_not_finite_reaches_the_scale(graph, processor, special, place):
    values = graph.array(5003, np.float32)
    values[place] = special
    specialized(graph, processor, PASS, *spelled_out(graph.given(values)), tolerance=0)


def test_ties_go_to_the_even_step_in_a_transposed_tensor(graph, processor):
    x = graph.given(np.arange(-100, 155.25, 0.5).reshape(7, 73), np.float32)
    specialized(graph, processor, PASS, *spelled_out(ir.Transpose(x, (1, 0))), tolerance=0)


def near_miss(graph, change):
    """The pattern, with `change` applied to each of its nodes."""
    copies = {}
    roots = spelled_out(graph.input(5, 9))
    for node in ir.post_order(roots):
        copy = node.with_operands(*(copies[each] for each in node.operands)) if node.operands else node
        copies[node] = change(copy, graph) or copy
    return [copies[root] for root in roots]


def when(kind, make, dims=()):
    return lambda node, graph: make(node, graph) if isinstance(node, kind) and node.dims == dims else None


CHANGES = {
    "another's least": when(ir.BatchedReduceMin, lambda node, graph: node.with_operands(graph.input(5, 9))),
    "another's greatest": when(
        ir.BatchedReduceMax, lambda node, graph: node.with_operands(graph.input(5, 9))
    ),
    "a range without 0": when(ir.Min, lambda node, _: ir.Min(node.lhs, ir.Splat(node.type, 1))),
    "fewer steps": when(ir.Splat, lambda node, _: node.value == 255 and ir.Splat(node.type, 127)),
    "another flat scale": when(ir.Splat, lambda node, _: node.value == 1 and ir.Splat(node.type, 2)),
    "a narrower zero": when(ir.Clip, lambda node, _: ir.Clip(node.input, 0, 100)),
    "narrower steps": when(ir.Clip, lambda node, _: ir.Clip(node.input, 1, 255), (5, 9)),
    "wider integers": when(ir.ConvertTo, lambda node, _: ir.ConvertTo(node.input, ElemKind.INT32), (5, 9)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_near_misses_are_left_alone(graph, processor, change):
    function = specialized(graph, processor, PASS, *near_miss(graph, CHANGES[change]))
    assert "DynamicQuantize" not in kinds(function)


def test_a_fused_product_sums_no_rows_for_offsets_that_are_zero(graph, processor):
    steps, _, zero = spelled_out(graph.input(5, 16))
    weights, offsets = graph.constant(16, 20, dtype=np.int8), ir.Constant.of(np.zeros(20, np.int8))
    sums = ir.ConvertTo(ir.IntegerMatMul(steps, weights, zero, offsets), ElemKind.FLOAT)
    function = specialized(graph, processor, None, ir.Mul(sums, ir.Broadcast(graph.constant(20), sums.dims)))
    kernels = [step.kernel for step in build_plan(function, processor).steps if step.kernel != "map"]
    assert kernels == ["find_range", "quantize", "vnni_gemm" if processor.has_vnni else "integer_gemm"]
