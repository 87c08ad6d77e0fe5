"""Flags in tests and notebooks, where nothing may have parsed and a module may run twice."""

import importlib
import sys

import pytest

import glowcfg
from glowcfg import REQUIRED, Application, Config, GlowConfig, override
from tests.composition.support import python, refusal, write

pytestmark = pytest.mark.usefixtures("fresh_process")


@pytest.fixture
def module(monkeypatch, tmp_path):
    """Imports some text under a name, or runs that module again."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def run(name, text):
        write(f"{name}.py", f"import glowcfg\n{text}")
        importlib.invalidate_caches()
        names.add(name)
        return importlib.reload(sys.modules[name]) if name in sys.modules else importlib.import_module(name)

    yield run
    for name in names:
        sys.modules.pop(name, None)


def test_a_module_that_runs_again_replaces_its_definitions_and_keeps_its_settings(module):
    text = "A = glowcfg.define('a', {0}, 'A.')\nB = glowcfg.define('g.b', {0}, 'B.', aliases=['c'])"
    module("twice", text.format(1))
    first = module("twice", text.format(2)).A
    glowcfg.parse(arguments=["--c=7"])
    assert first.value == 2
    again = module("twice", "\n\n" + text.format(3.0))
    assert (first.value, again.A.value, repr(again.B.value)) == (3, 3, "7.0")
    assert glowcfg.exported_flags()["g_b"].origin == "command line --c=7"
    assert "7" in refusal(getattr, module("twice", text.format(False)).B, "value")
    assert first.value is False


def test_two_modules_still_clash_and_so_do_two_lines_of_one(module):
    line = "glowcfg.define('a', 1, 'A.')\n"
    module("one", line)
    assert "defined twice" in refusal(module, "other", line)
    assert "defined twice" in refusal(module, "one", line * 2)


def test_an_override_needs_no_parse():
    number, other = glowcfg.define("n", 1, "A number."), glowcfg.define("other", 2, "Another.")
    needed = glowcfg.define("needed", REQUIRED, "A third.", type=int)
    with override({"n": 5}):
        assert (number.value, other.value, glowcfg.get_flags("n")) == (5, 2, {"n": 5})
        assert "needed has no value" in refusal(getattr, needed, "value")
        assert glowcfg.parse(arguments=["needed=1"])[0]["n"] == 5
    assert number.value == 1


def test_and_leaves_the_program_unparsed():
    application = Application()
    number = application.define("n", 1, "A number.")
    assert application.override({"n": 5})(lambda: number.value)() == 5
    assert "until settings are parsed" in refusal(getattr, number, "value")


def test_it_finds_a_class_that_no_call_has_named():
    class Unnamed(Config):
        only_here: int = 1

    with override({"only_here": 5}):
        assert glowcfg.current(Unnamed).only_here == 5


def test_it_covers_glows_flags_in_the_programs_class():
    class Tool(GlowConfig):
        rounds: int = 1

    glowcfg.main(Tool)
    with override({"rounds": 2, "cpu.threads": 3}):
        assert glowcfg.current(Tool).changed() == {"rounds": 2, "cpu.threads": 3}
        assert glowcfg.current().cpu.threads == 3


def test_a_late_flag_without_a_value_leaves_the_others_readable(monkeypatch):
    monkeypatch.setenv("FLAGS_bad", "x")
    early = glowcfg.define("early", 1, "Early.")
    glowcfg.parse(arguments=[])
    needed, bad = glowcfg.define("needed", REQUIRED, "", type=int), glowcfg.define("bad", 1, "")
    good = glowcfg.define("good", 2, "")
    for _ in ("while they stand alone", "and in the configuration"):
        assert (early.value, good.value) == (1, 2)
        assert "FLAGS_needed" in refusal(getattr, needed, "value")
        assert "FLAGS_bad: bad cannot be 'x'" in refusal(getattr, bad, "value")
        assert glowcfg.exported_flags()["good"].value == 2
    glowcfg.set_flags({"needed": 3})
    assert needed.value == 3


TESTS = """
import glowcfg

N = glowcfg.define("n", 1, "A number.")
HEARD = []

def test_sets(restore_flags):
    glowcfg.on_change(HEARD.append, "n")
    glowcfg.set_flags({"n": 2, "cpu.threads": 2})
    assert N.value == 2

def test_parses(restore_flags):
    assert (N.value, glowcfg.current().cpu.threads) == (1, 0)
    glowcfg.parse(arguments=["n=3"])

def test_parses_for_good():
    assert glowcfg.exported_flags()["n"].value == 1
    glowcfg.parse(arguments=["n=4"])

def test_sets_again(restore_flags):
    glowcfg.set_flags({"n": 5, "cpu.threads": 2})

def test_last():
    assert (N.value, glowcfg.current().cpu.threads, glowcfg.reload(), len(HEARD)) == (4, 0, [], 1)
"""


def test_the_fixture_undoes_what_a_test_did():
    write("conftest.py", "pytest_plugins = ['glowcfg.testing']")
    done = python("-m", "pytest", "-q", write("test_it.py", TESTS), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "5 passed" in done.stdout


CELL = """
import glowcfg

class Settings(glowcfg.Config):
    size: int = {0}

N = glowcfg.define("n", {0}, "A number.")
settings, _ = glowcfg.parse(Settings)
print(settings.size, N.value)
"""


def test_a_cell_can_run_twice_in_a_real_kernel(monkeypatch, tmp_path):
    from jupyter_client.manager import start_new_kernel

    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    manager, client = start_new_kernel(startup_timeout=120)
    printed = []

    def run(cell):
        reply = client.execute_interactive(
            cell, timeout=120, output_hook=lambda it: printed.append(it["content"].get("text", ""))
        )
        assert reply["content"]["status"] == "ok", (reply["content"], printed)

    try:
        for cell in (CELL.format(1), CELL.format(1), CELL.format(2)):
            run(cell)
        for _ in range(2):
            run("M = glowcfg.define('m', 3, 'Late.')\nglowcfg.set_flags({'m': M.value + 1})\nprint(M.value)")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "".join(printed) == "1 1\n1 1\n2 2\n4\n5\n"
