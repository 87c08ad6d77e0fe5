"""Small models, and running them here and in ONNX Runtime."""

from functools import cache
from io import BytesIO

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.onnx import load_model
from glowcfg.engine.onnx.export import write_model

INTERPRETER = ("onnxifi.backend_name=Interpreter", "pipeline=none")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def parse(text, opset=21):
    """A model in ONNX's text syntax, without its header."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "test": 1]>\n{text}')


def declare(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def assemble(nodes, inputs, outputs=("y",), constants=None, opset=21):
    """A model of the given nodes. `inputs` and `constants` are arrays by name."""
    graph = helper.make_graph(
        nodes,
        "model",
        [declare(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def one_node(op_type, *operands, opset=21, fed=1, outputs=1, **attributes):
    """A model of one node, and its inputs. The first `fed` operands are inputs, and the rest constants."""
    names = ["" if each is None else f"x{index}" for index, each in enumerate(operands)]
    inputs, constants = (
        {name: np.asarray(each) for name, each in zip(names[part], operands[part], strict=True) if name}
        for part in (slice(fed), slice(fed, None))
    )
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(op_type, names, results, "subject", **attributes)
    return assemble([node], inputs, results, constants, opset), inputs


@cache
def configuration(*settings):
    return glowcfg.compose(list(settings))


def compiled(model, *settings):
    return glowcfg.compile(model, configuration(*settings))


def run(model, inputs, *settings):
    return list(compiled(model, *settings).run(inputs).values())


def imported(model, inputs):
    types = {name: ir.Type.of(array) for name, array in inputs.items()}
    return load_model(model).import_function(types, inputs)


def exported(function, custom_ops):
    stream = BytesIO()
    write_model(function, stream, custom_ops=custom_ops)
    return onnx.load_from_string(stream.getvalue())


def oracle(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_close(actual, expected, tolerance=1e-5):
    """Equal types and shapes, and values within a share of the largest one."""
    assert [(each.dtype, each.shape) for each in actual] == [(each.dtype, each.shape) for each in expected]
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest)


def assert_matches_oracle(model, inputs, in_c=True):
    expected = oracle(model, inputs)
    assert_close(run(model, inputs, *INTERPRETER), expected)
    network = compiled(model)
    assert_close(list(network.run(inputs).values()), expected)
    assert not in_c or network.report["numpy_steps"] == []


def refusal(model, inputs=None):
    """The message with which compiling or running is refused."""
    with pytest.raises(glowcfg.Error) as caught:
        network = compiled(model)
        if inputs is not None:
            network.run(inputs)
    return str(caught.value)
