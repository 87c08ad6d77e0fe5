"""A misspelt flag key or pass name in the engine's own code fails on import."""

import ast
import re
from functools import cache

import pytest

from glowcfg.engine.flags import FLAGS, flag_key
from glowcfg.engine.flags.needs import device
from glowcfg.engine.passes.driver import PASSES, new_pass, pass_names, sweep
from glowcfg.engine.passes.pipeline import Entry
from tests.conftest import ROOT

GROUPS = "|".join({key.partition(".")[0] for key in FLAGS})
KEY = re.compile(rf"(?<![\w./])(?:{GROUPS})\.[a-z]\w*")


@cache
def sources():
    return {path: ast.parse(path.read_bytes()) for path in (ROOT / "engine").rglob("*.py")}


def texts_in(tree):
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def test_a_misspelt_key_is_an_error():
    with pytest.raises(LookupError, match=r"runtime\.sede.*runtime\.seed"):
        flag_key("runtime.sede")


def test_a_misspelt_kind_of_device_is_an_error():
    with pytest.raises(LookupError, match="Habanna"):
        device("CPU", "Habanna")


@pytest.mark.parametrize("use", [pass_names, Entry, lambda name: sweep(name)(len)])
def test_a_misspelt_pass_is_an_error(use):
    with pytest.raises(LookupError, match=r"SinkKode.*SinkCode"):
        use("SinkKode")


def test_two_passes_cannot_share_a_name():
    with pytest.raises(ValueError, match="CSE"):
        new_pass("CSE")


def test_no_function_spells_out_a_key_or_a_pass():
    """There it would be checked only when it is reached, if at all."""
    found = {
        (path.name, text)
        for path, tree in sources().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        for statement in node.body
        for text in texts_in(statement)
        if text in FLAGS or text in PASSES
    }
    assert found == set()


def test_messages_name_only_flags_that_exist():
    named = {key for tree in sources().values() for text in texts_in(tree) for key in KEY.findall(text)}
    assert named - FLAGS.keys() == set()
