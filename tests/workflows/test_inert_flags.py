import warnings

import numpy as np
import pytest

import glowcfg
from glowcfg.composition.config import snapshot_of
from glowcfg.engine.flags import FLAGS
from glowcfg.engine.inert_flags import scope_of
from glowcfg.reads.prerequisites import unmet_needs
from tests.effects.table import mlp, model
from tests.workflows.models import concat_of_tanh

DEFAULTS = glowcfg.GlowConfig()
KEYS = list(snapshot_of(DEFAULTS).registry.flags)


def compiled(made, *settings, **options):
    """The report, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        report = glowcfg.compile(made, glowcfg.compose(settings), **options).report
    return report, [str(each.message) for each in caught]


@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        ("fp16.clip_to_fp16=true", "it needs fp16.convert_to_fp16. Add fp16.convert_to_fp16=true."),
        ("nnpi.num_parallel_chunks=4", "it is for NNPI devices. Add onnxifi.backend_name=NNPI."),
        (
            "generic.sink_tanh_below_concat=true",
            "it acts on a Concat whose inputs are all Tanh, and nothing in this model matched. Leave it out.",
        ),
        ("torch_glow.imaginary_flag=true", "it is only a placeholder. Leave it out."),
    ],
)
def test_the_warning_gives_the_reason_and_the_fix(setting, warning):
    key = setting.partition("=")[0]
    report, warned = compiled(mlp(), setting)
    assert report["inert_flags"] == [key]
    assert warned == [f"{key} did nothing: {warning}"]


def test_a_flag_that_acted_is_not_listed():
    report, warned = compiled(concat_of_tanh(), "generic.sink_tanh_below_concat=true", strict=True)
    assert report["nodes"]["Tanh"] == 1 and report["inert_flags"] == warned == []


def test_options_and_presets_do_not_nag(tmp_path):
    integers = model("m (int64[2] x) => (int64[2] y) { y = Add (x, x) }")
    (tmp_path / "preset").mkdir()
    (tmp_path / "preset/mine.yaml").write_text("nnpi: {num_parallel_chunks: 4}\n")
    settings = "fp16=clip", "--config-dir", str(tmp_path), "preset=mine"
    report, warned = compiled(integers, *settings, strict=True)
    assert report["inert_flags"] == warned == []
    report, _ = compiled(integers, *settings, "nnpi.num_parallel_chunks=2")
    assert report["inert_flags"] == ["nnpi.num_parallel_chunks"]


def test_a_file_and_the_environment_are_the_users_own(tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text("fp16: {clip_to_fp16: true}\n")
    monkeypatch.setenv("FLAGS_glow_nnpi_num_parallel_chunks", "4")
    report, _ = compiled(mlp(), "--config", str(tmp_path / "mine.yaml"))
    assert report["inert_flags"] == ["fp16.clip_to_fp16", "nnpi.num_parallel_chunks"]


def test_strict_refuses_all_of_them_at_once():
    with pytest.raises(
        ValueError, match=r"(?s)strict.*clip_to_fp16 did nothing.*num_parallel_chunks did nothing"
    ):
        compiled(mlp(), "fp16.clip_to_fp16=true", "nnpi.num_parallel_chunks=4", strict=True)
    with glowcfg.Host(DEFAULTS.replace({"fp16.clip_to_fp16": True})) as host:
        with pytest.raises(glowcfg.SettingsError, match="strict"):
            host.add("m", mlp(), strict=True)
        assert not host.networks and host.statistics()["devices"][0]["used"] == 0


def test_open_shapes_are_answered_for_when_they_bind():
    made = model("m (float[n] x) => (float[n] y) { y = Tanh (x) }")
    config = DEFAULTS.replace({"fp16.clip_to_fp16": True})
    network, strict = glowcfg.compile(made, config), glowcfg.compile(made, config, strict=True)
    with pytest.warns(glowcfg.SettingsWarning) as caught:
        for size in 1, 2:
            network.run({"x": np.ones(size, np.float32)})
    assert [each.filename for each in caught] == [__file__]
    for _ in range(2):
        with pytest.raises(glowcfg.SettingsError, match="strict"):
            strict.run({"x": np.ones(1, np.float32)})


def test_a_flag_that_waits_for_a_run_is_not_warned_of(tmp_path):
    network = glowcfg.compile(mlp(), DEFAULTS.replace({"onnxifi.save_io": True}), out=tmp_path, strict=True)
    assert network.report["inert"]["onnxifi.save_io"]["reason"] == "it acts only when the network runs"
    network.run(network.seeded_inputs())
    assert network.report["inert_flags"] == []


def test_each_flag_states_its_scope():
    assert all(scope_of(key).acts_on for key in KEYS)


def test_the_suggested_settings_meet_a_flags_needs():
    spoilt = DEFAULTS.replace({"onnxifi.backend_name": "Interpreter", "pipeline.optimize": False})
    for key in KEYS:
        settings = [each.split("=") for need in FLAGS[key].options.get("needs", ()) for each in need.settings]
        unmet = unmet_needs(spoilt.replace(dict(settings)), FLAGS[key])
        assert [need.reason for need in unmet if need.settings] == [], key
