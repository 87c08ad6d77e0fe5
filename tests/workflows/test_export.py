"""`export`: each file must pass onnx's checker, and give in ONNX Runtime what the settings give here."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import glowcfg
from glowcfg.engine.onnx.editing import model_file
from glowcfg.engine.tools.exporter import export
from tests.effects.table import mlp, model, normal
from tests.workflows.models import LARGE, MASKED, floats, masked, rms


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(made, *settings, **options):
    result = export(made, "out.onnx", glowcfg.compose(settings), **options)
    onnx.checker.check_model("out.onnx", full_check=True)
    assert result.bytes == sum(each.stat().st_size for each in result.files)
    return onnx.load("out.onnx")


def in_onnx_runtime(inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    return onnxruntime.InferenceSession("out.onnx", options).run(None, inputs)[0]


def run(made, inputs, *settings):
    return next(iter(glowcfg.compile(made, glowcfg.compose(settings)).run(inputs).values()))


def assert_agrees(made, inputs, *settings, within):
    expected = run(made, inputs, *settings)
    for found in in_onnx_runtime(inputs), run("out.onnx", inputs):
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, atol=within * np.abs(expected).max())


def stored(made):
    """The element types of the weights that are large."""
    large = [each for each in made.graph.initializer if np.prod(each.dims) >= 1024]
    return sorted(onnx.TensorProto.DataType.Name(each.data_type) for each in large)


def result_types(made):
    graph = onnx.shape_inference.infer_shapes(made).graph
    types = {each.name: each.type.tensor_type.elem_type for each in (*graph.value_info, *graph.output)}
    return {node.name: onnx.TensorProto.DataType.Name(types[node.output[0]]) for node in graph.node}


def encoder():
    text = """encoder (int64[batch, length] ids) => (float[batch, length, 40] y) {
        rows = Gather (table, ids)   up = MatMul (rows, wa)   biased = Add (up, bias)   active = Relu (biased)
        turned = Transpose (wb)   down = MatMul (active, turned)   y = Add (down, rows)
    }"""
    return model(
        text, table=normal(50, 40), wa=normal(40, 64) / 6, bias=normal(64), wb=normal(40, 64, seed=1) / 8
    )


def tokens(*shape):
    return {"ids": np.random.default_rng(shape).integers(0, 50, shape)}


def calibrated(made, *batches):
    glowcfg.calibrate(made, batches, "profile.yaml")
    return made


@pytest.mark.parametrize(
    ("settings", "types", "within"),
    [
        ([], ["FLOAT"] * 3, 1e-6),
        (["fp16=convert"], ["FLOAT16"] * 3, 3e-3),
        (["fp16=clip", "fp16.skip_inputs_on_clip_to_fp16=false"], ["FLOAT16"] * 3, 3e-3),
        (["fp16=convert", "pipeline=none"], ["FLOAT16"] * 3, 3e-3),
        (["fp16=convert", "fp16.keep_fp32=biased"], ["FLOAT", "FLOAT16", "FLOAT16"], 3e-3),
        (["fp16=convert", "fp16.keep_fp32=t*le"], ["FLOAT", "FLOAT16", "FLOAT16"], 3e-3),
        (["quantization=int8"], ["FLOAT", "UINT8", "UINT8"], 0.01),
        (
            ["quantization=int8_per_tensor", "quantization.schema=symmetric"],
            ["FLOAT", "UINT8", "UINT8"],
            0.01,
        ),
        (["quantization=int8", "quantization.keep_float=down"], ["FLOAT", "FLOAT", "UINT8"], 0.01),
        (["quantization=int8", "fp16=convert"], ["FLOAT16", "UINT8", "UINT8"], 0.02),
        (["quantization=tables_int8"], ["FLOAT", "FLOAT", "UINT8"], 1e-5),
        (["quantization=tables_int4"], ["FLOAT", "FLOAT"], 1e-5),
        (["quantization=tables_int8", "fp16=convert"], ["FLOAT16", "FLOAT16", "UINT8"], 3e-3),
        (["quantization=weights_int4"], ["FLOAT", "INT4", "INT4"], 1e-5),
        (["quantization=weights_int8", "fp16=convert"], ["FLOAT16", "INT8", "INT8"], 5e-3),
        (["quantization=dynamic_int4"], ["FLOAT", "INT4", "INT4"], 1e-4),
    ],
    ids=str,
)
def test_the_file_computes_as_the_settings_do_at_any_size(settings, types, within):
    made = calibrated(encoder(), tokens(8, 50))
    written = exported(made, *settings)
    assert stored(written) == types
    assert (written.graph.input, written.graph.output) == (made.graph.input, made.graph.output)
    assert {"rows", "up", "biased", "active", "down", "y"} <= {node.name for node in written.graph.node}
    for shape in (1, 3), (3, 7):
        assert_agrees(made, tokens(*shape), *settings, within=within)


def test_kept_nodes_stay_in_float32_with_no_cast_between_them():
    settings = "fp16=convert", "fp16.keep_fp32=square,mean,root"
    types = result_types(exported(rms(), *settings))
    assert [types[name] for name in ("square", "mean", "root", "y")] == ["FLOAT"] * 3 + ["FLOAT16"]
    assert len(types) == 4 + 3
    assert_agrees(rms(), LARGE, *settings, within=1e-3)


def test_clipping_is_written_for_results_and_constants():
    exported(rms(), "fp16=clip")
    assert_agrees(rms(), LARGE, "fp16=clip", within=2e-3)
    exported(masked(4), "fp16=clip")
    assert_agrees(masked(4), MASKED, "fp16=clip", within=2e-3)


def test_what_is_worked_out_from_shapes_stays_in_float32():
    text = """m (float[n] x) => (float[n] y) {
        size = Size (x)   count = Cast <to = 1> (size)   huge = Mul (count, gain)   share = Div (huge, gain)
        y = Mul (x, share)
    }"""
    types = result_types(exported(model(text, gain=np.float32(6e4)), "fp16=convert"))
    assert (types["huge"], types["share"], types["y"]) == ("FLOAT", "FLOAT", "FLOAT16")


def test_nodes_that_passes_make_one_are_not_rounded_one_by_one():
    made = model(
        "m (float[1, 2] x) => (float[1, 2] y) { e = Exp (x)  t = ReduceSum (e, last)  y = Div (e, t) }",
        last=[1],
    )
    exported(made, "fp16=convert")
    inputs = {"x": np.float32([[20, 19]])}
    np.testing.assert_allclose(
        run("out.onnx", inputs, "fp16=convert"), run(made, inputs, "fp16=convert"), 2e-3
    )


def test_a_model_stored_in_float16_has_its_kept_nodes_widened():
    text = (
        "m (float16[2] x) => (float16[2] y) { s = Mul (x, x)  h = Mul (s, half)  r = Sqrt (h)  y = Neg (r) }"
    )
    made, settings = model(text, half=np.float16(0.5)), ("fp16=convert", "fp16.keep_fp32=s,h,r")
    types = result_types(exported(made, *settings))
    assert [types[name] for name in "shry"] == ["FLOAT"] * 3 + ["FLOAT16"]
    assert_agrees(made, {"x": np.float16([300, 400])}, *settings, within=1e-3)


@pytest.mark.parametrize("option", ["quantization=int8", "quantization=int8_per_tensor", "fp16=convert"])
def test_a_convolutional_model_with_a_batch_normalisation(option):
    inputs = glowcfg.compile("example:cnn").seeded_inputs()
    written = exported(calibrated("example:cnn", inputs), option)
    assert {node.name: node.op_type for node in written.graph.node}["norm"] == "Identity"
    assert "FLOAT" not in stored(written)
    assert_agrees("example:cnn", inputs, option, within=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        ["quantization=tables_int4"],
        ["quantization=tables_int8", "fp16=clip", "fp16.convert_fused_scale_offset_to_fp16=true"],
    ],
    ids=str,
)
def test_embedding_bags(settings):
    assert stored(exported("example:dlrm", *settings)).count("UINT8") == 4
    assert_agrees("example:dlrm", glowcfg.compile("example:dlrm").seeded_inputs(), *settings, within=3e-3)


@pytest.mark.parametrize("option", ["fp16=convert", "quantization=weights_int4"])
def test_branches_and_local_functions(option):
    text = """m (float[n, 64] x, bool flag) => (float[n, 64] y) {
        first = local.Layer <slope = 0.5> (x, wa)
        second = local.Layer <slope = 0.25> (first, wb)
        y = If (flag) <
            then_branch = a () => (float[n, 64] t) { t = Add (first, second) },
            else_branch = b () => (float[n, 64] t) { t = Sub (first, second) }
        >
    }
    <domain: "local", opset_import: ["" : 20]>
    Layer <slope> (x, w) => (y) { [product] p = MatMul (x, w)  y = LeakyRelu <alpha: float = @slope> (p) }"""
    made = model(text, wa=normal(64, 64) / 8, wb=normal(64, 64, seed=1) / 8)
    made.opset_import.add(domain="local", version=1)
    keep = f"{'fp16.keep_fp32' if 'fp16' in option else 'quantization.keep_float'}=second/product"
    written = exported(made, option, keep)
    assert stored(written)[0] == "FLOAT" != stored(written)[1]
    assert {"first/product", "second/product"} <= {node.name for node in written.graph.node}
    for flag in True, False:
        assert_agrees(made, {"x": normal(3, 64), "flag": np.array(flag)}, option, keep, within=3e-3)


def test_an_old_opset_is_raised_and_listed_weights_stop_being_inputs():
    made = mlp()
    made.ir_version, made.opset_import[0].version = 3, 9
    made.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, 1, [64, 64]) for name in ("wa", "wb", "wc")
    )
    written = exported(calibrated(made, {"x": normal(4, 64)}), "quantization=int8")
    assert (written.opset_import[0].version, [each.name for each in written.graph.input]) == (13, ["x"])
    assert_agrees(made, {"x": normal(4, 64)}, "quantization=int8", within=0.02)


def test_a_small_default_can_still_be_given():
    made = model("m (float[2] x, float gain) => (float[2] y) { y = Mul (x, gain) }", gain=np.float32(2))
    exported(made, "fp16=convert")
    assert in_onnx_runtime({"x": floats(1, 2), "gain": np.array(3, np.float32)}).tolist() == [3, 6]


def test_the_metadata_has_the_settings_but_no_folder(tmp_path):
    made = calibrated(mlp(), {"x": normal(4, 64)})
    onnx.helper.set_model_props(made, {"licence": "MIT"})
    written = exported(
        made, f"quantization.load_profile={tmp_path}/profile.yaml", "quantization.keep_float=y"
    )
    metadata = {each.key: each.value for each in written.metadata_props}
    assert metadata["licence"] == "MIT"
    expected = ["quantization.load_profile=profile.yaml", "quantization.keep_float=y"]
    assert json.loads(metadata["glowcfg.settings"]) == expected


def test_a_model_beyond_one_files_limit_gets_external_data(monkeypatch):
    monkeypatch.setattr(model_file, "MAX_BYTES", 20_000)
    for _ in range(2):
        exported(mlp(), "fp16=convert")
        assert (
            Path("out.onnx").stat().st_size < 2000 and Path("out.onnx.data").stat().st_size == 3 * 64 * 64 * 2
        )
    assert_agrees(mlp(), {"x": normal(4, 64)}, "fp16=convert", within=3e-3)
    Path("out.onnx").rename("source.onnx")
    with pytest.raises(glowcfg.Error, match="would overwrite the model's weights"):
        export("source.onnx", "out.onnx")


@pytest.mark.parametrize(
    "settings",
    [
        ["cpu.matmul_precision=bf16"],
        ["quantization=profile"],
        ["fp16=convert", "fp16.skip_bias_fp32_to_fp16_convert=true"],
    ],
    ids=str,
)
def test_a_setting_that_onnx_cannot_express_is_an_error(settings):
    with pytest.raises(glowcfg.SettingsError, match="standard ONNX cannot express"):
        exported("example:dlrm", *settings)
    assert not list(Path().iterdir())


def test_quantization_inside_another_operator_is_an_error_whose_advice_works():
    text = """m (float[4, 64] x) => (float[4, 64] y) {
        a = Einsum <equation = "ij,jk->ik"> (x, wa)   y = MatMul (a, wb)
    }"""
    made = calibrated(model(text, wa=normal(64, 64), wb=normal(64, 64, seed=1)), {"x": normal(4, 64)})
    with pytest.raises(
        glowcfg.SettingsError, match=r"node 'a' \(Einsum\). Add Einsum to quantization.keep_float"
    ):
        exported(made, "quantization=int8")
    assert stored(exported(made, "quantization=int8", "quantization.keep_float=Einsum")) == ["FLOAT", "UINT8"]


@pytest.mark.parametrize("settings", [(), ("fp16=convert",), ("quantization=weights_int8",)])
def test_a_model_that_comes_in_four_bits_keeps_them(settings):
    text = """m (float[n, 64] x) => (float[n, 64] y) {
        a = com.microsoft.MatMulNBits <K = 64, N = 64, block_size = 32, accuracy_level = 4> (x, steps, scales)
        y = MatMul (a, w)
    }"""
    steps = np.random.default_rng(0).integers(0, 256, (64, 2, 16), np.uint8)
    made = model(text, steps=steps, scales=normal(64, 2) / 16, w=normal(64, 64))
    made.opset_import.add(domain="com.microsoft", version=1)
    assert "UINT8" in stored(exported(made, *settings))
    assert_agrees(made, {"x": normal(3, 64)}, *settings, within=0.01)


def test_a_flag_that_leaves_no_trace_in_the_file_is_warned_of():
    with pytest.warns(glowcfg.SettingsWarning, match="cpu.threads did nothing: an exported model holds only"):
        exported(mlp(), "cpu.threads=1")
    Path("out.onnx").unlink()
    with pytest.raises(glowcfg.SettingsError, match=r"quantization\.tables did nothing"):
        exported(mlp(), "quantization.tables=int8", strict=True)
    assert not Path("out.onnx").exists()


def test_the_model_itself_is_never_written_over():
    onnx.save(mlp(), "out.onnx")
    with pytest.raises(glowcfg.Error, match="would overwrite the model"):
        exported("out.onnx", "fp16=convert")
    assert onnx.load("out.onnx") == mlp()


def test_save_model_says_that_it_saves_the_model_as_loaded():
    effects = glowcfg.compile(mlp(), glowcfg.compose(["fp16=convert", "onnxifi.save_model=true"])).report[
        "effects"
    ]
    assert "as it was loaded, without the precision settings" in effects["onnxifi.save_model"]
