import codecs
from pathlib import Path

import numpy as np
import pytest
import yaml

import glowcfg
from glowcfg.engine.precision import profile_file
from glowcfg.engine.precision.histograms import Histogram
from glowcfg.engine.tools.calibration import calibrate
from tests.engine.onnx.support import configuration, floats
from tests.engine.precision.support import model_of, output

SAMPLE = Path(__file__).with_name("profile_1.yaml")
MODEL = model_of("net (float[N,2] x) => (float[N,1] y) { [fc1] y = MatMul (x, w) }", w=floats(2, -1)[:, None])
INPUTS = {"x": floats(-1.5, 0.25, 2.25, 1).reshape(2, 2)}


def load(tmp_path, content):
    (tmp_path / "p.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return profile_file.load(tmp_path / "p.yaml")


def test_the_stored_sample_is_still_written_and_still_fits_its_model(tmp_path):
    written = calibrate(MODEL, [INPUTS], tmp_path / "p.yaml", configuration("quantization.histogram_bins=10"))
    assert written.read_text() == SAMPLE.read_text()
    y = output(MODEL, INPUTS, f"quantization.load_profile={SAMPLE}")
    np.testing.assert_allclose(y, [[-3.25], [3.5]], atol=0.05)


def test_it_is_glows_three_documents():
    version, hash, entries = yaml.safe_load_all(SAMPLE.read_text())
    assert (list(version), list(hash)) == (["GlowToolsVersion"], ["GraphPreLowerHash"])
    counts = [1, 0, 0, 0, 1, 0, 1, 0, 0, 1]
    assert entries[0] == {"NodeOutputName": "x:0", "Min": -1.5, "Max": 2.25, "Histogram": counts}


@pytest.mark.parametrize("name", ["it's: #1", "données/图", "a\nb\x1b", " padded ", "null", "😀" * 99])
def test_any_name_and_number_survives(tmp_path, name):
    low, high = float(np.finfo(np.float32).min), float(np.float32(1e-30))
    text = profile_file.dumps(profile_file.Profile(2**64 - 1, {name: Histogram(low, high, np.ones(2))}))
    profile = load(tmp_path, text)
    assert "e-" not in text
    assert (profile.model_hash, list(profile.histograms)) == (2**64 - 1, [name])
    assert floats(profile.histograms[name].low, profile.histograms[name].high).tolist() == [low, high]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: text.replace("Min", "MIN").replace("Histogram", "histogram"),
        lambda text: "# calibrated on Monday\n" + text.replace("...\n", "").rstrip(),
        lambda text: text.replace("glowcfg profile 1", ""),
        lambda text: text.replace("-1.5", "'-15e-1'"),
    ],
)
def test_a_file_as_editors_save_it(tmp_path, edit):
    assert profile_file.dumps(load(tmp_path, edit(SAMPLE.read_text()))) == SAMPLE.read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Min: -1.5", "Min: 7", r":8: .*Min is 7, which is above Max"),
        ("Min: -1.5", "Min: -1,5", r":9: .*Min cannot be .*expected a finite number"),
        ("Min: -1.5", "Min: .nan", r":9: .*Min cannot be .*expected a finite number"),
        ("Min: -1.5", "Minn: -1.5", r":9: there is no key .*Did you mean .*Min\?"),
        ("  Min: -1.5\n", "", r":8: .*Min is required"),
        ("Max: 2.25", "Min: 2.25", r":10: duplicate key Min"),
        ("  Min: -1.5", "\tMin: -1.5", r":9: not valid YAML.*not tabs"),
        ("[ 1, 0", "[ -1, 0", r":11: .*Histogram .*none of them negative"),
        ("[ 1, 0", "[ [ 1 ], 0", r":11: .*expected a list of counts"),
        ("[ 1, 0", "[" * 100_000, r":11: "),
        ("fc1:0", "x:0", r":12: .*x:0.* has an earlier entry"),
        ("0x", "0y", r":5: GraphPreLowerHash must be a number"),
        ("profile 1", "profile 2", r":2: .*a later glowcfg wrote this"),
        ("---\nGlowToolsVersion: 'glowcfg profile 1'\n...\n", "", r":1: expected three YAML documents"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(glowcfg.SettingsError, match=r"p\.yaml" + message):
        load(tmp_path, SAMPLE.read_text().replace(old, new, 1))


def test_a_missing_file_says_how_to_make_it(tmp_path):
    with pytest.raises(glowcfg.SettingsError, match=r"cannot read .*quantization=profile"):
        profile_file.load(tmp_path / "absent.yaml")
