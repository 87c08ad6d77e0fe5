"""Both forms of export. test_random_attributes.py adds what the importer makes of each operator."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import glowcfg
from glowcfg.engine import ir, reference
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import glow_format, load_model
from glowcfg.engine.onnx.export.standard import emit
from glowcfg.engine.passes import Target, optimize
from tests.engine.onnx.support import (
    assert_close,
    configuration,
    exported,
    floats,
    normal,
    oracle,
    parse,
    refusal,
    run,
)
from tests.engine.passes.graphs import conv, function_of, i8, q, random_inputs, weights, x, y
from tests.engine.passes.random_graphs import GraphMaker

SAMPLE = Path(__file__).with_name("custom_ops_1.onnxtxt")
IMAGE, MATRIX, VOLUME = x(2, 5, 6, 4), x(3, 4), x(1, 4, 4, 5, 2)
WHOLE = x(3, 4, kind=ElemKind.INT32)
ODD = ir.Or(y(3, 4, kind=ElemKind.INT32), ir.Splat(WHOLE.type, 1))
BYTES = x(3, 4, kind=ElemKind.INT8)
RANKED = ir.TopK(MATRIX, 2, largest=False)
ACTIVATIONS = {"RELU": (), "CLIP": (-1.0, 0.1), "TANH": (), "SIGMOID": (), "LEAKY_RELU": (0.1,)}

GRAPHS = {
    "activations": [ir.Swish(MATRIX), ir.Gelu(MATRIX, True), ir.Expm1(MATRIX), ir.Log1p(ir.Abs(MATRIX))],
    "remainders": [kind(WHOLE, ODD) for kind in (ir.FloorDiv, ir.Modulo, ir.Fmod, ir.Div, ir.CmpNEQ)],
    "real remainders": [kind(MATRIX, y(3, 4)) for kind in (ir.FloorDiv, ir.Modulo, ir.Fmod)],
    "bits": [ir.ShiftLeft(BYTES, ir.Splat(BYTES.type, 2)), ir.Not(BYTES), ir.BitCast(BYTES, ElemKind.UINT8)],
    "numbers that attributes cannot hold": [
        ir.Splat(ir.Type(ElemKind.FLOAT64, (2,)), 0.1),
        ir.Splat(ir.Type(ElemKind.UINT64, ()), 2**64 - 1),
        ir.Splat(ir.Type(ElemKind.BOOL, (2,)), True),
        ir.Clip(WHOLE, -np.inf, 3),
    ],
    "movement": [
        ir.ChannelShuffle(IMAGE, 2, 2),
        ir.SpaceToDepth(ir.Slice(IMAGE, (0, 1, 0, 0), (2, 4, 6, 4)), 2),
        ir.InsertTensor(IMAGE, weights(1, 2, 2, 4), (1, 1, 1, 0), count=2, axis=2),
        ir.Tile(IMAGE, 2, 1),
        ir.ResizeBilinear(IMAGE, (2, 7, 4, 4)),
    ],
    "fused activations": [
        conv(IMAGE, activation=ir.FusedActivation[name], activation_args=args)
        for name, args in ACTIVATIONS.items()
    ],
    "a volume": [conv(VOLUME, kind=ir.Convolution3D, pads=(0, 1, 0, 1, 1, 0))],
    "padding as wide as the kernel": [
        ir.AvgPool(IMAGE, ir.Window.of((2, 2), pads=(0, 0, 2, 0), dilations=(2, 1)), count_pads=False),
        ir.MaxPool(IMAGE, ir.Window.of((2, 2), pads=(0, 0, 2, 0), dilations=(2, 1))),
    ],
    "lines": [
        ir.CumProd(MATRIX, 1),
        ir.BatchedAdd(MATRIX, weights(4)),
        ir.Result(RANKED, 1),
        ir.Result(RANKED, 0),
    ],
    "whole matrices": [
        ir.Determinant(ir.Reshape(MATRIX, (3, 2, 2))),
        ir.FourierTransform(ir.Reshape(MATRIX, (6, 2)), 8),
    ],
    "regions": [
        ir.ROIAlign(
            IMAGE, ir.Constant.of([floats(0, 1, 4, 3)]), ir.Constant.of([1]), ir.PoolingMode.AVG, (2, 3)
        )
    ],
    "quantized values": [
        ir.Dequantize(ir.Relu(ir.Quantize(MATRIX, i8(0.037, 3)), quantization=i8(0.0213, -7))),
        conv(q(1, 3, 3, 2, offset=5), quantization=i8(0.371, 1)),
    ],
    "a table": [ir.LookupTable(BYTES, weights(256), ir.LUTOperator.CLIP, (0.5, 1.5))],
    "short floats": [ir.ConvertTo(ir.Exp(ir.ConvertTo(MATRIX, ElemKind.BFLOAT16)), ElemKind.FLOAT)],
}


def reloaded(function):
    model = load_model(exported(function, custom_ops=True))
    return model.import_function(
        {each.name: each.host_type or each.type for each in function.inputs}, {}
    ).function


def facts_of(function):
    def facts(node):
        attributes = node.attributes | ({"output": facts(node.output)} if isinstance(node, ir.Save) else {})
        if isinstance(node, ir.Constant):
            attributes["payload"] = node.array.tobytes()
        return (
            node.kind,
            node.name,
            () if isinstance(node, ir.Storage | ir.Save) else node.origins,
            repr(attributes),
        )

    return (
        function.name,
        ir.graph_hash(function),
        sorted(facts(each) for each in function if not isinstance(each, ir.Result)),
    )


def check_both_forms(function, tolerance=1e-5):
    assert facts_of(reloaded(function)) == facts_of(function)
    model = exported(function, custom_ops=False)
    onnx.checker.check_model(model, full_check=True)
    inputs = random_inputs(function)
    expected = reference.evaluate_graph(function.saves, {each: inputs[each.name] for each in function.inputs})
    assert_close(oracle(model, inputs), expected, tolerance)


@pytest.mark.parametrize("name", GRAPHS)
def test_both_forms(name):
    if name in ("bits", "real remainders") and onnx.defs.onnx_opset_version() < 28:
        pytest.skip("this onnx lacks opset 28")
    check_both_forms(function_of(*GRAPHS[name]))


def test_optimised_random_graphs():
    for seed in range(40):
        function = function_of(*GraphMaker(seed).outputs())
        optimize(function, configuration(), Target("test", fuses_activation=lambda *nodes: True), Journal())
        check_both_forms(function, tolerance=1e-4)


def test_each_kind_that_a_standard_model_can_become_has_a_standard_form():
    lacking = [
        name
        for name, kind in glow_format.portable_kinds().items()
        if emit.dispatch(kind) is emit.dispatch(ir.Node)
    ]
    assert all("Embedding" in name or "Rowwise" in name for name in lacking), lacking


@pytest.mark.parametrize("custom_ops", [False, True])
def test_saving_a_model_whose_outputs_are_inputs_weights_or_named_like_nodes(tmp_path, custom_ops):
    model = parse(
        "g (float[2] x) => (float[2] x, float[1] w, float[2] y) <float[1] w = {7}> { [x] y = Mul(x, w) }"
    )
    config = configuration("onnxifi.save_model=true", f"generic.use_custom_ops_for_export={custom_ops}")
    glowcfg.compile(model, config, out=tmp_path)
    with zipfile.ZipFile(tmp_path / "g.zip") as archive:
        producer = onnx.load_from_string(archive.read("model.onnx")).producer_name
    assert producer == ("GlowONNXModelWriter" if custom_ops else "ONNXModelWriter")
    outputs = glowcfg.compile(tmp_path / "g.zip").run({"x": floats(1, 2)})
    assert {name: each.tolist() for name, each in outputs.items()} == {"x": [1, 2], "w": [7], "y": [7, 14]}


def test_glows_signifiers_and_type_attributes():
    steps = replace(q(1, 3, 3, 2, offset=5), layout="NHWC", static=True).named("q")
    function = ir.Module().create_function("f")
    function.save(conv(steps, pads=(1, 0, 0, 0), activation=ir.FusedActivation.RELU).named("conv"), "y")
    graph = exported(function, custom_ops=True).graph
    scale = f"$qScale:{0.125:.30f}$qOffset:5"
    assert graph.input[0].doc_string == f"$offline:1$trainable:0$layout:NHWC$elemKind:i8{scale}"
    assert graph.output[0].doc_string == f"$offline:0$trainable:0$layout:*$elemKind:i8{scale}$saveName:save.y"
    assert graph.initializer[0].doc_string == f"$elemKind:i8$qScale:{1 / 64:.30f}$qOffset:0$layout:*"
    assert [(node.op_type, *node.output) for node in graph.node] == [
        ("Glow_Convolution", "conv"),
        ("Identity", "y"),
    ]
    written = {each.name: helper.get_attribute_value(each) for each in graph.node[0].attribute}
    expected = {
        "Kernels": [2, 2],
        "Pads": [1, 0, 0, 0],
        "Group": 1,
        "Layout": b"NHWC",
        "FusedActivation": b"RELU",
    }
    expected |= {"i0_elemKind": b"i8", "i0_shape": [1, 3, 3, 2], "o0_qScale": 0.125, "o0_qOffset": 5}
    assert written.items() >= expected.items()


def test_a_volumes_pads_are_in_glows_order():
    (node, _) = exported(
        function_of(conv(VOLUME, kind=ir.Convolution3D, pads=(1, 2, 3, 4, 5, 6))), custom_ops=True
    ).graph.node
    assert helper.get_node_attr_value(node, "Pads") == [1, 4, 2, 5, 3, 6]


def test_marks_and_conversions_left_to_the_host():
    marked = ir.Placeholder(
        ir.Type(ElemKind.FLOAT16, (2,)), trainable=True, zeroed=True, host_type=ir.Type(ElemKind.FLOAT, (2,))
    )
    function = function_of(ir.ConvertTo(marked.named("x$1"), ElemKind.FLOAT))
    assert facts_of(reloaded(function)) == facts_of(function)
    inputs = {"x$1": floats(1 + 2**-12, 3)}
    for custom_ops in (False, True):
        assert run(exported(function, custom_ops), inputs)[0].tolist() == [1, 3]


def test_a_file_of_version_1_still_loads():
    values, positions = run(SAMPLE, {"x": floats(1, -2, 3, 0).reshape(1, 2, 2, 1)})
    assert (values.tolist(), positions.tolist()) == ([[7, 3]], [[2, 0]])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('value: "1"', 'value: "2"', "version 2"),
        ("Glow_TopK", "Glow_Unary", "node 'best' (Glow_Unary): this operator is not supported"),
        ('name: "K"', 'name: "N"', "node 'best' (Glow_TopK): 'K' is missing"),
        ('s: "index64"', 's: "index32"', "declared as int32[1, 2], but its operands make it int64[1, 2]"),
        ('s: "RELU"', 's: "GELU"', "'GELU' is missing or unknown"),
    ],
)
def test_a_faulty_custom_file(tmp_path, old, new, cause):
    (tmp_path / "faulty.onnxtxt").write_text(SAMPLE.read_text().replace(old, new))
    assert cause in refusal(tmp_path / "faulty.onnxtxt")


def test_weights_beyond_one_file_are_refused():
    huge = ir.Constant.of(np.broadcast_to(normal(1), 2**29))
    with pytest.raises(glowcfg.Error, match="at most 2 GiB"):
        exported(function_of(huge), custom_ops=False)
