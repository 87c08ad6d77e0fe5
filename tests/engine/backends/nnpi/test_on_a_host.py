"""The device among the runtime's other parts: precision, partitions, mixed hosts and saved DAGs."""

import json

import numpy as np
import pytest

import glowcfg
from tests.effects.table import model, normal

# The CPU, which these tests compare with, has no use for the device's flags.
pytestmark = pytest.mark.filterwarnings("ignore:.* did nothing")
NNPI = "onnxifi.backend_name=NNPI"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compiled(source, *settings):
    return glowcfg.compile(source, glowcfg.compose(settings))


def output(network):
    [only] = network.run(network.seeded_inputs()).values()
    return only


@pytest.mark.parametrize("device", [NNPI, "onnxifi.backend_name=Habana"])
@pytest.mark.parametrize("source", ["example:cnn", "example:dlrm"])
@pytest.mark.parametrize("option", ["int8", "int8_per_tensor", "tables_int8"])
def test_quantized_models_agree_with_the_cpu(device, source, option):
    output(compiled(source, "quantization=profile"))
    found, expected = (output(compiled(source, f"quantization={option}", *on)) for on in ([device], []))
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("source", ["example:cnn", "example:dlrm"])
@pytest.mark.parametrize(
    "settings",
    [
        ["nnpi.num_parallel_chunks=3"],
        ["pipeline=none"],
        ["nnpi.disable_transforms=true"],
        ["quantization=tables_int4"],
        ["generic.delay_and_record_constant_modification=true"],
    ],
    ids=str,
)
def test_float16_agrees_with_the_cpu(source, settings):
    found, expected = (output(compiled(source, on, *settings)) for on in ("preset=nnpi_fp16", "fp16=clip"))
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("device", [NNPI, "onnxifi.backend_name=Habana"])
@pytest.mark.parametrize("beyond_the_device", ["int8[2, 3]", "double[6]", "float[1, 1, 1, 1, 1, 2, 3]"])
def test_an_input_whose_values_are_not_read_may_be_of_any_type(device, beyond_the_device):
    text = f"m ({beyond_the_device} x) => (float y) {{ n = Size (x)  y = Cast <to = 1> (n) }}"
    assert output(compiled(model(text), device)) == 6


def test_each_partition_has_a_network_of_its_own(tmp_path):
    network = compiled("example:dlrm", "preset=sparsenn", NNPI, "nnpi=dumps", "sparsenn.num_cores_sls=3")
    np.testing.assert_allclose(output(network), output(compiled("example:dlrm")), atol=1e-5)
    networks = [json.loads(path.read_text()) for path in tmp_path.glob("icet_file_*")]
    assert len(networks) == len(network.report["partitions"]) > 1
    assert {each["cores"] for each in networks if each["name"].startswith("SLS")} == {3}


def test_a_mixed_host_gives_the_cpu_only_what_the_device_cannot_lower(tmp_path):
    (tmp_path / "devices.yaml").write_text("- backendName: NNPI\n- backendName: CPU\n")
    text = "m (float[2, 3, 3] x) => (float[2, 3, 3] y) { a = MatMul (x, x)  b = Sin (a)  y = Elu (b) }"
    settings = "runtime.device_file=devices.yaml", "pipeline.disable=FuseGelu"
    network = compiled(model(text), *settings)
    np.testing.assert_allclose(output(network), output(compiled(model(text))), atol=1e-5)
    assert [each["backend"] for each in network.report["partitions"]] == ["NNPI", "CPU", "NNPI"]
    without = compiled(model(text), *settings, "nnpi.disable_transforms=true").report
    assert [each["backend"] for each in without["partitions"]] == ["CPU", "NNPI"]
    assert "nnpi.disable_transforms" not in without["inert_flags"]


@pytest.mark.parametrize("delayed", ["false", "true"])
def test_a_saved_dag_keeps_its_pieces(delayed):
    text = "m (float[2, 8] x) => (float[2, 512] y) { fc = Gemm <transB = 1> (x, w, b)  y = Relu (fc) }"
    settings = (
        "nnpi=parallel",
        "onnxifi=save_dag",
        NNPI,
        f"generic.delay_and_record_constant_modification={delayed}",
    )
    first = compiled(model(text, w=normal(512, 8), b=normal(512)), *settings)
    [saved] = first.report["files"]
    loaded = compiled(saved, NNPI)
    np.testing.assert_array_equal(output(loaded), output(first))
    assert loaded.report["nodes"]["FullyConnected"] == 4


def test_fewer_cores_take_longer_in_the_model():
    def modelled(*settings):
        return compiled("example:cnn", NNPI, *settings).report["partitions"][0]["modelled_ms"]

    assert modelled("generic.backend_specific_opts=NNPI_IceCores=3") > modelled()


def test_the_option_sizes_a_device_only_if_the_flag_does_not():
    option = "generic.backend_specific_opts=NNPI_DeviceMemory=16"
    assert "generic.backend_specific_opts" in compiled("example:cnn", NNPI, option).report["inert_flags"]
    with pytest.raises(glowcfg.Error, match="16,384"):
        compiled("example:cnn", NNPI, option, "runtime.nnpi_memory=0")


def test_a_failed_request_leaves_the_network_usable():
    network = compiled("example:dlrm", NNPI)
    inputs = network.seeded_inputs()
    expected = network.run(inputs)["probability"]
    with pytest.raises(glowcfg.Error, match=r"input 'indices2' holds \d+, which does not fit"):
        network.run(inputs | {"indices2": inputs["indices2"] + 2**32})
    np.testing.assert_array_equal(network.run(inputs)["probability"], expected)
