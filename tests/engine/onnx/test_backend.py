import numpy as np
import pytest
from onnx import helper

import glowcfg
from glowcfg import backend
from tests.engine.onnx.support import configuration, floats, parse

MODEL = parse(
    "g (float[N] a, float[1] w = {2}, float[N] b) => (float[N] z, float[N] y) { y = Sub(a, b) z = Mul(y, w) }"
)


@pytest.mark.parametrize("inputs", [[floats(5), floats(1)], {"b": floats(1), "a": floats(5)}])
def test_inputs_by_position_or_name(inputs):
    outputs = backend.prepare(MODEL).run(inputs)
    assert (outputs[0], outputs[1], outputs["y"]) == ([8], [4], [4])


def test_one_array_is_one_input():
    (y,) = backend.run_model(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), floats(1, 2))
    assert y.tolist() == [-1, -2]


def test_the_wrong_number_of_inputs():
    with pytest.raises(glowcfg.Error, match=r"expected 2 inputs \(a, b\), but got 1"):
        backend.run_model(MODEL, [floats(1)])


def test_a_configuration():
    prepared = backend.prepare(MODEL, config=configuration("onnxifi.backend_name=Interpreter"))
    prepared.run([floats(5), floats(1)])
    assert prepared.network.report["partitions"][0]["backend"] == "Interpreter"


def test_one_node():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 2), np.float32)
    assert backend.run_node(node, [x])[0].max() == 0.5
    assert backend.run_node(node, [x], opset_version=11)[0].max() == 0.25


def test_devices_and_compatibility():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA")
    with pytest.raises(glowcfg.Error, match="expected CPU"):
        backend.prepare(MODEL, "CUDA")
    assert backend.is_compatible(MODEL)
    assert not backend.is_compatible(parse("g (float[2] x) => (float[2] y) { y = test.Foo(x) }"))
