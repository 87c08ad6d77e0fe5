import math

import numpy as np
import pytest

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.commands.main import main
from glowcfg.engine.precision import parameters, profile_file
from glowcfg.engine.precision.histograms import Histogram
from glowcfg.engine.tools.calibration import calibrate
from tests.engine.onnx.support import compiled, configuration, normal
from tests.engine.precision.support import (
    everywhere,
    images,
    model_of,
    outcome,
    output,
    relative_error,
    residual_network,
)

SCHEMAS = ["asymmetric", "symmetric", "symmetric_with_uint8", "symmetric_with_power2_scale"]
MODEL, (IMAGE,) = residual_network(), images(1)


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    return f"quantization.load_profile={calibrate(MODEL, images(), tmp_path_factory.mktemp('p') / 'p.yaml')}"


def quantizing(model, batches, tmp_path):
    return f"quantization.load_profile={calibrate(model, batches, tmp_path / 'profile.yaml')}"


def error(*settings, model=MODEL, inputs=IMAGE):
    return relative_error(output(model, inputs, *settings), output(model, inputs))


@everywhere
def test_one_profile_serves_every_backend_and_pipeline(int8, setup):
    y, report = outcome(MODEL, IMAGE, "quantization=int8", int8, *setup)
    assert 1e-4 < relative_error(y, output(MODEL, IMAGE)) < 0.05
    assert report["nodes"]["ChannelwiseQuantizedConvolution"] == 2
    assert report["nodes"]["RowwiseQuantizedFullyConnected"] == 1
    assert report["numpy_steps"] == report["inert_flags"] == []


@everywhere
@pytest.mark.parametrize(("op_type", "image"), [("Conv", (1, 2, 4, 4, 4)), ("ConvTranspose", (1, 2, 5, 5))])
@pytest.mark.parametrize("channelwise", [False, True])
def test_volumes_and_transposed_convolutions_are_rounded_too(tmp_path, setup, op_type, image, channelwise):
    w = normal(*[2] * len(image))
    open_dims = ",".join("?" * len(image))
    model = model_of(f"net (float{list(image)} x) => (float[{open_dims}] y) {{ y = {op_type} (x, w) }}", w=w)
    inputs = {"x": normal(*image)}
    settings = quantizing(model, [inputs], tmp_path), f"quantization.channelwise={channelwise}"
    y, report = outcome(model, inputs, *settings, *setup)
    assert 1e-3 < relative_error(y, output(model, inputs)) < 0.03
    assert report["numpy_steps"] == []
    assert not channelwise or report["inert_flags"] == []


def test_values_stay_integers_from_end_to_end(int8):
    nodes = outcome(MODEL, IMAGE, int8)[1]["nodes"]
    assert (nodes["Quantize"], nodes["Dequantize"], nodes["Convolution"]) == (1, 1, 2)


@pytest.mark.parametrize("isa", ["generic", "auto"])
@pytest.mark.parametrize("option", ["int8", "int8_per_tensor"])
def test_the_kernels_agree_with_the_interpreter(int8, isa, option):
    settings = f"quantization={option}", int8
    expected = output(MODEL, IMAGE, *settings, "onnxifi.backend_name=Interpreter")
    step = np.ptp(expected) / 255
    assert np.abs(output(MODEL, IMAGE, *settings, f"cpu.isa={isa}") - expected).max() <= 2 * step


@pytest.mark.parametrize(("batch", "side"), [(1, 8), (5, 12), (1, 10)])
def test_other_shapes_are_fine(int8, batch, side):
    assert error("quantization=int8", int8, inputs=images(1, batch, side)[0]) < 0.06


def test_the_schemas_differ_and_all_work(int8):
    outputs = [outcome(MODEL, IMAGE, int8, f"quantization.schema={each}") for each in SCHEMAS]
    assert len({y.tobytes() for y, _ in outputs}) == 4
    assert all(
        relative_error(y, output(MODEL, IMAGE)) < 0.1 and not each["inert_flags"] for y, each in outputs
    )
    steps = np.diff(np.unique(outputs[3][0])).min()
    assert math.log2(steps).is_integer()


@pytest.mark.parametrize(
    ("schema", "low", "high", "scale", "offset"),
    [
        ("asymmetric", -1, 4.1, 0.02, -78),
        ("asymmetric", 1, 2.55, 0.01, -128),
        ("asymmetric", -2.55, -1, 0.01, 127),
        ("asymmetric", -2.55, 2.55, 0.02, 0),
        ("asymmetric", 0, 0, 0.1, 0),
        ("symmetric", -1, 2.54, 0.02, 0),
        ("symmetric", -2.56, 1, 0.02, 0),
        ("symmetric_with_uint8", 0, 2.55, 0.01, -128),
        ("symmetric_with_uint8", -1, 2.54, 0.02, 0),
        ("symmetric_with_power2_scale", -1, 2.54, 1 / 32, 0),
    ],
)
def test_parameters(schema, low, high, scale, offset):
    assert parameters.choose(schema, low, high) == (ir.ElemKind.INT8Q, pytest.approx(scale), offset)


def test_a_bias_shares_the_products_scale_if_it_fits():
    assert parameters.choose_for_bias("asymmetric", 1e-4, 3).scale == 1e-4
    assert parameters.choose_for_bias("asymmetric", 1e-12, 3).scale == pytest.approx(3 / 2**29)


@pytest.mark.parametrize(
    ("flag", "text", "shape"),
    [
        ("channelwise", "(float[4,16,1,1] x) => (float[4,2,1,1] y) { h = Conv (x, w)", (2, 16, 1, 1)),
        ("rowwise", "(float[4,16] x) => (float[4,2] y) { h = Gemm <transB = 1> (x, w)", (2, 16)),
    ],
)
def test_a_scale_for_each_channel_saves_the_small_ones(tmp_path, flag, text, shape):
    # The large filter sees only zeros, so the small one decides the result.
    weights, x = normal(2, 16), normal(4, 16)
    weights[0], weights[0, 0], x[:, 0] = 0, 1000, 0
    model = model_of(f"net {text} y = Identity (h) }}", w=weights.reshape(shape))
    case = {"model": model, "inputs": {"x": x.reshape(4, *shape[1:])}}
    profile = quantizing(model, [case["inputs"]], tmp_path)
    assert error(profile, f"quantization.{flag}=true", **case) < 0.03 < 0.5 < error(profile, **case)


def test_kl_calibration_ignores_an_outlier(tmp_path):
    model = model_of("net (float[N,64] x) => (float[N,64] y) { y = MatMul (x, w) }", w=normal(64, 64))
    model.graph.initializer[0].raw_data = (normal(64, 64) * (np.arange(64) > 0)[:, None]).tobytes()
    inputs = {"x": normal(512, 64)}
    inputs["x"][0, 0] = 100
    profile, case = quantizing(model, [inputs], tmp_path), {"model": model, "inputs": inputs}
    assert error(profile, "quantization.calibration=kl", **case) < error(profile, **case) / 2


def test_kl_keeps_a_range_that_is_evenly_used():
    values = np.random.default_rng(0).uniform(-1, 3, 200_000)
    assert Histogram.of(values, 1024).least_divergent_range() == pytest.approx((-1, 3), abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_histograms_merge_without_losing_a_count(seed):
    random = np.random.default_rng(seed)
    batches = [np.full(7, 0.5), *(random.normal(random.normal(), 1 + k, 4000) for k in range(4))]
    merged = None
    for batch in batches:
        merged = Histogram.of(np.append(batch, [np.nan, np.inf]), 200, merged)
    everything = np.concatenate(batches)
    assert (merged.low, merged.high, merged.counts.sum()) == (everything.min(), everything.max(), 16007)
    assert np.abs(merged.counts.cumsum() - np.histogram(everything, 200)[0].cumsum()).max() < 60


@pytest.mark.parametrize(("kept", "left"), [("conv2", 1), ("Conv", 0), ("w2", 1)])
def test_listed_nodes_are_left_alone(int8, kept, left):
    report = outcome(MODEL, IMAGE, "quantization=int8", int8, f"quantization.keep_float={kept}")[1]
    assert report["nodes"].get("ChannelwiseQuantizedConvolution", 0) == left
    assert report["nodes"]["Convolution"] == 2 - left
    assert "quantization.keep_float" in report["effects"]


def test_a_wrong_name_to_leave_alone_is_refused(int8):
    with pytest.raises(glowcfg.SettingsError, match=r"quantization.keep_float.*Did you mean head\?"):
        output(MODEL, IMAGE, int8, "quantization.keep_float=haed")


def test_the_quantization_passes_fire(int8, tmp_path):
    def rewrites(report):
        return {each["name"] for each in report["passes"] if each["rewrites"]}

    assert "Relu" not in outcome(MODEL, IMAGE, int8)[1]["nodes"]
    model = model_of(
        "net (float[8,16] x) => (float[8,4] y) { h = Gemm (x, w, b) [act] y = Relu (h) }",
        w=normal(16, 4),
        b=normal(4),
    )
    inputs = {"x": normal(8, 16)}
    settings = quantizing(model, [inputs], tmp_path), "quantization.keep_float=act"
    y, report = outcome(model, inputs, *settings)
    assert "OptimizeQuantFCFloatRelu" in rewrites(report)
    kept, report = outcome(model, inputs, *settings, "generic.enable_quant_param_changes=false")
    assert kept.tobytes() == output(model, inputs, *settings, "pipeline=none").tobytes() != y.tobytes()
    assert report["inert_flags"] == []


def test_ranges_are_narrowed_to_a_relu_only_if_parameters_may_change(int8):
    y, report = outcome(MODEL, IMAGE, int8, "generic.enable_quant_param_changes=false")
    assert "generic.enable_quant_param_changes" in report["effects"]
    assert y.tobytes() != output(MODEL, IMAGE, int8).tobytes()


@everywhere
def test_products_that_passes_merge_or_split_find_their_ranges(tmp_path, setup):
    model = model_of(
        """net (float[B,6,16] x) => (float[B,6,22] y) {
            q = MatMul (x, wq)  k = MatMul (x, wk)  t = Transpose <perm = [0,2,1]> (k)
            s = MatMul (q, t)  p = Softmax (s)  v = MatMul (p, x)  y = Concat <axis = 2> (v, s) }""",
        wq=normal(16, 8) / 4,
        wk=normal(16, 8, seed=1) / 16,
    )
    inputs = {"x": normal(3, 6, 16)}
    y, report = outcome(model, inputs, quantizing(model, [inputs], tmp_path), *setup)
    assert relative_error(y, output(model, inputs)) < 0.05
    assert "stayed float" not in report["effects"]["quantization.load_profile"]


@everywhere
def test_int8_and_fp16_combine(int8, setup):
    y, report = outcome(
        MODEL, IMAGE, "quantization=int8", int8, "fp16=clip", "quantization.keep_float=conv2", *setup
    )
    assert relative_error(y, output(MODEL, IMAGE)) < 0.05
    assert report["numpy_steps"] == report["inert_flags"] == []


def test_a_profile_of_other_weights_is_refused(int8):
    with pytest.raises(glowcfg.SettingsError, match=r"p.yaml is the profile of another model"):
        compiled(residual_network(seed=1), int8)


def test_a_missing_entry_is_refused(tmp_path):
    path = calibrate(MODEL, [IMAGE], tmp_path / "profile.yaml")
    path.write_text(path.read_text().replace("'conv2:0'", "'other:0'"))
    with pytest.raises(glowcfg.SettingsError, match=r"no range for 'conv2:0', which node 'conv2'"):
        output(MODEL, IMAGE, f"quantization.load_profile={path}")


@pytest.mark.parametrize("other", ["fp16=convert", "quantization.load_profile=p.yaml"])
def test_profiling_needs_float32(other):
    with pytest.raises(glowcfg.SettingsError, match="cannot be combined"):
        compiled(MODEL, "quantization=profile", other)


def test_the_command_line_profiles_a_folder_and_quantizes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.onnx").write_bytes(MODEL.SerializeToString())
    (tmp_path / "batches").mkdir()
    batches = images(2) + images(1, batch=1, side=12)
    for number, batch in enumerate(batches):
        np.savez(tmp_path / f"batches/{number}.npz", **batch)
    assert main(["run", "net.onnx", "quantization=profile", "--inputs", "batches"]) == 0
    assert (tmp_path / "profile.yaml").read_text() == calibrate(MODEL, iter(batches), "same.yaml").read_text()
    everything = np.concatenate([each["x"].ravel() for each in batches])
    seen = profile_file.load(tmp_path / "profile.yaml").histograms["x:0"]
    assert (np.float32(seen.low), seen.counts.sum()) == (everything.min(), everything.size)
    arguments = ["--inputs", "batches/0.npz", "--outputs", "y.npz"]
    assert main(["run", "net.onnx", "quantization=int8", *arguments]) == 0
    assert 0 < relative_error(np.load("y.npz")["y"], output(MODEL, batches[0])) < 0.05


def test_a_network_that_profiles_gives_its_usual_outputs(tmp_path):
    config = configuration("quantization=profile", "quantization.histogram_bins=10")
    network = glowcfg.compile(MODEL, config, out=tmp_path)
    assert network.run(IMAGE)["y"].tobytes() == output(MODEL, IMAGE).tobytes()
    assert network.report["files"] == [str(tmp_path / "profile.yaml")]
    assert {
        len(each.counts) for each in profile_file.load(tmp_path / "profile.yaml").histograms.values()
    } == {10}


@pytest.mark.parametrize(
    ("batches", "message"),
    [([], "no batch"), (IMAGE, "iterable of batches"), ([IMAGE, {"z": IMAGE["x"]}], "batch 2: input 'x'")],
)
def test_bad_batches_leave_the_old_profile(tmp_path, batches, message):
    (tmp_path / "profile.yaml").write_text("earlier")
    with pytest.raises(glowcfg.InputError, match=message):
        calibrate(MODEL, batches, tmp_path / "profile.yaml")
    assert (tmp_path / "profile.yaml").read_text() == "earlier"
