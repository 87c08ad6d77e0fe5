"""A lowering gives the node's own results, for each element type, and happens only on request."""

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import Target, optimize
from glowcfg.engine.passes.driver import PASSES
from glowcfg.engine.passes.names import LOWER
from tests.engine.passes.graphs import (
    assert_same_outputs,
    batch_norm,
    const,
    conv,
    function_of,
    i8,
    layer_norm,
    q,
    quantized_weights,
    run,
    shape_of,
    weights,
    with_splat,
    x,
    y,
)

a, counts = x(2, 3, 4), x(2, 3, 4, kind=ElemKind.INT32)
LOWERING_ONLY = GlowConfig({"pipeline.optimize": False})
BAGS = const([3, 0, 1], np.int64), const([2, 0, 1], np.int32)
ROWS = np.hstack([np.uint8([[1, 2], [3, 4], [5, 6], [7, 8]]), weights(4, 2).array.view(np.uint8)])
FUSED_TABLE = ir.Constant(ir.Type(ElemKind.UINT8_FUSED, ROWS.shape), ir.Payload(ROWS))
STEPS = const(np.arange(96).reshape(3, 2, 16) * 37 % 256, np.uint8)
OFFSETS = const([[8, 3], [0, 15], [7, 9]], np.uint8)
NODES = [
    *(kind(a) for kind in (ir.Relu, ir.Sigmoid, ir.Swish, ir.HardSwish, ir.Gelu)),
    ir.Gelu(a, approximate=True),
    ir.LeakyRelu(a, 3),
    ir.PRelu(a, y(2, 3, 4)),
    ir.Clip(a, -1, 2),
    ir.Clip(a, 2, -1),
    ir.Clip(counts, -np.inf, 2),
    ir.FloorDiv(a, y(2, 3, 4)),
    with_splat(ir.FloorDiv, counts, -4),
    ir.BatchedAdd(a, y(3, 4)),
    ir.BatchedReduceMean(a, (0, 2)),
    ir.BatchedReduceMean(counts, (1,)),
    ir.BatchedReduceMean(x(2, 0), (1,)),
    ir.LogSoftMax(a, 1),
    layer_norm(a, 2),
    batch_norm(a, 1),
    batch_norm(a, mean=y(4)),
    batch_norm(x(2, 3, kind=ElemKind.FLOAT64)),
    batch_norm(q(2, 3), quantization=i8(0.5)),
    *(ir.Pad(a, (1, -1, 9, 0, 2, -1), mode, 7) for mode in ir.PaddingMode),
    ir.Pad(a, (0, -1, 0, 0, 0, 0)),
    ir.Pad(x(0, 2), (1, 0, 0, 0), value=3),
    ir.Pad(q(2), (1, 1), value=3),
    ir.Tile(a, 3, 1),
    ir.Tile(a, 0, 1),
    ir.Broadcast(x(3, 1), (2, 3, 4)),
    ir.ChannelShuffle(x(2, 6, 2), 3, 1),
    ir.SpaceToDepth(x(2, 4, 6, 3), 2),
    ir.ResizeNearest(a, (2, 7, 3)),
    ir.ResizeNearest(counts, (2, 7, 3)),
    ir.ResizeBilinear(a, (2, 7, 3)),
    ir.ResizeBilinear(counts, (2, 6, 4)),
    ir.LookupTable(q(999, scale=0.3, offset=7), quantized_weights(256)),
    ir.LookupTable(x(9, kind=ElemKind.INT16), weights(65536)),
    ir.FullyConnected(x(2, 3), weights(3, 4), weights(4)),
    ir.FullyConnected(q(2, 3), quantized_weights(3, 4), quantized_weights(4), quantization=i8(0.5)),
    ir.SparseLengthsSum(x(4, 2), *BAGS, mean=True),
    ir.FusedRowwiseQuantizedSparseLengthsSum(FUSED_TABLE, *BAGS),
    ir.BlockDequantize(STEPS, x(3, 2), OFFSETS, 50, bits=4),
    ir.BlockDequantize(STEPS, x(3, 2), OFFSETS, 32, bits=8),
    ir.BlockQuantizedMatMul(x(2, 64), STEPS, weights(3, 2), OFFSETS, bits=4),
    ir.BlockQuantizedMatMul(x(2, 20), STEPS, weights(3, 2), OFFSETS, rounds_input=True, bits=8),
    ir.BatchMatMul(a, y(2, 4, 5)),
    ir.BatchMatMul(x(1, 3, 4), weights(1, 4, 5)),
    ir.BatchMatMul(x(0, 3, 4), y(0, 4, 5)),
    conv(x(2, 5, 4, 3, 4), 6, kind=ir.Convolution3D, strides=(2, 1, 1), pads=(1, 0, 1, 2, 1, 0), group=2),
    conv(x(1, 5, 3, 3, 2), kind=ir.Convolution3D, dilations=(2, 1, 2), activation=ir.FusedActivation.RELU),
]


def lowered(node, lowers):
    function = function_of(node)
    runs = optimize(function, LOWERING_ONLY, Target("test", lowers), Journal())
    return function, {rule for each in runs for rule in each.fired}


@pytest.mark.parametrize("node", NODES, ids=lambda node: f"{node.kind} {node.type}")
def test_a_lowering_keeps_the_results(node):
    for lowers in (lambda each: each.kind == node.kind, lambda each: True):
        function, _ = lowered(node, lowers)
        assert node.kind not in function.count_kinds()
        assert_same_outputs(function_of(node), function)
    assert shape_of(lowered(node, lambda each: False)[0]) == shape_of(function_of(node))


def test_each_lowering_has_a_case():
    fired = {rule for node in NODES for rule in lowered(node, lambda each: True)[1]}
    assert fired == {rule.__name__ for _, rule in PASSES[LOWER].rules}


def test_the_steps_of_a_float16_node_do_not_overflow():
    half = x(1, 2, kind=ElemKind.FLOAT16)
    line = half.type.with_dims(2)
    function, _ = lowered(
        ir.LayerNormalization(half, ir.Splat(line, 1), ir.Splat(line, 0), 0), lambda n: True
    )
    assert run(function, {"x": np.float16([[-1000, 1000]])})["out0"].tolist() == [[-1, 1]]


@pytest.mark.parametrize("is_lowered", [False, True])
@pytest.mark.parametrize(
    ("values", "mean"),
    [
        (np.int32([-(2**31), -3, -1]), -715827884),
        (np.int32([2**31 - 1] * 3), 2**31 - 1),
        (np.uint32([2**32 - 1] * 3), 2**32 - 1),
        (np.int64([-(2**60), -2, -2]), -((2**60 + 4) // 3)),
    ],
)
def test_an_integer_mean_is_exact_where_its_sum_is_large(values, mean, is_lowered):
    node = ir.BatchedReduceMean(x(3, kind=ElemKind.of(values.dtype)), (0,))
    function, _ = lowered(node, lambda node: is_lowered)
    assert run(function, {"x": values})["out0"].item() == mean


def test_log_softmax_keeps_what_small_elements_add():
    function, _ = lowered(ir.LogSoftMax(x(3), 0), lambda node: True)
    assert run(function, {"x": np.float32([0, -18, -18])})["out0"][0] == pytest.approx(-3.046e-8, rel=1e-3)


def test_batch_normalization_keeps_its_digits_far_from_zero():
    far = x(1, 1)
    node = ir.BatchNormalization(far, const([1]), const([0]), const([1e6]), const([9]), 1, 0)
    function, _ = lowered(node, lambda node: True)
    assert run(function, {"x": np.float32([[1e6 + 1]])})["out0"] == pytest.approx(1 / 3)


def test_a_kind_that_a_late_pass_makes_is_lowered_too():
    function = function_of(ir.Add(x(2, 3), ir.Tile(y(1, 3), 2, 0)))
    runs = optimize(function, GlowConfig(), Target("test", lambda n: isinstance(n, ir.BatchedAdd)), Journal())
    assert [each.name for each in runs if each.fired] == ["FoldTileAddIntoBatchedAdd", LOWER]
    assert shape_of(function) == "Add(x, Broadcast(Reshape(y)))"
