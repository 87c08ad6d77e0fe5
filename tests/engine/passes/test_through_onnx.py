"""Pipelines, from an ONNX model to each backend's outputs."""

from dataclasses import replace

import numpy as np
import onnx.parser
import pytest

import glowcfg
from glowcfg.engine.onnx.export import write_model
from glowcfg.engine.passes.names import GLOW_PASSES
from glowcfg.engine.passes.pipeline import DceMode, Entry, Pipeline
from glowcfg.engine.passes.pipeline_file import dumps
from glowcfg.engine.tools.calibration import calibrate
from tests.engine.passes.graphs import conv, function_of, x

MODELS = {
    "zero padding wins a max pool": (
        """(float[1,1,2,2] x) => (float[1,1,2,2] y) <int64[8] pads = {0,0,1,1,0,0,1,1}> {
            padded = Pad(x, pads)
            y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(padded) }""",
        [[[[-1, -2], [-3, -4]]]],
        [[[[0, 0], [0, 0]]]],
    ),
    "a product with zero keeps NaN": (
        "(float[3] x) => (float[3] y) <float zero = {0}> { y = Mul(x, zero) }",
        [np.nan, np.inf, 1],
        [np.nan, np.nan, 0],
    ),
    "casts at the boundary round, and the caller's types stay": (
        """(float[2] x) => (float[2] y) {
            half = Cast<to=10>(x)
            negated = Neg(half)
            y = Cast<to=1>(negated) }""",
        [2049, 1e6],
        [-2048, -np.inf],
    ),
    "quantizing rounds and saturates": (
        """(float[3] x) => (float[3] y) <float scale = {0.5}, uint8 zero = {0}> {
            steps = QuantizeLinear(x, scale, zero)
            y = DequantizeLinear(steps, scale, zero) }""",
        [-3, 1.2, 999],
        [0, 1, 127.5],
    ),
    "an odd zero point does not move ties": (
        """(float[4] x) => (float[4] y) <float scale = {0.5}, int8 zero = {5}> {
            steps = QuantizeLinear(x, scale, zero)
            y = DequantizeLinear(steps, scale, zero) }""",
        [-0.75, 0.25, 0.75, 1.25],
        [-1, 0, 1, 1],
    ),
    "a scalar constant is quantized": (
        """(float[2] x) => (float[2] y) <float term = {1.2}, float scale = {0.5}, uint8 zero = {0}> {
            steps = QuantizeLinear(term, scale, zero)
            rounded = DequantizeLinear(steps, scale, zero)
            y = Add(x, rounded) }""",
        [0, 2],
        [1, 3],
    ),
}


@pytest.mark.parametrize("backend", ["CPU", "Interpreter"])
@pytest.mark.parametrize("pipeline", ["default", "none", "every pass"])
@pytest.mark.parametrize("name", MODELS)
def test_no_selection_of_passes_changes_the_result(name, pipeline, backend, tmp_path):
    setting = f"pipeline={pipeline}"
    if pipeline == "every pass":
        entries = tuple(Entry(each, dce=DceMode.NONE) for each in GLOW_PASSES)
        (tmp_path / "all.yaml").write_text(dumps(Pipeline(entries)))
        setting = f"pipeline.file={tmp_path / 'all.yaml'}"
    graph, given, expected = MODELS[name]
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> model {graph}')
    network = glowcfg.compile(model, glowcfg.compose([setting, f"onnxifi.backend_name={backend}"]))
    np.testing.assert_array_equal(
        network.run({"x": np.float32(given)})["y"], np.float32(expected), strict=True
    )


@pytest.mark.parametrize("product", ["MatMul(small, a)", "MatMul(large, b)"])
def test_products_that_share_a_factor_keep_their_own_scales(product, tmp_path):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        model (float[1,2] large, float[1,2] small) => (float[1,2] y, float[1,2] z)
        <float[2,2] a = {{1, 0, 0, 1}}, float[2,2] b = {{0.001, 0, 0, 0.001}}> {{
            y = MatMul(large, a)
            z = {product} }}""")
    batch = {"large": np.float32([[1000, -500]]), "small": np.float32([[1, -0.5]])}
    profile = calibrate(model, [batch], tmp_path / "profile.yaml")
    network = glowcfg.compile(model, glowcfg.compose([f"quantization.load_profile={profile}"]))
    np.testing.assert_allclose(network.run(batch)["z"], [[1, -0.5]], atol=0.02)


def test_a_models_layouts_are_verified_unless_the_flag_says_not(tmp_path):
    path, key = tmp_path / "glow.onnx", "generic.disable_layout_verifying"
    with path.open("wb") as stream:
        write_model(
            function_of(conv(replace(x(1, 3, 3, 2), layout="NCHW").named("x"))), stream, custom_ops=True
        )
    with pytest.raises(glowcfg.Error, match=f"expects the layout 'NHWC'.*{key}"):
        glowcfg.compile(path, glowcfg.compose([]))
    assert glowcfg.compile(path, glowcfg.compose([f"{key}=true"])).report["inert_flags"] == []
