"""Which of the user's settings a program on declared flags never read."""

import contextlib
import copy
import dataclasses
import json
import multiprocessing
import pickle
import random
import signal
import threading
import warnings
from pathlib import Path
from typing import Any

import pytest

import glowcfg
from glowcfg import Application, Config, Group, flag
from glowcfg.reads.watch import Run
from tests.composition.support import refusal, write


@dataclasses.dataclass
class Log:
    level: int = 1


@dataclasses.dataclass(slots=True)
class Limits:
    most: int = 1


class Cache(Group):
    enabled: bool = False
    size: int = flag(1, "Entries.", needs="cache.enabled")
    ways: int = flag(1, "Entries of a set.", needs=["cache.enabled", "mode=fast"])


class Database(Group):
    host: str = "a"
    url: str = ""


class Job(Config):
    cache: Cache
    db: Database
    replica: Database
    log: Log
    limits: Limits
    mode: str = "safe"
    epochs: int = 1
    trainer: Any = flag({"max_epochs": 10, "optim": {"lr": 0.1}, "stop": None}, "Any subtree.")


def verdict_of(program, *settings, strict=False):
    run = Run(Application(Job).compose(settings, environ={}), strict=strict)
    with run.watching():
        program(run.config)
    return run.verdict


def test_a_setting_that_was_never_read_is_named_with_its_origin_and_the_nearest_key():
    run = Run(Application(Job).compose(["+trainer.max_epoch=3", "--config", write("a.yaml", "epochs: 2")]))
    with run.watching():
        assert run.config.trainer.max_epochs == 10
    with pytest.warns(glowcfg.SettingsWarning) as caught:
        run.announce()
    assert [str(each.message) for each in caught] == [
        "epochs did nothing: the program never read it (a.yaml:1). The nearest key that it read is "
        "trainer.max_epochs.",
        "trainer.max_epoch did nothing: the program never read it (command line +trainer.max_epoch=3). "
        "The nearest "
        "key that it read is trainer.max_epochs.",
    ]
    run.strict = True
    assert "strict mode" in refusal(run.announce)


def in_a_fork(function):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        worker = multiprocessing.get_context("fork").Process(target=function)
        worker.start()
    worker.join()


#: Each way of reading, with the settings whose values it may use.
WAYS = [
    (lambda it: it.epochs, ["epochs"]),
    (lambda it: it["db_host"], ["db.host"]),
    (lambda it: it.replica.host, ["replica.host"]),
    (lambda it: it.db.url, ["db.url", "mode"]),
    (lambda it: it.replace({"epochs": 3}).db.host, ["db.host"]),
    (lambda it: vars(it.db), ["db.host", "db.url", "mode"]),
    (lambda it: it.db.to_omegaconf(), ["db.host", "db.url", "mode"]),
    (lambda it: pickle.dumps(it.replica), ["replica.host"]),
    (lambda it: copy.copy(it.replica), ["replica.host"]),
    (lambda it: dataclasses.asdict(it.log), ["log.level"]),
    (lambda it: vars(it.log), ["log.level"]),
    (lambda it: it.limits.most, ["limits.most"]),
    (lambda it: it.trainer["max_epochs"], ["trainer.max_epochs"]),
    (lambda it: it.trainer.optim.get("lr"), ["trainer.optim.lr"]),
    (lambda it: it["trainer.optim.lr"], ["trainer.optim.lr"]),
    (lambda it: (lambda **keywords: keywords)(**it.trainer), ["trainer.max_epochs", "trainer.optim.lr"]),
    (lambda it: {} | it.trainer.optim, ["trainer.optim.lr"]),
    (lambda it: json.dumps(it.trainer), ["trainer.max_epochs", "trainer.optim.lr"]),
    (lambda it: it.to_omegaconf("trainer.optim"), ["trainer.optim.lr"]),
    (lambda it: in_a_fork(lambda: it.log.level), ["log.level"]),
    (lambda it: Path(f"out/{it.db}"), ["db.host", "db.url", "mode"]),
    (lambda it: Path(f"out/{it.log}"), ["log.level"]),
    (lambda it: Path(f"out/{it.trainer.optim}"), ["trainer.optim.lr"]),
    (lambda it: print(f"{it} with {it.trainer}"), []),
    (lambda it: print(it, it.db, it.log, it.trainer), []),
]
GIVEN = {
    "epochs": 2,
    "mode": "m",
    "db.host": "b",
    "db.url": "${mode}",
    "replica.host": "c",
    "log.level": 2,
    "limits.most": 2,
    "trainer.max_epochs": 2,
    "trainer.optim.lr": 2,
}


@pytest.mark.parametrize("seed", range(60))
def test_no_setting_that_was_read_is_blamed_and_the_others_are(seed):
    ways = [WAYS[seed]] if seed < len(WAYS) else random.Random(seed).sample(WAYS, 3)
    verdict = verdict_of(
        lambda it: [way(it) for way, _ in ways], *(f"{key}={it}" for key, it in GIVEN.items())
    )
    read = {key for _, keys in ways for key in keys}
    assert not read & verdict.inert.keys()
    # A group of a variation could be either of those that have its class.
    assert GIVEN.keys() - read - {"replica.host"} <= verdict.inert.keys()


@pytest.mark.parametrize("program", [Job.to_dict, lambda it: hash(str(it))])
def test_a_whole_copy_leaves_it_open(program):
    verdict = verdict_of(program, "epochs=2")
    assert (verdict.inert, verdict.undecided) == ({}, ["epochs"])


@pytest.mark.parametrize("setting", ["trainer.stop={patience:3}", "+trainer.new.patience=3"])
def test_a_mapping_that_the_user_made_may_act_by_being_there(setting):
    verdict = verdict_of(
        lambda it: (it.trainer.stop is None, "new" in it.trainer, it.trainer.optim is None),
        *(setting, "trainer.optim.lr=2"),
    )
    assert list(verdict.inert) == ["trainer.optim.lr"]


def test_what_a_preset_or_the_programs_own_file_sets_is_not_blamed(tmp_path):
    write("conf/config.yaml", "epochs: 2")
    write("conf/preset/a.yaml", "mode: m")
    config = Application(Job, conf=tmp_path / "conf").compose(["preset=a", "db.host=b"])
    assert list(Run(config, [tmp_path / "conf"]).given) == ["db.host"]


@pytest.mark.parametrize("ending", [KeyError(), KeyboardInterrupt(), SystemExit(3)])
def test_a_run_that_fails_blames_nothing(ending):
    run = Run(Job({"epochs": 2}))
    with pytest.raises(type(ending)), run.watching():
        raise ending
    assert run.verdict is None


def test_a_run_that_caught_an_interruption_blames_nothing_and_leaves_the_signals_as_they_were():
    def program(config):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    hook = threading.excepthook
    assert verdict_of(program, "epochs=2") is None
    assert (signal.set_wakeup_fd(-1), threading.excepthook) == (-1, hook)
    assert verdict_of(lambda it: None, "epochs=2").inert


def test_a_run_whose_thread_goes_on_blames_nothing():
    over = threading.Event()
    try:
        assert verdict_of(lambda it: threading.Thread(target=over.wait).start(), "epochs=2") is None
    finally:
        over.set()


def test_a_read_leaves_a_plain_attribute_and_the_end_of_the_run_no_trace():
    def program(config):
        assert "epochs" in vars(Job)
        assert config.epochs == 2
        assert "epochs" not in vars(Job)

    verdict_of(program, "epochs=2")
    assert not {"mode", "host"} & {*vars(Job), *vars(Database)}


def test_a_missing_prerequisite_is_named_before_the_program_starts():
    said = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        verdict = verdict_of(
            lambda it: said.extend(str(each.message) for each in caught), "cache.size=2", "cache.ways=2"
        )
    assert said == [
        "cache.size did nothing: it needs cache.enabled. Add cache.enabled=true.",
        "cache.ways did nothing: it needs cache.enabled and needs mode=fast. Add cache.enabled=true "
        "mode=fast.",
    ]
    assert verdict.inert["cache.size"]["reason"] == "it needs cache.enabled"
    assert "strict mode" in refusal(verdict_of, pytest.fail, "cache.size=2", strict=True)
    assert not verdict_of(lambda it: vars(it.cache), "cache.size=2", "cache.enabled=1", strict=True).inert
