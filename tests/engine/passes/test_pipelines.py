"""The built-in pipelines, editing, and Glow's pipeline file."""

from dataclasses import replace

import pytest

from glowcfg.engine.passes.names import GLOW_PASSES
from glowcfg.engine.passes.pipeline import CompilationMode, Convergence, DceMode, Entry, Pipeline
from glowcfg.engine.passes.pipeline_file import built_in, dumps, load
from glowcfg.errors import SettingsError
from tests.conftest import ROOT

# As Glow's own YAML writer lays it out.
GLOW_FILE = """\
---
- passName:        SinkCode
  convergenceMode: until_fixed_point
  enabledCompilationModes: [ infer, train ]
  dceMode:         before_pass
- passName:        DCE
  convergenceMode: one_pass
  enabledCompilationModes: [ infer ]
  dceMode:         none
...
"""
SINK = Entry("SinkCode", Convergence.UNTIL_FIXED_POINT)
DCE = Entry("DCE", modes=frozenset({CompilationMode.INFER}), dce=DceMode.NONE)


@pytest.fixture
def loaded(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
        return load(tmp_path / "p.yaml")

    return from_text


def test_the_built_in_pipelines_have_glows_sizes():
    names = {name: [entry.name for entry in built_in(name)] for name in ("default", "fp16", "fold")}
    assert [(len(each), len(set(each))) for each in names.values()] == [(50, 41), (5, 4), (8, 8)]
    assert len(set().union(*names.values())) == 46


@pytest.mark.parametrize("name", ["default", "fp16", "fold"])
def test_a_built_in_pipeline_is_also_a_pipeline_file(name):
    assert load(ROOT / "conf" / "pipeline" / "passes" / f"{name}.yaml") == built_in(name)


def test_the_default_pipelines_special_entries():
    assert [line for line in str(built_in("default")).splitlines() if "(" in line] == [
        "2. SinkCode (until a fixed point)",
        "8. TransposeConstants (infer only)",
        "31. OptimizeQuantization (until a fixed point)",
        "41. SinkCode (until a fixed point)",
        "42. FoldArithmeticChainUnderConvIntoBN (infer only)",
        "43. FoldBatchNormalizationWithArithmeticChain (infer only)",
        "44. OptimizeBatchNorm (until a fixed point, infer only)",
        "47. HoistCode (until a fixed point)",
        "48. SinkReshapes (until a fixed point)",
        "50. DCE (without DCE first)",
    ]


def test_edits_give_new_pipelines_that_compare_by_every_field():
    one = Pipeline((SINK,))
    assert one.push_back(DCE) == Pipeline((DCE,)).push_front(SINK) != one.push_front(DCE)
    assert one.push_back(DCE).push_back(SINK).without("SinkCode") == Pipeline((DCE,))
    assert one == Pipeline((SINK,))
    changes = {"name": "CSE", "convergence": Convergence.ONE_PASS, "modes": frozenset(), "dce": DceMode.NONE}
    assert all(replace(SINK, **{field: value}) != SINK for field, value in changes.items())


def test_any_pipeline_survives_dumping_and_loading(loaded):
    every_pass = Pipeline(tuple(Entry(name, modes=frozenset(), dce=DceMode.NONE) for name in GLOW_PASSES))
    for pipeline in (built_in("default"), every_pass, Pipeline()):
        assert loaded(dumps(pipeline)) == pipeline


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GLOW_FILE, "utf-8"),
        (GLOW_FILE.replace("\n", " \r\n\r\n"), "utf-8-sig"),
        (GLOW_FILE, "utf-16"),
        (GLOW_FILE.upper(), "utf-8"),
        (GLOW_FILE.replace("---", "# mine").replace("...", "").replace("SinkCode", "'SinkCode '"), "utf-8"),
    ],
)
def test_glows_file_loads_however_it_was_saved(loaded, text, encoding):
    assert loaded(text, encoding) == Pipeline((SINK, DCE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SinkCode", "SinkCod", r"p.yaml:2: .*'SinkCod': expected a pass .* Did you mean SinkCode\?"),
        ("SinkCode", "Lower", "p.yaml:2: .*'Lower': expected a pass"),
        ("SinkCode", "[a]", "p.yaml:2: .*passName cannot be"),
        ("SinkCode", '"\\e[2J"', r"cannot be '\\x1b\[2J"),
        ("until_fixed_point", "twice", "p.yaml:3: .* expected one of one_pass, until_fixed_point"),
        ("[ infer ]", "{ infer }", r"p.yaml:8: .*enabledCompilationModes cannot be .* list"),
        ("train", "trian", r"p.yaml:4: .*Did you mean train\?"),
        ("none", "before_pass", "p.yaml:6: .*DCE cannot run before itself"),
        ("  dceMode:         none\n", "", "p.yaml:6: .*dceMode is required"),
        ("dceMode:         none", "dce: none", "p.yaml:9: there is no key .*dce"),
        ("dceMode:         none", "dceMode: none\n  dcemode: none", "p.yaml:10: .*dceMode is given twice"),
        ("...", "- CSE", "p.yaml:10: .*expected a mapping with the keys"),
        ("passName: ", "passName: !!python/name:os.getcwd ", "p.yaml:2: .*tag"),
        ("infer,", "[infer,", "not valid YAML"),
        (GLOW_FILE, "", "p.yaml:1: expected a list of passes"),
        (GLOW_FILE, "passes: []", "p.yaml:1: expected a list of passes"),
        ("convergenceMode", "convergence", "2 mistakes"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(loaded, old, new, message):
    with pytest.raises(SettingsError, match=message):
        loaded(GLOW_FILE.replace(old, new))
