"""Models that ONNX Runtime's quantizer made, and single integer operators, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization as ort

from glowcfg.engine import ir
from tests.engine.onnx.support import assemble, imported, normal, one_node, oracle, refusal, run
from tests.engine.precision.support import (
    SETUPS,
    everywhere,
    images,
    model_of,
    outcome,
    residual_network,
    saved,
)

U8, I8 = np.uint8, np.int8
PRODUCTS = (ir.Convolving, ir.FullyConnected, ir.MatMul, ir.BatchMatMul, ir.RowwiseQuantizedFullyConnected)


class Reader(ort.CalibrationDataReader):
    def __init__(self, batches):
        self.batches = iter(batches)

    def get_next(self):
        return next(self.batches, None)


def quantized_by_ort(model, batches, folder, **options):
    onnx.save(model, folder / "float.onnx")
    ort.quantize_static(folder / "float.onnx", folder / "int8.onnx", Reader(batches), **options)
    return onnx.load(folder / "int8.onnx")


def integers(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def assert_within(model, inputs, steps):
    (expected,) = oracle(model, inputs)
    assert len(np.unique(expected)) > 4
    for setup in SETUPS.values():
        y, report = outcome(model, inputs, *setup)
        assert (y.dtype, y.shape, report["numpy_steps"]) == (expected.dtype, expected.shape, [])
        assert np.abs(y.astype(np.float64) - expected).max() <= steps


def mixed_network():
    return model_of(
        """net (float[2,3,8,8] x) => (float[2,6,4] y) {
            a = Conv <group = 3> (x, w)  b = LeakyRelu (a)  c = Sigmoid (a)  d = Mul (b, c)
            e = Concat <axis = 2> (d, b)  f = AveragePool <kernel_shape = [3,3], strides = [3,3]> (e)
            g = Reshape (f, shape)  h = MatMul (g, m)  t = Transpose <perm = [0,2,1]> (h)
            s = MatMul (h, t)  p = Softmax <axis = -1> (s)  y = MatMul (p, h) }""",
        w=normal(6, 1, 3, 3) / 3,
        shape=np.array([2, 6, 8]),
        m=normal(8, 4),
    )


@pytest.mark.parametrize("build", [residual_network, mixed_network])
@pytest.mark.parametrize("form", [ort.QuantFormat.QDQ, ort.QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("per_channel", "activations"), [(False, ort.QuantType.QInt8), (True, ort.QuantType.QUInt8)]
)
def test_statically_quantized(tmp_path, build, form, per_channel, activations):
    options = {"quant_format": form, "per_channel": per_channel, "activation_type": activations}
    # Seven bits, since ONNX Runtime's own sums saturate on a processor without VNNI.
    model = quantized_by_ort(build(), images(), tmp_path, reduce_range=True, **options)
    (inputs,) = images(1)
    assert_within(model, inputs, steps=3 * np.ptp(oracle(model, inputs)[0]) / 200)
    function = imported(model, inputs).function
    computed = function.of_kind(*PRODUCTS, ir.Pool if form is ort.QuantFormat.QDQ else ir.AvgPool)
    assert len({node.origins for node in computed}) == len(computed) > 0  # one each, however often it is read
    assert [node.label for node in computed if not node.type.kind.is_quantized] == []
    assert build is mixed_network or any(node.type.kind.is_quantized for node in function.of_kind(ir.Add))


@everywhere
@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantized(tmp_path, setup, per_channel):
    onnx.save(residual_network(), tmp_path / "float.onnx")
    options = {"per_channel": per_channel, "weight_type": ort.QuantType.QUInt8}
    ort.quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx", **options)
    model, (inputs,) = onnx.load(tmp_path / "int8.onnx"), images(1)
    y, report = outcome(model, inputs, *setup)
    assert report["nodes"]["IntegerMatMul"] == 3
    assert report["numpy_steps"] == []
    np.testing.assert_allclose(y, oracle(model, inputs)[0], atol=0.02)


@everywhere
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm(tmp_path, setup, per_channel):
    original = model_of(
        """net (float[3,2,5] x) => (float[3,2,2,4] y) {
            y = LSTM <hidden_size = 4, direction = "bidirectional"> (x, w, r, b) }""",
        w=normal(2, 16, 5),
        r=normal(2, 16, 4),
        b=normal(2, 32),
    )
    onnx.save(original, tmp_path / "float.onnx")
    options = {"per_channel": per_channel, "reduce_range": True}
    ort.quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx", **options)
    model, inputs = onnx.load(tmp_path / "int8.onnx"), {"x": normal(3, 2, 5)}
    y, report = outcome(model, inputs, *setup)
    assert "IntegerMatMul" in report["nodes"]
    assert report["numpy_steps"] == []
    np.testing.assert_allclose(y, oracle(model, inputs)[0], atol=1e-5)


@pytest.mark.parametrize("kind", [U8, I8])
@pytest.mark.parametrize(
    ("image", "filter", "attributes"),
    [
        ((2, 4, 7, 6), (6, 4, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 4, 9, 9), (8, 1, 3, 2), {"group": 4, "dilations": [2, 1], "pads": [1, 1, 1, 1]}),
        ((2, 6, 11), (4, 3, 3), {"group": 2, "auto_pad": "SAME_UPPER"}),
    ],
)
@pytest.mark.parametrize("per_channel", [False, True])
def test_convolutions(kind, image, filter, attributes, per_channel):
    x, w, zero = integers(kind, *image), integers(kind, *filter), integers(kind, seed=1)
    scales = np.float32(0.01) + np.abs(normal(*filter[:per_channel])) / np.float32(100)
    bias, w_zero = integers(np.int16, filter[0]).astype(np.int32), np.full(scales.shape, 7, kind)
    operands = x, np.float32(0.02), zero, w, scales, w_zero, np.float32(0.5), integers(kind, seed=5), bias
    assert_within(*one_node("QLinearConv", *operands, **attributes), steps=1)
    assert_within(*one_node("ConvInteger", x, w, zero, kind(7), **attributes), steps=0)


def test_conv_integer_with_a_zero_point_for_each_grouped_filter():
    x, w, zeros = integers(U8, 1, 4, 5, 5), integers(U8, 6, 2, 2, 2), integers(U8, 6)
    (y,) = run(*one_node("ConvInteger", x, w, U8(3), zeros, group=2))
    centred = x.astype("f") - 3, w.astype("f") - zeros[:, None, None, None]
    np.testing.assert_array_equal(y, oracle(*one_node("Conv", *centred, group=2))[0])


@pytest.mark.parametrize("kind", [U8, I8])
@pytest.mark.parametrize(("lhs", "rhs"), [((5, 33), (33, 7)), ((2, 5, 9), (9, 7)), ((2, 1, 3, 9), (4, 9, 7))])
@pytest.mark.parametrize("per_column", [False, True])
def test_products(kind, lhs, rhs, per_column):
    a, b, a_zero = integers(kind, *lhs), integers(kind, *rhs), integers(kind, seed=2)
    b_zero = integers(kind, *(rhs[-1:] if per_column and len(rhs) == 2 else ()))
    scales = np.float32(0.01) + np.abs(normal(*b_zero.shape)) / np.float32(100)
    operands = a, np.float32(0.02), a_zero, b, scales, b_zero, np.float32(0.9), integers(kind, seed=5)
    assert_within(*one_node("QLinearMatMul", *operands), steps=1)
    for fed in (1, 4):
        assert_within(*one_node("MatMulInteger", a, b, a_zero, b_zero, fed=fed), steps=0)


@pytest.mark.parametrize("isa", ["generic", "auto"])
def test_the_largest_products_do_not_saturate(isa):
    model, inputs = one_node("MatMulInteger", np.full((3, 512), 255, U8), np.full((512, 5), -128, I8))
    assert (run(model, inputs, f"cpu.isa={isa}")[0] == 512 * 255 * -128).all()


def test_a_zero_point_for_each_row():
    a, b, zeros = integers(U8, 4, 6), integers(I8, 6, 3), integers(U8, 4)
    (y,) = run(*one_node("MatMulInteger", a, b, zeros, I8(-5)))
    np.testing.assert_array_equal(y, (a.astype(int) - zeros[:, None]) @ (b.astype(int) + 5))


@everywhere
@pytest.mark.parametrize("x", [normal(5, 7), np.abs(normal(9)), -np.abs(normal(9)), np.zeros(4, "f")])
def test_dynamic_quantization(setup, x):
    model, inputs = one_node("DynamicQuantizeLinear", x, outputs=3)
    for found, expected in zip(run(model, inputs, *setup), oracle(model, inputs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@everywhere
def test_ties_round_to_even_before_the_zero_point_is_added(setup):
    model, inputs = one_node("QuantizeLinear", np.array([0.5, 1.5, 2.5, 900, -9], "f"), np.float32(1), U8(1))
    assert run(model, inputs, *setup)[0].tolist() == [1, 3, 3, 255, 0]


@everywhere
def test_quantizing_and_dequantizing_still_rounds_and_saturates(setup):
    model = model_of(
        "net (float[3] x) => (float[3] y) { q = QuantizeLinear (x, s, z) y = DequantizeLinear (q, t, z) }",
        s=np.float32(0.5),
        t=np.float32(2),
        z=U8(0),
    )
    assert run(model, {"x": np.array([-3, 1.3, 500], "f")}, *setup)[0].tolist() == [0, 6, 510]


def test_integers_that_are_pooled_and_moved_stay_quantized():
    model = model_of(
        """net (float[1,2,4,4] x) => (uint8[1,3] y) {
            q = QuantizeLinear (x, s, z)  p = MaxPool <kernel_shape = [2,2], strides = [2,2]> (q)
            f = Flatten (p)  y = QLinearMatMul (f, s, z, w, s, z, t, z) }""",
        s=np.float32(0.02),
        t=np.float32(0.2),
        z=U8(128),
        w=integers(U8, 8, 3),
    )
    inputs = {"x": normal(1, 2, 4, 4)}
    function = imported(model, inputs).function
    assert (function.count_kinds()["Quantize"], function.of_kind(ir.MaxPool)[0].type.kind) == (
        1,
        ir.ElemKind.INT8Q,
    )
    assert np.abs(run(model, inputs)[0].astype(int) - oracle(model, inputs)[0]).max() <= 1


def microsoft(op_type, operands, **attributes):
    names = ["" if each is None else f"x{index}" for index, each in enumerate(operands)]
    node = helper.make_node(op_type, names, ["y"], "subject", domain="com.microsoft", **attributes)
    inputs, constants = {"x0": operands[0]}, zip(names[1:], operands[1:], strict=True)
    model = assemble([node], inputs, constants={name: np.asarray(each) for name, each in constants if name})
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    return model, inputs


def quantized(*shape, seed=0):
    return integers(U8, *shape, seed=seed), np.float32(0.05), U8(100 + seed)


RESULT = np.float32(0.1), U8(120)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("QLinearAdd", (*quantized(4, 9), *quantized(9, seed=1), *RESULT), {}),
        ("QLinearMul", (*quantized(4, 9), *quantized(4, 1, seed=1), np.float32(0.5), U8(0)), {}),
        ("QLinearGlobalAveragePool", (*quantized(2, 3, 3, 8), *RESULT), {"channels_last": 1}),
        ("QLinearAveragePool", (*quantized(1, 2, 6, 6), *RESULT), {"kernel_shape": [2, 2], "pads": [1] * 4}),
        ("QLinearWhere", (normal(4, 9) > 0, *quantized(4, 9), *quantized(9, seed=1), *RESULT), {}),
        (
            "QGemm",
            (*quantized(9, 4), *quantized(5, 9, seed=1), np.arange(5, dtype=np.int32) * 900, *RESULT),
            {"transA": 1, "transB": 1, "alpha": 0.125},
        ),
    ],
)
def test_microsofts_operators(op_type, operands, attributes):
    assert_within(*microsoft(op_type, operands, **attributes), steps=1)


@pytest.mark.parametrize(
    ("operands", "attributes"),
    [(quantized(4), {}), ((*quantized(4), None, U8(0)), {}), ((*quantized(4), *RESULT), {"slope": 2})],
)
def test_a_malformed_microsoft_node_is_refused(operands, attributes):
    assert "node 'subject' (QLinearSigmoid): its input" in refusal(
        *microsoft("QLinearSigmoid", operands, **attributes)
    )


@pytest.mark.parametrize("custom_ops", [False, True])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_quantized_model_is_saved_and_loaded(tmp_path, custom_ops, dynamic):
    model, (inputs,) = quantized_by_ort(residual_network(), images(), tmp_path, per_channel=True), images(1)
    if dynamic:
        ort.quantize_dynamic(
            tmp_path / "float.onnx", tmp_path / "dynamic.onnx", weight_type=ort.QuantType.QUInt8
        )
        model = onnx.load(tmp_path / "dynamic.onnx")
    function = imported(model, inputs).function
    again = saved(function.saves[0].input, custom_ops=custom_ops)
    (y,) = run(again, inputs) if custom_ops else oracle(again, inputs)
    np.testing.assert_allclose(y, run(model, inputs)[0], atol=np.ptp(y) / 100)
