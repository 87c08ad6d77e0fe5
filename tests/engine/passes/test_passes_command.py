import json

import pytest

from glowcfg.engine.commands.main import main
from glowcfg.engine.passes.names import GLOW_PASSES
from glowcfg.engine.passes.pipeline_file import built_in, load


@pytest.fixture
def passes(capsys):
    def output(*arguments):
        assert main(["passes", *arguments]) == 0
        return capsys.readouterr().out

    return output


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ([], [50, 5, 8]),
        (["pipeline=none"], [0, 0, 0]),
        (["pipeline.disable=OptimizeReshape,OptimizeClips"], [45, 4, 7]),
        (["pipeline.mode=train"], [46, 5, 8]),
        (["pipeline.stop_after=11"], [3, 0, 8]),
    ],
)
def test_json_has_the_pipelines_as_they_will_run(passes, settings, sizes):
    document = json.loads(passes(*settings, "--format", "json"))
    assert [len(document[name]) for name in ("default", "fp16", "fold")] == sizes


def test_an_entry_is_as_in_glows_file(passes):
    document = json.loads(passes("--format", "json", "generic.sink_tanh_below_concat=true"))
    assert document["default"][1] == {
        "passName": "SinkCode",
        "convergenceMode": "until_fixed_point",
        "enabledCompilationModes": ["infer", "train"],
        "dceMode": "before_pass",
    }
    assert document["backend"][-1]["passName"] == "SinkConversions"


def test_yaml_is_a_file_that_can_be_given_back(passes, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(passes("--format", "yaml", "pipeline.disable=CSE"))
    assert load(path) == built_in("default").without("CSE")
    assert passes("--format", "yaml", f"pipeline.file={path}") == path.read_text()


def test_text_fits_80_columns_and_names_every_pass(passes, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = passes()
    assert max(map(len, text.splitlines())) <= 80
    assert all(name in text for name in GLOW_PASSES)


def test_a_misspelt_pass_is_refused(capsys):
    assert main(["passes", "pipeline.disable=SinkCod"]) == 2
    assert "Did you mean SinkCode?" in capsys.readouterr().err
