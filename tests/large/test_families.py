"""Published models of many families, against ONNX Runtime."""

from math import prod
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import glowcfg
from tests.engine.onnx.support import assert_close, oracle

pytestmark = [pytest.mark.large, pytest.mark.parametrize("pipeline", ["default", "none"])]

LIGHT_FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
LIGHT_MODELS = [
    *("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50"),
    *("shufflenet", "squeezenet", "vgg19", "zfnet512"),
]


def check(model, inputs, expected, pipeline):
    network = glowcfg.compile(model, glowcfg.compose([f"pipeline={pipeline}"]))
    assert_close(list(network.run(inputs).values()), expected, tolerance=1e-4)
    assert network.report["numpy_steps"] == []


@pytest.mark.parametrize(
    "name", ["vit", "distilgpt2", "whisper", "wav2vec2", "t5_seq2seq", "dinov2", "mobilenet"]
)
def test_exported_model(models, name, pipeline):
    inputs, expected = (dict(np.load(models / f"{name}.{role}.npz")) for role in ("inputs", "ref"))
    check(models / f"{name}.onnx", inputs, list(expected.values()), pipeline)


def give_weights(model, rng):
    """As shipped, each large weight is a ConstantOfShape. These keep the activations' scale."""
    graph = model.graph
    shapes = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    fills = [node for node in graph.node if node.op_type == "ConstantOfShape"]
    filters = {node.input[1] for node in graph.node if node.op_type in ("Conv", "Gemm")}
    filters |= {
        node.input[0] for node in graph.node if node.op_type == "Reshape" and node.output[0] in filters
    }
    variances = {node.input[4] for node in graph.node if node.op_type == "BatchNormalization"}
    scales = {node.input[1] for node in graph.node if node.op_type in ("BatchNormalization", "Mul")}
    scales |= {
        node.input[0] for node in graph.node if node.op_type == "Unsqueeze" and node.output[0] in scales
    }
    weights = {node.output[0]: tuple(shapes[node.input[0]]) for node in fills}
    for tensor in [each for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT]:
        weights[tensor.name] = tuple(tensor.dims)
        graph.initializer.remove(tensor)
    for node in fills:
        graph.node.remove(node)
    for name, shape in weights.items():
        values = rng.standard_normal(shape, dtype=np.float32)
        if name in filters:
            values *= np.float32(np.sqrt(2 / (prod(shape[1:]) if shape[0] > 1 else shape[-1])))
        else:
            values = 1 + np.tanh(values) / 4 if name in variances | scales else values / 20
        graph.initializer.append(numpy_helper.from_array(values, name))
    model.ir_version = 7  # from which an initializer need not be an input too


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_model(name, pipeline):
    model, rng = onnx.load(LIGHT_FOLDER / f"light_{name}.onnx"), np.random.default_rng(0)
    give_weights(model, rng)
    if (last := model.graph.node[-1]).op_type == "Softmax":  # which could flatten a difference
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(last.input[0]))
    (image,) = {each.name for each in model.graph.input} - {each.name for each in model.graph.initializer}
    first, second = ({image: rng.standard_normal((1, 3, 224, 224), dtype=np.float32)} for _ in range(2))
    expected = oracle(model, first)
    change = np.abs(oracle(model, second)[-1] - expected[-1]).max() / np.abs(expected[-1]).max()
    assert change > 1e-3, "the output must depend on the input by far more than the tolerance"
    check(model, first, expected, pipeline)
