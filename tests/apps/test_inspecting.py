"""The commands that show a program's settings, with its own resolvers, schemas and search path."""

import pytest
import yaml

from tests.apps.test_running import HEAD, MAIN, OWN, write_program
from tests.conftest import uses_hydra_main

pytestmark = uses_hydra_main


def ask(project, *arguments, app="train.py"):
    return project.glowcfg(*arguments, "--app", app, "--format", "json")


@pytest.mark.parametrize("resolve", [[], ["--resolve"]])
def test_config_is_hydras_tree(training, resolve):
    overrides = ["experiment=long", "trainer.clip=2", "+tags=[a,${name}]", "~model.goal", *resolve]
    theirs = yaml.safe_load(training.start("train.py", "--cfg", "job", *overrides).out)
    assert repr(ask(training, "config", *overrides).json) == repr(theirs)
    assert not (training.path / "outputs").exists()


def test_explain_follows_a_dataclass_a_file_and_an_argument(training):
    found = ask(training, "explain", "trainer.max_epochs", "experiment=long", "trainer.max_epochs='7'").json
    assert found["value"] == 7
    assert [(it["origin"], it["value"]) for it in found["history"]] == [
        ("trainer=default (train.py:16)", 10),
        ("experiment=long (conf/experiment/long.yaml:4)", 30),
        ("command line trainer.max_epochs='7'", 7),
    ]


def test_the_other_commands(training):
    rows = {it["key"]: it for it in ask(training, "flags", "experiment=long").json}
    assert (rows["optimizer.lr"]["default"], rows["optimizer.lr"]["value"]) == (0.1, 0.05)
    assert rows["name"]["doc"] == "Names the run's folder."
    groups = {it["name"]: [each["name"] for each in it["options"]] for it in ask(training, "groups").json}
    assert groups["trainer"] == ["default"] and groups["experiment"] == ["long"]
    assert "optimizer.lr" in training.glowcfg("diff", "", "base_lr=1", "--app", "train.py").out
    assert "patience" in training.glowcfg("schema", "--app", "train.py").out
    assert "trainer.patience=" in training.glowcfg("completion", "bash", "--app", "train.py").out


def test_validate_holds_each_option_to_the_schema(training):
    assert training.glowcfg("validate", "--app", "train.py").status == 0
    training.write({"conf/experiment/bad.yaml": "# @package _global_\ntrainer:\n  max_epochs: many\n"})
    done = training.glowcfg("validate", "--app", "train.py")
    assert done.status == 2 and "experiment/bad" in done.err and "Integer" in done.err


def test_the_schema_refuses_an_override(training):
    done = ask(training, "config", "trainer.clip=wide")
    assert done.status == 2 and "trainer.clip" in done.err and "Float" in done.err
    assert "Did you mean" in ask(training, "config", "model=lin").err


def test_a_structured_primary_config(project):
    before = """
import enum, pathlib
from dataclasses import dataclass, field
from typing import Any
from hydra.core.config_store import ConfigStore
class Color(enum.Enum):
    RED = 1
    BLUE = 2
@dataclass
class Cache:
    size: int = 1
    days: int = 2
@dataclass
class Top:
    defaults: list[Any] = field(default_factory=lambda: ["_self_", {"db": "???"}])
    db: Any = "???"
    color: Color = Color.RED
    home: pathlib.Path = pathlib.Path("here")
    cache: Cache | None = None
    by_color: dict[Color, int] = field(default_factory=lambda: {Color.RED: 1})
    label: str = "${color} ${by_color}"
ConfigStore.instance().store(name="top", node=Top)
ConfigStore.instance().store(group="db", name="small", node={"rows": 3})
ConfigStore.instance().store(group="cache", name="big", node={"size": 5})
"""
    write_program(
        project, "cfg.color, cfg.cache.size", before=before, decorator="@hydra.main(None, 'top', None)\n"
    )
    overrides = ["db=small", "color=BLUE", "+cache=big"]
    assert ask(project, "config", "--resolve", *overrides, app="app.py").json == {
        "db": {"rows": 3},
        "color": "BLUE",
        "home": "here",
        "cache": {"size": 5, "days": 2},
        "by_color": {"RED": 1},
        "label": "Color.BLUE {<Color.RED: 1>: 1}",
    }
    assert "db" in ask(project, "config", app="app.py").err
    assert [it["name"] for it in ask(project, "groups", app="app.py").json] == ["cache", "db"]
    done = project.glowcfg("run", "--app", "app.py", *overrides, "home=there", "--out", "kept")
    assert project.record("kept")["report"]["inert_flags"] == ["home"], done.err


def test_the_search_path_of_a_project_in_folders(project, monkeypatch):
    """Its root is set on import, a plugin and a package add folders, and `main` has another decorator."""
    source = f"""{HEAD}import io
root = os.path.dirname(os.path.dirname(__file__))
sys.path.insert(0, root)
os.environ["PROJECT_ROOT"] = root
os.chdir(root)
os.write(1, b"noise")
sys.stdout = io.TextIOWrapper(sys.stdout.buffer)
from sibling import timed
@hydra.main(version_base=None, config_path="../configs", config_name="train.yaml")
@timed
def main(cfg): print("ran")
if __name__ == "__main__":
    main()
"""
    project.write(
        {
            "repo/src/train.py": source,
            "repo/src/sibling.py": "from functools import wraps\ntimed = lambda f: wraps(f)(lambda c: f(c))",
            "repo/src/hydra_plugins/mine.py": """
                import os
                from hydra.plugins.search_path_plugin import SearchPathPlugin
                class Mine(SearchPathPlugin):
                    def manipulate_search_path(self, search_path):
                        search_path.append("mine", "file://" + os.environ["PROJECT_ROOT"] + "/more")
            """,
            "repo/more/db/far.yaml": "port: 1",
            "repo/shared/__init__.py": "",
            "repo/shared/log/quiet.yaml": "level: 2",
            "repo/other/eval.yaml": "evaluates: true",
            "extra/cache/big.yaml": "size: 3",
            "repo/configs/train.yaml": """
                defaults: [{db: far}, {log: quiet}, _self_]
                root: ${oc.env:PROJECT_ROOT}
                token: ${oc.env:MY_TOKEN}
                late: ${registered_in_main:}
                folder: ${hydra:runtime.output_dir}
                job: ${hydra:job.name}
                hydra:
                  searchpath: [pkg://shared]
            """,
        }
    )
    monkeypatch.setenv("MY_TOKEN", "hush")
    app = "repo/src/train.py"
    done = ask(project, "flags", "--config-dir", str(project.path / "extra"), "+cache=big", app=app)
    rows = {it["key"]: it for it in done.json}
    assert "repo/more/db/far.yaml:1" in rows["db.port"]["origin"]
    assert "repo/shared/log/quiet.yaml:1" in rows["log.level"]["origin"]
    assert "extra/cache/big.yaml:1" in rows["cache.size"]["origin"]
    assert (rows["root"]["value"], rows["job"]["value"]) == (str(project.path / "repo"), "train")
    assert "hush" not in done.out and "ran" not in done.err and "noise" in done.err
    assert rows["folder"]["value"] == "${hydra:runtime.output_dir}"
    errors = ask(project, "config", "--resolve", app=app).err
    assert "no resolver registered_in_main" in errors and "only a running job" in errors
    assert ask(project, "config", "-cp", "../other", "-cn", "eval", app=app).json == {"evaluates": True}


def test_a_glowcfg_program(project):
    project.write({"app.py": OWN})
    assert ask(project, "config", "port=2", app="app.py").json == {"port": 2, "spare": 0}
    assert ask(project, "explain", "port", "--port=3", app="app.py").json["value"] == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("print(1)", "has no Hydra or glowcfg entry point"),
        (f"{HEAD}{MAIN}def main(cfg): pass", "has no Hydra or glowcfg entry point"),
        (
            "import os\nimport absent_module",
            "fails on import, before its entry point: line 2: ModuleNotFound",
        ),
        ("def (", "SyntaxError"),
        ("raise SystemExit('no licence')", "ends with status 1 before its entry point: no licence"),
        (f"{HEAD}{MAIN}def main(cfg): pass\nmain()", "conf"),
    ],
)
def test_a_script_that_cannot_be_inspected(project, source, message):
    project.write({"app.py": source})
    done = ask(project, "config", app="app.py")
    assert (done.status, done.out) == (2, "") and message in done.err and "Traceback" not in done.err


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.py", "no file absent.py"), ("conf", "is a folder"), ("conf/train.yaml", "is a config")],
)
def test_what_is_no_script(training, name, message):
    done = training.glowcfg("run", "--app", name)
    assert done.status == 2 and message in done.err


def test_a_misspelt_command(training):
    assert "Did you mean run?" in training.glowcfg("runn", "--app", "train.py").err


def test_running_a_script_without_an_entry_point(project):
    project.write({"plain.py": "print(1)", "broken.py": "import absent_module"})
    done = project.glowcfg("run", "--app", "plain.py")
    assert done.status == 2 and "no Hydra or glowcfg entry point" in done.err
    done = project.glowcfg("run", "--app", "broken.py")
    assert done.status == 1 and "ModuleNotFoundError" in done.err and "glowcfg/apps" not in done.err
    assert "broken.py fails on import" in done.err
