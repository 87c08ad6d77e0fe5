"""`bisect --app`, on a glowcfg program and on an unedited Hydra program."""

import random
from pathlib import Path

import pytest

from glowcfg.experiments.changes import changes_between, with_changes
from tests.conftest import uses_hydra_main
from tests.experiments.programs import write_program

JSON = "--format=json"
SLOW_HYDRA = pytest.param("hydra", marks=[uses_hydra_main, pytest.mark.large])


@pytest.mark.parametrize("kind", ["declared", SLOW_HYDRA])
def test_one_line_among_64_in_a_file_takes_at_most_16_runs(app, kind):
    big = write_program(kind)
    [file] = Path("conf").glob("*/big.yaml")
    file.write_text(file.read_text() + "extra:\n" + "".join(f"  k{n}: {n}\n" for n in range(60)))
    found = app("bisect", big, JSON).json
    assert found["culprits"] == ["model.width"] and found["runs"] <= 16
    assert found["fault"] == "exit status 1: MemoryError: 512 is too wide"
    assert "big.yaml:6" in found["settings"][0]["origin"]
    assert len(Path("runs").read_text().split()) == found["runs"]


@pytest.mark.large
@pytest.mark.parametrize("kind", ["declared", SLOW_HYDRA])
def test_a_pair_of_which_one_comes_with_an_option(app, kind):
    write_program(kind)
    found = app("bisect", "model=deep", "half=true", JSON).json
    assert sorted(found["culprits"]) == ["half", "model.depth"]


@pytest.mark.large
@pytest.mark.parametrize("kind", ["declared", SLOW_HYDRA])
def test_a_good_record_finds_what_was_edited_in_a_file_since(app, kind):
    write_program(kind)
    assert app("run", "--out", "good", "model=deep", "lr=0.5").status == 0
    Path("conf/model/deep.yaml").write_text("\nwidth: 999\ndepth: 9\n")
    found = app("bisect", "model=deep", "--good", "good", JSON).json
    assert found["culprits"] == ["model.width"] and "deep.yaml:2" in found["settings"][0]["origin"]
    assert sorted(found["trials"][0]["settings"]) == ["lr=0.1", "model.width=999"]


@pytest.mark.large
@pytest.mark.parametrize("kind", ["declared", SLOW_HYDRA])
def test_good_settings_are_not_searched(app, kind):
    write_program(kind)
    found = app("bisect", "model=deep", "half=true", "lr=1", "--good", "model=deep lr=2", JSON).json
    assert found["culprits"] == ["half"] and len(found["trials"][0]["settings"]) == 2


@pytest.mark.large
@uses_hydra_main
def test_hydras_own_setting_and_required_ones(app):
    write_program("hydra")
    config = Path("conf/config.yaml")
    config.write_text(config.read_text().replace("model: small", "model: ???").replace("lr: 0.1", "lr: ???"))
    Path("work.py").write_text(
        Path("work.py").read_text().replace("    loss =", "    open('work.py')\n    loss =")
    )
    found = app("bisect", "model=small", "lr=1", "seed=1", "hydra.job.chdir=true", JSON).json
    assert found["culprits"] == ["hydra.job.chdir"] and "required model=small lr=1" in found["remarks"][0]


@pytest.mark.large
@uses_hydra_main
def test_an_experiment_that_chooses_another_target_is_searched_with_that_targets_keys(app):
    write_program("hydra")
    files = {
        "work.py": "from hydra.utils import instantiate\ndef work(config):\n    instantiate(config.model)\n",
        "parts.py": "def small(width): pass\ndef deep(depth, heads):\n    assert heads < 5\n",
        "conf/model/small.yaml": "_target_: parts.small\nwidth: 1\n",
        "conf/model/deep.yaml": "_target_: parts.deep\ndepth: 1\nheads: 1\n",
        "conf/experiment/big.yaml": (
            "# @package _global_\ndefaults:\n  - override /model: deep\nmodel:\n  heads: 9\n  depth: 3\n"
        ),
    }
    for name, text in files.items():
        Path(name).write_text(text)
    found = app("bisect", "+experiment=big", JSON).json
    assert found["culprits"] == ["model.heads"] and "big.yaml:5" in found["settings"][0]["origin"]
    assert found["runs"] <= 12


@uses_hydra_main
def test_the_line_of_a_hydra_experiment(app):
    big = write_program("hydra")
    Path("conf/experiment/big.yaml").write_text("# @package _global_\nseed: 1\nmodel:\n  width: 512\n")
    [culprit] = app("bisect", big, JSON).json["settings"]
    assert culprit["setting"] == "model.width=512" and "big.yaml:4" in culprit["origin"]


@pytest.mark.large
@uses_hydra_main
def test_a_mapping_that_replaces_a_null_is_searched_by_its_lines(app):
    big = write_program("hydra")
    config = Path("conf/config.yaml")
    config.write_text(config.read_text().replace("extra: {}", "extra: null"))
    Path("conf/experiment/big.yaml").write_text("# @package _global_\nextra:\n  a: 1\n  b: 2\n  c: 3\n")
    Path("work.py").write_text(
        "def work(it):\n    assert not (it.extra and it.extra.get('b') and it.extra.c)\n"
    )
    found = app("bisect", big, JSON).json
    assert found["culprits"] == ["extra.b", "extra.c"] and "big.yaml:4" in found["settings"][0]["origin"]
    assert [it.partition(" may only")[0] for it in found["remarks"]] == ["extra.c=3"]


@pytest.mark.large
@uses_hydra_main
def test_an_experiment_is_named_too_if_its_setting_for_hydra_is_needed(app):
    big = write_program("hydra")
    Path("conf/experiment/big.yaml").write_text(
        "# @package _global_\nseed: 1\nlr: 1\nhydra: {job: {chdir: true}}\n"
    )
    Path("work.py").write_text("def work(config):\n    config.seed and open('work.py')\n")
    found = app("bisect", big, JSON).json
    assert found["culprits"] == ["experiment", "seed"] and "Hydra's own settings" in found["remarks"][0]


@pytest.mark.large
@uses_hydra_main
def test_a_good_record_finds_keys_that_have_changed_places(app):
    write_program("hydra")
    Path("work.py").write_text("def work(config):\n    assert list(config.model) == ['width', 'depth']\n")
    app("run", "--out", "good")
    Path("conf/model/small.yaml").write_text("depth: 2\nwidth: 8\n")
    found = app("bisect", "lr=1", "--good", "good", JSON).json
    assert found["settings"] == [
        {"setting": "the order of the keys in model", "origin": "it was width, depth"}
    ]


def test_the_blame_falls_on_the_variable_that_an_interpolation_reads_and_no_secret_is_shown(app, declared):
    Path("conf/config.yaml").write_text("model:\n  width: ${seed}\n")
    found = app("bisect", "token=hunter2", JSON, FLAGS_seed="200")
    assert found.json["settings"] == [{"setting": "seed=200", "origin": "environment FLAGS_seed"}]
    assert "hunter2" not in found.out + found.err


def test_a_mistake_in_the_settings_runs_nothing(app, declared):
    found = app("bisect", "model.widht=1")
    assert found.status == 2 and "Did you mean model.width" in found.err and not Path("multirun").exists()


def test_all_the_changes_between_two_trees_lead_from_one_to_the_other():
    chance = random.Random(0)

    def tree(depth):
        keys = chance.sample(["a", "b", "c", 1], chance.randint(0, 3))
        return {
            key: tree(depth - 1) if depth and chance.random() < 0.5 else chance.choice([0, True, None, [1]])
            for key in keys
        }

    for _ in range(500):
        before, after = tree(3), tree(3)
        changes = list(changes_between(before, after, by_leaf=True))
        assert with_changes(before, changes) == after
        between = with_changes(before, chance.sample(changes, len(changes) // 2))
        undone = list(changes_between(after, between))
        assert with_changes(after, undone) == between
