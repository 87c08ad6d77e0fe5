"""`glowcfg run --app train.py` is `python train.py`, and then some."""

import json
import os
import re
import subprocess
import sys
import tempfile

import pytest
import yaml
from omegaconf import OmegaConf

from glowcfg import SettingsError
from glowcfg.apps.job import apply_edits
from glowcfg.experiments.changes import Edit
from tests.apps.test_tracking import Typed
from tests.conftest import uses_hydra_main

pytestmark = uses_hydra_main
notes_reads = pytest.mark.skipif(
    os.statvfs(tempfile.gettempdir()).f_flag & os.ST_NOATIME,
    reason="the file system keeps no times of access",
)

HEAD = "import atexit, os, signal, subprocess, sys, threading, time, warnings\n"
HEAD += "import hydra\nfrom omegaconf import OmegaConf\n"
MAIN = '@hydra.main(version_base=None, config_path="conf", config_name="config")\n'
CONFIG = "lr: 0.1\ntrainer:\n  max_epochs: 10\n  layer1: 4\nhydra:\n  run:\n    dir: out\n"


def write_program(project, body, *, before="", after="main()", decorator=MAIN, config=CONFIG):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    source = f"{HEAD}{before}\n{decorator}def main(cfg):\n{lines}\n{after}\n"
    project.write({"app.py": source, "conf/config.yaml": config})


def run(project, *arguments):
    return project.glowcfg("run", "--app", "app.py", *arguments)


def run_folders(folder):
    """What the jobs wrote, without what differs by the folder or the time."""
    files = (path for top in ("outputs", "multirun") for path in (folder / top).rglob("*") if path.is_file())
    return {str(it.relative_to(folder)): it.read_text().replace(str(folder), "") for it in files}


@pytest.mark.parametrize(
    "arguments",
    [
        ["experiment=long", "trainer.clip=1"],
        ["-m", "base_lr=0.1,0.3", "name=swept"],
        ["-m", "base_lr=0.3", "hydra/launcher=joblib", "hydra.launcher.n_jobs=1"],
        ["trainer.max_epochs=many"],
    ],
    ids=["single", "sweep", "joblib", "mistake"],
)
def test_the_training_program_behaves_as_under_python(training, arguments, monkeypatch, tmp_path_factory):
    other = tmp_path_factory.mktemp("python")
    subprocess.run(["cp", "-r", f"{training.path}/.", other], check=True)
    command = [sys.executable, "-W", "ignore", "train.py", *arguments]
    usual = subprocess.run(command, cwd=other, capture_output=True, text=True)
    ours = training.glowcfg("run", "--app", "train.py", *arguments)

    def timeless(text):
        return re.sub(r"\[\d{4}-.*?\]", "", text)

    assert (ours.status, timeless(ours.out), ours.err) == (
        usual.returncode,
        timeless(usual.stdout),
        usual.stderr,
    )
    theirs, files = run_folders(other), run_folders(training.path)
    assert {name: text for name, text in files.items() if name in theirs} == theirs
    configs = [name for name in theirs if name.endswith(".hydra/config.yaml")]
    assert files.keys() - theirs.keys() == {name.replace("config.yaml", "origins.yaml") for name in configs}


def test_the_run_folder_and_the_record(training):
    done = training.glowcfg("run", "--app", "train.py", "experiment=long", "+max_epochs=3", "--out", "kept")
    assert done.status == 0
    assert "max_epochs did nothing" in done.err and "read is trainer.max_epochs" in done.err
    origins = yaml.safe_load((training.path / "outputs/long/.hydra/origins.yaml").read_text())
    assert origins["trainer.max_epochs"] == "experiment=long (conf/experiment/long.yaml:4)"
    assert origins["trainer.clip"] == "trainer=default (train.py:17)"
    assert origins["max_epochs"] == "command line +max_epochs=3"
    record = training.record("kept")
    assert record["report"]["inert_flags"] == ["max_epochs"]
    assert record["config"]["optimizer"]["lr"] == "${half:${base_lr}}"
    assert record["result"]["metrics"]["value"] == pytest.approx(0.0165, abs=0.005)


def test_what_an_experiment_sets_is_the_users_and_what_an_option_brings_is_not(project):
    body = "print(cfg.trainer.max_epochs, cfg.lrs, list(cfg.loggers))"
    write_program(project, body, config="defaults: [_self_, db: a]\nloggers: {}\n" + CONFIG)
    lines = "max_epochs: 3\nlrs: [1]\nloggers: {csv: {a: 1}}\ntrainer:\n  layer1: 5\n  max_epochs: 3\n"
    files = {
        "experiment/e": f"# @package _global_\ndefaults: [override /db: b]\n{lines}",
        "experiment/headless": "lr: 1\n",
        "site/x": "# @package _global_\nlr: 2\nsite: {name: x}\n",
        "db/a": "port: 1\n",
        "db/b": "port: 2\n",
    }
    project.write({f"conf/{name}.yaml": text for name, text in files.items()})
    done = run(project, "+experiment=e", "+site=x", "--out", "kept")
    assert sorted(project.record("kept")["report"]["inert_flags"]) == ["lr", "max_epochs", "trainer.layer1"]
    assert "conf/experiment/e.yaml:3" in done.err
    assert "experiment.lr did nothing" in run(project, "+experiment=headless", "+lrs=1", "db=b").err


def test_a_sweep_in_workers_blames_only_what_no_job_read(project):
    body = "if cfg.lr > 1:\n    print(cfg.trainer.layer1)"
    config = CONFIG + "  sweep:\n    dir: sweep_${tag}\n    subdir: ${hydra.job.num}_${note}\n"
    write_program(project, body, after='if __name__ == "__main__":\n    main()', config=config)
    settings = ["lr=0,2", "trainer.layer1=5", "trainer.max_epochs=1", "+tag=a", "+note=b"]
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    command = [sys.executable, "-m", "glowcfg", "run", "--app", "app.py", "-m", *settings, *launcher]
    done = subprocess.run([*command, "--out", "kept", "--strict"], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("did nothing") == 1, done.stderr
    assert project.record("kept")["report"]["inert_flags"] == ["trainer.max_epochs"]
    assert "trainer.layer1" in project.record("kept/0")["report"]["inert_flags"]
    assert project.record("kept/1")["config"]["lr"] == 2
    assert (project.path / "sweep_a/1_b/.hydra/origins.yaml").exists()


@pytest.mark.parametrize("mode", [[], ["-m"]])
def test_a_slip_stops_the_run_before_it_starts(project, mode):
    write_program(project, "print('ran')")
    done = run(project, *mode, "+trainer.max_epoch=3", "+trainr.x=1", "+lrr=1", "+rl=1", "+lrs=1")
    assert re.findall(r"key (\w+), but there is already lr\b", done.err) == ["lrr", "rl"]
    assert (done.status, "ran" in done.out, (project.path / "out").exists()) == (2, False, False)
    assert "already trainer.max_epochs" in done.err and "write ++trainer.max_epoch=3" in done.err
    assert "already trainer." in done.err


def test_what_is_no_slip_runs(project):
    write_program(project, "print(dict(cfg.trainer))")
    added = [
        "++trainer.max_epoch=3",
        "+trainer.layer2=1",
        "+trainer.min_epochs=1",
        "+trainer.val_max_epochs=1",
    ]
    done = run(project, *added, "--strict")
    assert (done.status, done.err) == (0, "")


@pytest.mark.parametrize(
    ("body", "after", "status"),
    [
        ("raise ValueError('broken')", "main()", 1),
        ("sys.exit(7)", "main()", 7),
        ("pass", "main()\nsys.exit('later')", 1),
        ("raise KeyboardInterrupt", "main()", 130),
        ("signal.signal(15, lambda *_: sys.exit(0))\nsignal.raise_signal(15)", "main()", 0),
        ("try:\n    signal.raise_signal(2)\nexcept KeyboardInterrupt:\n    pass", "main()", 0),
        ("threading.Thread(target=lambda: 1 / 0).start()", "main()", 0),
        ("1 / 0", "try:\n    main()\nexcept SystemExit:\n    pass", 0),
    ],
)
def test_a_failed_run_keeps_its_status_and_blames_nothing(project, body, after, status):
    write_program(project, body, after=after)
    done = run(project, "lr=1", "--strict", "--out", "kept")
    assert done.status == status and "did nothing" not in done.err
    assert project.record("kept")["report"]["inert_flags"] == []


@pytest.mark.parametrize(
    "program",
    [
        {"body": "global kept\nkept = cfg", "after": "main()\nprint(kept.lr)"},
        {"body": "atexit.register(lambda: print(cfg.lr))"},
        {"body": "threading.Timer(0.1, lambda: print(cfg.lr)).start()"},
        {"body": "print(cfg.lr)\nwarnings.simplefilter('ignore')\nsys.stderr.close()\nsys.exit(0)"},
        {"body": "print(cfg.lr)\nreturn 5", "after": "sys.exit(main())"},
        {"body": "print(cfg.lr)", "config": CONFIG + "  job:\n    chdir: true\n"},
        {"body": "print(1)", "config": CONFIG.replace("dir: out", "dir: out/${lr}")},
        {
            "body": "pass",
            "before": "class Look(hydra.experimental.callback.Callback):\n"
            "    def on_run_end(self, config, **more): print(config.lr)",
            "config": CONFIG + "  callbacks:\n    look:\n      _target_: __main__.Look\n",
        },
    ],
    ids=["after main", "at exit", "thread", "silenced", "exit(main())", "chdir", "folder", "callback"],
)
def test_a_read_counts_wherever_it_happens(project, program):
    write_program(project, **program)
    done = run(project, "lr=1", "trainer.layer1=2", "--out", "kept")
    assert (done.status, done.out) == (0, "1\n"), done.err
    assert "trainer.layer1 did nothing" in done.err
    assert project.record("kept")["report"]["inert_flags"] == ["trainer.layer1"]


@pytest.mark.parametrize(
    "body",
    [
        "OmegaConf.to_container(cfg.trainer)",
        "OmegaConf.load('out/.hydra/config.yaml')",
        "list(hydra.core.hydra_config.HydraConfig.get().overrides.task)",
        "hydra.core.hydra_config.HydraConfig.get().job.override_dirname",
        pytest.param("open('out/.hydra/overrides.yaml').read()", marks=notes_reads),
        pytest.param("OmegaConf.save(cfg, 'saved')\nopen('saved').read()", marks=notes_reads),
        "OmegaConf.save(cfg, 'saved')\nOmegaConf.load('saved')",
        "system('env')",
        "print(hash(str(cfg)))",
        "print(cfg.trainer)",
        "hydra.compose('config', overrides=sys.argv[1:]).trainer.layer1",
        "import yaml\nlist(yaml.safe_load_all(OmegaConf.to_yaml(cfg)))",
        "import hashlib\nhashlib.md5(OmegaConf.to_yaml(cfg).encode())",
        "OmegaConf.from_cli()",
        "ends = os.pipe()\nif not os.fork():\n    os.close(ends[1])\n    os._exit(len(os.read(ends[0], 1)))",
        "os.system('git --version; cat out/.h*/c*')",
        "OmegaConf.save(cfg, 'saved')\nsubprocess.run(['sh', '-c', 'cat saved'])",
        "subprocess.run(['echo', *sys.argv])",
        "subprocess.run(['grep', 'layer1', 'out/.hydra/config.yaml'])",
    ],
)
def test_a_copy_is_undecided_even_in_strict_mode(project, body):
    write_program(project, body, before="from os import system")
    done = run(project, "trainer.layer1=2", "--strict")
    assert done.status == 0 and "cannot tell whether the program read trainer.layer1" in done.err


@pytest.mark.parametrize(
    "folder", ["${hydra.job.override_dirname}", "${place}", "${hydra.job.name}\n  job:\n    name: ${place}"]
)
def test_a_setting_that_named_the_folder_is_undecided(project, folder):
    config = "place: x/${hydra.job.override_dirname}\n" + CONFIG.replace("dir: out", f"dir: {folder}")
    write_program(project, "pass", config=config.replace("name: ${place}", "name: ${.override_dirname}"))
    done = run(project, "+note=x", "--strict")
    assert done.status == 0 and "cannot tell whether the program read note" in done.err


def test_a_script_that_logs_its_config_and_its_commit_still_gets_the_blame(project):
    body = """print(cfg)
logging.getLogger().info("%s", cfg)
print(f"config: {cfg}", OmegaConf.to_yaml)
print(OmegaConf.to_yaml(cfg, resolve=True))
OmegaConf.save(cfg, "config.yaml")
subprocess.run(["git", "rev-parse", "HEAD"])
os.system("git diff 2>&1 | head -n 1 && hostname")
ctypes.util.find_library("m")
os.waitpid(os.fork() or os._exit(0), 0)
cfg.trainer.max_epochs"""
    config = CONFIG + "  sweep:\n    subdir: ${hydra.job.override_dirname}\n"
    write_program(project, body, before="import ctypes.util, logging", config=config)
    done = run(project, "+max_epochs=3", "--strict")
    assert done.status == 2 and "max_epochs did nothing" in done.err


@pytest.mark.parametrize(
    "body",
    [
        'log.info(f"Config: {cfg}")',
        'log.info(f"Config of {os.getpid()}: {cfg}")',
        'log.info(\n    f"Config: {cfg}"\n)',
        'log.info(\n    "Config:\\n%s",\n    OmegaConf.to_yaml(cfg),\n)',
        'log.info(\n    f"Config:\\n"\n    f"{OmegaConf.to_yaml(cfg)}"\n)',
    ],
)
def test_logging_the_config_is_no_read_however_it_is_written(project, body):
    write_program(project, body, before="import logging\nlog = logging.getLogger(__name__)")
    done = run(project, "+max_epochs=3", "--strict")
    assert done.status == 2 and "max_epochs did nothing" in done.err


def test_overrides_that_were_composed_before_main_are_undecided(project):
    before = """with hydra.initialize("conf", version_base=None):
    early = hydra.compose("config", overrides=sys.argv[1:])"""
    write_program(project, "print(early.lr)", before=before)
    done = run(project, "lr=2", "--strict")
    assert (done.status, done.out) == (0, "2\n") and "cannot tell whether the program read lr" in done.err


@pytest.mark.parametrize("setting", ["+stop.patience=3", "stop={patience:3}", "+experiment=stop"])
@pytest.mark.parametrize("test", ["cfg.stop is not None", "bool(cfg.get('stop'))"])
def test_a_mapping_in_the_place_of_a_null_may_act_by_being_there(project, setting, test):
    write_program(project, f"print({test})", config="stop: null\n" + CONFIG)
    project.write({"conf/experiment/stop.yaml": "# @package _global_\nstop: {patience: 3}\n"})
    done = run(project, setting, "trainer={layer1:2}")
    assert (done.out, re.findall(r"(\S+) did nothing", done.err)) == ("True\n", ["trainer.layer1"])


def test_a_value_that_is_overwritten_before_it_is_read_did_nothing(project):
    body = "cfg.lr = 0.5\ncfg.trainer.layer1 += 1\ncfg.new = 1\nprint(cfg.lr, cfg.new)"
    write_program(project, body)
    done = run(project, "lr=1", "trainer.layer1=2", "+new=0", "--out", "kept")
    report = project.record("kept")["report"]
    assert (done.out, report["inert_flags"]) == ("0.5 1\n", ["lr"])
    assert "overwrote it before reading it (command line lr=1)" in done.err
    assert "lr" in report["read"]  # or `flags --unread` would offer it for deletion


def test_only_the_first_process_of_a_distributed_run_speaks(project, monkeypatch):
    write_program(project, "pass")
    monkeypatch.setenv("RANK", "1")
    assert run(project, "lr=1", "--strict") == (0, "", "")


def test_a_module_with_relative_imports(project):
    project.write(
        {
            "pkg/__init__.py": "",
            "pkg/words.py": "HI = 'hello'",
            "pkg/conf/__init__.py": "",
            "pkg/conf/config.yaml": CONFIG,
            "pkg/train.py": f"{HEAD}from .words import HI\n{MAIN}def main(cfg): print(HI, cfg.lr)\nmain()",
        }
    )
    assert project.glowcfg("run", "--app", "pkg.train", "lr=2", "--strict") == (0, "hello 2\n", "")
    assert "pkg/conf/config.yaml:1" in project.glowcfg("explain", "lr", "--app", "pkg.train").out
    assert "write --app pkg.train" in project.glowcfg("config", "--app", "pkg/train.py").err


def test_a_program_with_no_config_and_no_version_base(project):
    write_program(project, "print(cfg.a.b, os.path.basename(os.getcwd()))", decorator="@hydra.main(None)\n")
    arguments = ["+a.b=1", "+c=2", "hydra.run.dir=here"]
    done = run(project, *arguments)
    assert done.out == project.start("app.py", *arguments).out and "c did nothing" in done.err


def test_a_tree_that_is_over_our_limits_still_runs(project, monkeypatch):
    monkeypatch.setattr("glowcfg.composition.hydra_private.MAX_FILES", 1)
    write_program(project, "print(cfg.trainer.layer1)")
    done = run(project, "lr=1")
    assert (done.status, done.out) == (0, "4\n") and "lr did nothing" in done.err
    origins = yaml.safe_load((project.path / "out/.hydra/origins.yaml").read_text())
    assert (origins["lr"], origins["trainer.layer1"]) == ("command line lr=1", "Hydra's config")


def test_a_trial_gets_its_edits_by_force():
    config = OmegaConf.structured(Typed)
    config.either = "${sizes}"
    OmegaConf.set_readonly(config, True)
    edits = [Edit(["inner", "new"], "${x}"), Edit(["a", "b.c"], 1), Edit(["absent", "size"], 2)]
    apply_edits(config, [*edits, Edit(["sizes"], removes=True), Edit(["gone", "too"], removes=True)])
    assert OmegaConf.to_container(config) == {
        "absent": {"size": 2},
        "either": "${sizes}",
        "inner": {"size": 1, "new": "${x}"},
        "a": {"b.c": 1},
    }
    with pytest.raises(SettingsError, match=r"cannot take inner\.size"):
        apply_edits(config, [Edit(["inner", "size"], "many")])


def test_a_record_that_cannot_be_written_is_an_error_before_the_run(project):
    write_program(project, "print('ran')")
    project.write({"kept/record.json": '{"mine": 1}', "file": ""})
    for arguments in (["--out", "kept"], ["--out", "file/x"], ["--out"]):
        done = run(project, *arguments)
        assert (done.status, done.out) == (2, "") and "--out" in done.err
    assert project.record("kept") == {"mine": 1}


OWN = """
    import glowcfg

    class Settings(glowcfg.Config):
        port: int = 80
        spare: int = 0

    @glowcfg.main(Settings)
    def main(config):
        print(config.port)
        return 3 if config.port == 3 else 0.5

    main()
"""


@pytest.mark.parametrize(
    ("arguments", "status", "inert"),
    [(["port=1"], 0, ["spare"]), (["port=1", "--strict"], 2, ["spare"]), (["port=3", "--strict"], 3, [])],
)
def test_a_glowcfg_program(project, arguments, status, inert):
    project.write({"app.py": OWN})
    done = run(project, "spare=1", *arguments, "--out", "kept")
    assert (done.status, done.out) == (status, f"{arguments[0][-1]}\n")
    assert done.err.count("spare did nothing") == len(inert)
    assert project.record("kept")["report"]["inert_flags"] == inert


@pytest.mark.parametrize(
    "late", ["threading.Timer(0.05, read).start()", "atexit.register(read)", "Process(target=read).start()"]
)
def test_a_glowcfg_program_is_judged_once_all_its_work_has_ended(project, late):
    source = OWN.replace("print(config.port)", f"read = lambda: (time.sleep(0.05), config.port); {late}")
    imports = "import atexit, threading, time, glowcfg; from multiprocessing import Process"
    project.write({"app.py": source.replace("import glowcfg", imports)})
    done = run(project, "port=1", "spare=1", "--strict", "--out", "kept")
    assert (done.status, re.findall(r"(\S+) did nothing", done.err)) == (2, ["spare"])
    record = project.record("kept")
    assert (record["report"]["inert_flags"], record["result"]["status"]) == (["spare"], 2)
    if "Timer" in late:
        command = [sys.executable, "app.py", "port=1", "spare=1", "--strict"]
        alone = subprocess.run(command, capture_output=True, text=True)
        assert (alone.returncode, alone.stderr) == (2, done.err)


@pytest.mark.parametrize(
    ("command", "inert"),
    [("['git', '--version']", ["port", "spare"]), ("['env']", ["port"]), ("['echo', *sys.argv]", [])],
)
def test_a_separate_program_may_read_variables_and_the_arguments_that_it_gets(
    project, monkeypatch, command, inert
):
    monkeypatch.setenv("FLAGS_spare", "1")
    source = OWN.replace("print(config.port)", f"import subprocess, sys; subprocess.run({command})")
    project.write({"app.py": source.replace("3 if config.port == 3 else", "")})
    run(project, "port=1", "--out", "kept")
    assert sorted(project.record("kept")["report"]["inert_flags"]) == inert


class TestHydraMain:
    DECORATOR = MAIN.replace("hydra.main", "glowcfg.hydra_main")

    def write(self, project, body, **more):
        before = "import glowcfg\nOmegaConf.register_new_resolver('one', lambda: 1)"
        write_program(project, body, before=before, decorator=self.DECORATOR, **more)

    def test_it_does_by_itself_what_run_does(self, project):
        self.write(project, "print(cfg.lr)")
        for start in (project.start, lambda *words: project.glowcfg("run", "--app", *words)):
            done = start("app.py", "lr=${one:}", "+epochs=3", "--strict", "--out", "kept")
            assert (done.status, done.out, done.err.count("epochs did nothing")) == (2, "1\n", 1)
            assert project.record("kept")["report"]["inert_flags"] == ["epochs"]
        assert (project.path / "out/.hydra/origins.yaml").exists()
        assert "write ++trainer.max_epoch=1" in project.start("app.py", "+trainer.max_epoch=1").err

    def test_it_has_the_commands(self, project):
        self.write(project, "print('ran')")
        assert project.start("app.py", "explain", "lr", "lr=${one:}", "--format", "json").json["value"] == 1
        assert (
            "complete -o default -F _app_py_complete app.py"
            in project.start("app.py", "completion", "bash").out
        )

    def test_a_config_that_outlives_main_is_judged_at_exit(self, project):
        body = "global kept\nkept = cfg\natexit.register(lambda: cfg.trainer.layer1)"
        self.write(
            project, body, after="main()\nleft_open = open('note', 'w')\nleft_open.write(str(kept.lr))"
        )
        command = [sys.executable, "app.py", "lr=1", "trainer.layer1=2", "+epochs=3", "--strict"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, re.findall(r"(\S+) did nothing", done.stderr)) == (2, ["epochs"])
        assert (project.path / "note").read_text() == "1"

    def test_a_config_can_be_passed_through(self, project):
        self.write(project, "return cfg.lr", after="print(main(OmegaConf.create({'lr': 4})))")
        assert project.start("app.py") == (0, "4\n", "")


def test_a_run_that_never_calls_main_says_that_it_leaves_no_record(project):
    write_program(project, "pass")
    assert "leaves no record" in run(project, "--cfg", "job", "--out", "kept").err


def test_diff_needs_no_program_and_compares_the_recorded_variables(project, monkeypatch):
    write_program(project, "pass", config="size: ${oc.env:SIZE,1}\nkey: ${oc.env:API_KEY}\n")
    for name in ("4", "8"):
        monkeypatch.setenv("SIZE", name)
        monkeypatch.setenv("API_KEY", name)
        run(project, "--out", name)
    [row] = json.loads(project.glowcfg("diff", "4", "8", "--format=json").out)
    assert (row["key"], row["a"], row["b"]) == ("size", "4", "8")


def test_a_replay_gets_what_the_resolvers_gave_and_forgives_strict_mode(project):
    before = """import random, uuid
OmegaConf.register_new_resolver("draw", lambda top: random.randrange(top))
OmegaConf.register_new_resolver("double", lambda *, _root_: 2 * _root_.base)
OmegaConf.register_new_resolver("unique", lambda start: f"{start}-{uuid.uuid4()}", use_cache=True)
OmegaConf.register_new_resolver("pin", lambda: 987654)
OmegaConf.register_new_resolver("fetch", lambda name: "hunter2")
OmegaConf.register_new_resolver("pick", lambda: "builtins.dict")"""
    config = """seed: ${draw:1000000000}
base: 1
twice: ${double:}
stamp: at ${now:%f}
name: ${unique:a}
place: ${now:%f}
save_dir: saved/${unique:b}
withheld: ['${pin:}', '${fetch:db/password}', '${kind}']
password: ${fetch:x}
kind: ${pick:}
model: {_target_: '${kind}'}
dead: 0
hydra: {run: {dir: 'out/${place}'}}
"""
    body = """print(cfg.seed, cfg.seed, cfg.stamp, cfg.name, cfg.twice)
print(cfg.place, cfg.save_dir, *cfg.withheld, cfg.password)"""
    write_program(project, body, before=before, config=config)
    first = run(project, "--out", "first", "--strict", "dead=1")
    answers = project.record("first")["answers"]
    assert first.status == 2 and not re.search("hunter2|987654|builtins", str(answers))
    again = project.glowcfg("replay", "first", "--app", "app.py", "base=4", "--out", "again")
    then, now = first.out.split(), again.out.split()
    assert now[:6] == [*then[:5], "8"] and "unlike" not in again.err
    assert now[6] != then[6] and now[7] != then[7] and now[8:] == then[8:]
    assert (project.path / "out" / now[6]).exists() and "what the resolver fetch gave" in again.err
    assert project.record("again")["answers"] == answers


SERVER = """
    import glowcfg

    class Settings(glowcfg.Config):
        size: int = 1

    @glowcfg.main(Settings)
    def main(settings):
        pass

    @main.command
    def serve(settings, place):
        print(place, settings.size)

    main()
    """


def test_a_replay_with_other_arguments_keeps_the_recorded_subcommand(project):
    project.write({"app.py": SERVER})
    assert run(project, "serve", "here", "size=2", "--out", "first").out == "here 2\n"
    assert project.glowcfg("replay", "first", "--app", "app.py", "there").out == "there 2\n"


REPLICATED = """
    import dataclasses, glowcfg

    @dataclasses.dataclass
    class Replica:
        host: str = "a"
        password: str = glowcfg.flag("", "Its own.", secret=True)

    class Settings(glowcfg.Config):
        replicas: list[Replica] = glowcfg.flag([Replica(), Replica()], "Where to read.")

    @glowcfg.main(Settings)
    def main(settings):
        print(*(f"{it.host}:{it.password}" for it in settings.replicas))

    main()
    """


def test_a_secret_that_is_given_again_leaves_the_rest_of_its_recorded_value(project):
    project.write({"app.py": REPLICATED})
    first = run(project, "replicas=[{host:b,password:x},{host:c,password:y}]", "--out", "first")
    replay = "replay", "first", "--app", "app.py", "replicas.0.password=x"
    lacking = project.glowcfg(*replay)
    assert (lacking.status, lacking.out) == (2, "") and "replicas[1].password" in lacking.err
    assert project.glowcfg(*replay, "replicas[1].password=y").out == first.out == "b:x c:y\n"


def test_multirun_without_a_command_is_a_sweep(project):
    project.write({"app.py": SERVER})
    rows = project.glowcfg("--app", "app.py", "-m", "serve", "here", "size=range(3,4)", "--format=json").json
    assert [row["output"] for row in rows] == ["here 3"]


def test_the_record_of_a_whole_sweep_is_not_replayed_as_one_job(project):
    write_program(project, "print(cfg.lr)")
    assert run(project, "-m", "lr=1", "--out", "all").status == 0
    again = project.glowcfg("replay", "all", "--app", "app.py")
    assert (again.status, again.out) == (2, "") and "such as all/0" in again.err


def test_validate_tries_options_whose_names_look_like_other_values(project):
    write_program(project, "pass", config="defaults: [net: small]\n")
    project.write({f"conf/net/{name}.yaml": "depth: 1\n" for name in ("small", "50", "true")})
    found = project.glowcfg("validate", "--app", "app.py")
    assert (found.status, found.err) == (0, "")


def test_a_sweep_takes_options_whose_names_are_numbers(project):
    write_program(project, "print(cfg.net.depth)", config="defaults: [net: small]\n")
    project.write({f"conf/net/{name}.yaml": f"depth: {name}\n" for name in ("small", "50")})
    [row] = project.glowcfg("sweep", "--app", "app.py", "net=glob(5*)", "--format=json").json
    assert (row["settings"], row["output"]) == ({"net": "50"}, "50")
