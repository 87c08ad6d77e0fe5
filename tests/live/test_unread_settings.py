"""What `main` says of settings that did nothing, beside all that can act on them while it runs."""

from typing import Any

import pytest

import glowcfg
from glowcfg import Application, Config, flag
from tests.cli.support import run
from tests.composition.support import write

__all__ = ["run"]


class Job(Config):
    size: int = 1
    url: str = ""
    checked: int = flag(1, "Its validator may act.", validate=lambda it: it > 0)
    lenient: bool = False
    trainer: Any = flag({"epochs": 1, "lr": 1}, "A subtree.")

    @glowcfg.rule
    def _is_allowed(self):
        return self.lenient is not None


def program(body):
    application = Application(Job)
    single = application.define("single", 1, "A single flag.")
    return application.main(lambda config: body(application, single))


def after_reload(application, single):
    write("a.yaml", "url: '${size}'")
    application.reload()
    return application.current().url


@pytest.mark.parametrize(
    ("setting", "body"),
    [
        ("single=2", lambda it, single: str(single.value)),
        ("single=2", lambda it, single: (it.define("late", 1, "").value, single.value)),
        ("size=2", lambda it, single: it.get_flags("FLAGS_size")),
        ("size=2", lambda it, single: str(it.current().size)),
        ("size=2", lambda it, single: it.on_change(print, "size")),
        ("size=2", after_reload),
        ("size=2", lambda it, single: (it.set_flags({"url": "a"}), it.current().size)),
        (
            "trainer.epochs=2",
            lambda it, single: (it.set_flags({"trainer.lr": 2}), it.current().trainer.epochs),
        ),
        ("trainer.epochs=2", lambda it, single: str(it.current().replace({"trainer.lr": 2}).trainer.epochs)),
        ("trainer.epochs=2", lambda it, single: (it.reload(), it.current().trainer.epochs)),
        ("checked=2", lambda it, single: None),
        ("lenient=true", lambda it, single: None),
    ],
)
def test_a_setting_that_may_have_acted_is_not_blamed(run, setting, body):
    main = program(body)
    assert run("--strict", "--config", write("a.yaml", "checked: 1"), setting, program=main) == (0, "", "")


@pytest.mark.filterwarnings("default")
def test_one_that_did_not_is_a_warning_or_in_strict_mode_an_error(run):
    main = program(lambda it, single: it.set_flags({"url": "a"}))
    status, _, said = run("size=2", program=main)
    assert (status, said.partition(":")[0]) == (0, "warning")
    status, _, said = run("size=2", "trainer.lr=2", "--strict", program=main)
    assert status == 2
    assert "size did nothing" in said
    assert "trainer.lr did nothing" in said


def test_a_failure_blames_nothing_and_the_exported_table_leaves_it_open(run):
    assert run("size=2", "--strict", program=program(lambda it, single: 3)) == (3, "", "")
    status, _, said = run("size=2", "--strict", program=program(lambda it, single: it.exported_flags()))
    assert status == 0
    assert "cannot tell" in said


def test_a_flag_called_strict_is_the_programs(run):
    application = Application(Job)
    strict = application.define("strict", False, "The program's own.")
    assert run("--strict", "size=2", program=application.main(lambda _: print(strict.value)))[:2] == (
        0,
        "True\n",
    )
