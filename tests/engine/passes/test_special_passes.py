"""What the table of cases cannot say: dead code, errors, laziness, names, and sharing between functions."""

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import Target, optimize
from glowcfg.engine.passes.driver import PASSES, Context
from glowcfg.errors import InputError
from tests.engine.passes.graphs import (
    R,
    T,
    assert_same_outputs,
    batch_norm,
    const,
    conv,
    function_of,
    i8,
    q,
    run,
    shape_of,
    weights,
    with_splat,
    x,
    y,
)

FUSING = Target("test", fuses_activation=lambda convolution, activation: True)


def apply(name, function, flags=None):
    return PASSES[name].run(Context(function, GlowConfig(flags), Journal(), FUSING))


def optimized(*outputs, flags=None):
    function = function_of(*outputs)
    optimize(function, GlowConfig(flags), FUSING, Journal())
    return function


def test_dce_erases_dead_nodes_and_constants_but_no_input():
    function = function_of(ir.Relu(x(2)))
    assert not apply("DCE", function)
    function.add(ir.Exp(ir.Add(y(2), weights(2))))
    assert apply("DCE", function) == {"erase_unused": 3}
    assert sorted(node.kind for node in function) == ["Placeholder", "Placeholder", "Relu", "Save"]
    assert_same_outputs(function, function_of(ir.Relu(x(2))))


def test_the_empty_pass_changes_nothing():
    function = function_of(T(T(x(2, 3))))
    version = function.version
    assert not apply("EmptyPass", function)
    assert function.version == version


def test_a_scale_that_float16_loses_gives_zeros_only_in_float16():
    tiny, usual = ir.Quantize(x(9), i8(1e-6)), ir.Quantize(x(9, name="y"), i8(1e-4))
    function = function_of(tiny, usual)
    assert not apply("ReplaceZeroScaleFP16QuantNodes", function)
    assert apply("ReplaceZeroScaleFP16QuantNodes", function, {"fp16.convert_to_fp16": True})
    assert shape_of(function) == "Splat; Quantize(y)"
    assert_same_outputs(function_of(tiny, usual), function, error=128e-6)


def test_cse_shares_constants_across_a_module():
    module = ir.Module()
    for name in "fg":
        module.create_function(name).save(ir.Add(x(2), const([1, 2]).named(f"{name}.w")), "out")
    assert apply("CSE", module.functions["g"])
    assert [constant.name for constant in module.constants] == ["f.w"]


@pytest.mark.parametrize("index", [3, -4])
@pytest.mark.parametrize("data", [x(3, 2), weights(3, 2)], ids=["GatherToSlice", "ConstantFold"])
def test_trap_an_index_out_of_range_is_still_an_error(data, index):
    function = optimized(ir.Gather(data, const(index, np.int64)).named("pick"))
    with pytest.raises(InputError, match=f"'pick'.*index {index} is out of range"):
        run(function, {"x": np.ones((3, 2), np.float32)})


def test_trap_zero_over_an_integer_zero_is_still_an_error():
    counts = x(2, kind=ElemKind.INT32)
    with pytest.raises(InputError, match="divided by zero"):
        run(optimized(ir.Div(ir.Splat(counts.type, 0), counts)), {"x": np.int32([1, 0])})


def test_zero_padding_wins_a_max_pool_of_negatives():
    padded = ir.Pad(x(1, 1, 2, 2), (0, 0, 1, 1, 0, 0, 1, 1))
    function = optimized(T(ir.MaxPool(T(padded, 0, 2, 3, 1), ir.Window.of((2, 2), (2, 2))), 0, 3, 1, 2))
    assert run(function, {"x": np.float32([[[[-1, -2], [-3, -4]]]])})["out0"].ravel().tolist() == [0] * 4


def test_a_product_with_zero_keeps_nan_and_infinity():
    result = run(optimized(with_splat(ir.Mul, x(3), 0)), {"x": np.float32([np.nan, np.inf, 1])})["out0"]
    np.testing.assert_array_equal(result, [np.nan, np.nan, 0])


def nchw_block(image, filter):
    window = ir.Window.of((3, 3), pads=(1, 1, 1, 1))
    convolved = ir.Convolution(T(image, 0, 2, 3, 1), T(filter, 0, 2, 3, 1), const([0] * 32), window)
    ones = const([1] * 32)
    return ir.Relu(ir.BatchNormalization(T(convolved, 0, 3, 1, 2), const([2] * 32), ones, ones, ones, 1, 0))


def test_a_residual_network_keeps_one_transpose_at_each_end():
    first = nchw_block(x(1, 32, 4, 4), weights(32, 32, 3, 3))
    output = ir.Add(nchw_block(first, weights(32, 32, 3, 3)), first)
    function = optimized(output)
    assert function.count_kinds() == {"Transpose": 2, "Convolution": 2, "Add": 1, "Save": 1}
    assert_same_outputs(function_of(output), function)


def test_derived_weights_are_recipes_that_plans_for_other_shapes_share():
    filter = weights(32, 32, 3, 3)
    plans = [optimized(nchw_block(x(batch, 32, 4, 4), filter)) for batch in (1, 2)]
    first, second = (plan.of_kind(ir.Convolution)[0].filter.payload for plan in plans)
    assert not first.is_stored
    assert first.key == second.key


def test_a_broadcast_constant_is_never_stored_whole():
    wide = T(with_splat(ir.Mul, ir.Broadcast(weights(8), (10**6, 10**6, 8)), 2), 2, 0, 1)
    function = optimized(ir.Add(x(*wide.dims), ir.Exp(wide)))
    assert [constant.type.size for constant in function.of_kind(ir.Constant)] == [8]


def test_a_folded_node_remembers_the_models_nodes():
    function = ir.Module().create_function("f")
    value = x(1, 3, 3, 2)
    for name, step in {"conv1": conv, "bn1": batch_norm, "relu1": ir.Relu}.items():
        function.add(value := step(value), name)
    function.save(value, "out")
    optimize(function, GlowConfig(), FUSING, Journal())
    [fused] = function.of_kind(ir.Convolution)
    assert (fused.name, fused.origins) == ("conv1", ("conv1", "bn1", "relu1"))


def test_a_transposed_constant_has_the_transposed_layout():
    filter = ir.Constant(ir.Type(ElemKind.FLOAT, (1, 2, 3, 4)), weights(1, 2, 3, 4).payload, layout="NCHW")
    assert optimized(T(filter, 0, 2, 3, 1)).of_kind(ir.Constant)[0].layout == "NHWC"


def test_a_folded_conversion_keeps_the_boundarys_names():
    function = function_of(ir.ConvertTo(ir.Neg(ir.ConvertTo(x(2), ElemKind.FLOAT16)), ElemKind.FLOAT))
    for side in ("Inputs", "Outputs"):
        apply(f"FoldElemKindConversionInto{side}", function)
    found = [(each.name, str(each.type), str(each.host_type)) for each in function.module.placeholders]
    assert found == [("x", "float16[2]", "float32[2]"), ("out0", "float16[2]", "float32[2]")]


def test_keeping_scales_is_reported_only_when_a_pass_would_have_changed_one():
    key = "generic.enable_quant_param_changes"
    for output, acts in ((ir.Clip(ir.Dequantize(ir.Neg(q(4))), 0, 6), True), (ir.Neg(q(4)), False)):
        function = function_of(output)
        function.has_chosen_scales = True
        optimize(function, GlowConfig({key: False}), FUSING, journal := Journal())
        assert (key in journal.effects) == acts


@pytest.mark.parametrize("move", [T, lambda node: R(node, *node.dims[::-1])], ids=["Transpose", "Reshape"])
def test_sinking_down_a_chain_takes_a_rewrite_or_two_for_each_node(move):
    value = x(2, 3)
    for index in range(2000):
        value = ir.Tanh(value) if index % 4 else move(value)
    runs = optimize(function_of(value), GlowConfig(), FUSING, Journal())
    assert 500 < sum(sum(each.fired.values()) for each in runs) < 4000
