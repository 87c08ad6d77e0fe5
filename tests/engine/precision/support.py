"""Small models for the precision flags, and functions that only Glow's own operators can express."""

import io

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.onnx.export import write_model
from tests.engine.onnx.support import configuration, normal, parse

SETUPS = {
    "cpu": (),
    "cpu-unoptimised": ("pipeline=none",),
    "interpreter": ("onnxifi.backend_name=Interpreter",),
}
everywhere = pytest.mark.parametrize("setup", SETUPS.values(), ids=SETUPS)


def model_of(text, opset=21, **weights):
    model = parse(text, opset)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


def function_of(result, *inputs):
    function = ir.Module().create_function("net")
    for each in inputs:
        function.add(each)
    function.save(result, "y")
    return function


def saved(result, *inputs, custom_ops=True):
    stream = io.BytesIO()
    write_model(function_of(result, *inputs), stream, custom_ops=custom_ops)
    return onnx.load_from_string(stream.getvalue())


def placeholder(name, array):
    return ir.Placeholder(ir.Type.of(array)).named(name)


def outcome(model, inputs, *settings):
    """The only output, and the report."""
    network = glowcfg.compile(model, configuration(*settings))
    (y,) = network.run(inputs).values()
    report = network.report
    return y, report | {"inert_flags": [key for key in report["inert_flags"] if key != "cpu.threads"]}


def output(model, inputs, *settings):
    return outcome(model, inputs, *settings)[0]


def cosine(one, other):
    one, other = (each.ravel().astype(np.float64) for each in (one, other))
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def residual_network(seed=0):
    """Its filters differ a hundredfold in size, so that a scale for each channel matters."""
    sizes = np.geomspace(0.03, 3, 8, dtype=np.float32)
    return model_of(
        """net (float[N,3,H,W] x) => (float[N,10] y) {
            [conv1] a = Conv <pads = [1,1,1,1]> (x, w1)
            [norm] b = BatchNormalization (a, gamma, beta, mean, variance)
            [relu1] c = Relu (b)
            [pool] d = MaxPool <kernel_shape = [2,2], strides = [2,2]> (c)
            [conv2] e = Conv <pads = [1,1,1,1]> (d, w2, b2)
            [add] f = Add (e, d)
            [relu2] g = Relu (f)
            [average] h = GlobalAveragePool (g)
            [flatten] i = Flatten (h)
            [head] y = Gemm <transB = 1> (i, w3, b3)
        }""",
        w1=normal(8, 3, 3, 3, seed=seed) * sizes[:, None, None, None],
        gamma=np.ones(8, np.float32),
        beta=normal(8) / 4,
        mean=normal(8, seed=1) * sizes,
        variance=27 * sizes**2,
        w2=normal(8, 8, 3, 3, seed=seed) / 8,
        b2=normal(8, seed=2) / 4,
        w3=normal(10, 8, seed=seed),
        b3=normal(10),
    )


def images(count=4, batch=2, side=8):
    return [{"x": normal(batch, 3, side, side, seed=seed)} for seed in range(count)]
