"""No flag is decoration: each has a particular effect, and is called inert exactly where it has none."""

import importlib
from pathlib import Path

import pytest

import glowcfg
from tests.effects.table import ROWS, Case, Trial

for path in sorted((Path(__file__).parent / "rows").glob("*.py")):
    pytest.register_assert_rewrite(f"tests.effects.rows.{path.stem}")
    importlib.import_module(f"tests.effects.rows.{path.stem}")

PLACEHOLDER = "torch_glow.imaginary_flag"


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row.key for row in rows])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each(ROWS)
def test_the_flag_has_its_effect(row, tmp_path):
    off, on = Trial(row.case, {}, tmp_path / "off"), Trial(row.case, {row.key: row.value}, tmp_path / "on")
    assert on.config[row.key] != off.config[row.key]
    row.check(off, on)
    if "network" in vars(on):
        report = on.network.report
        assert row.key in report["effects"] and row.key not in report["inert_flags"]
    else:
        assert on.error and on.error != off.error, "the check must compile with the flag set"


@each([row for row in ROWS if isinstance(row.idle, Case)])
def test_the_flag_is_called_inert_where_it_cannot_act(row, tmp_path):
    assert row.key in Trial(row.idle, {row.key: row.value}, tmp_path / "on").report["inert_flags"]


def test_every_flag_has_a_row():
    flags = {f"{group}.{name}" for group, values in glowcfg.GlowConfig().to_dict().items() for name in values}
    assert sorted(flags - {row.key for row in ROWS}) == [PLACEHOLDER]


def test_the_placeholder_is_inert(tmp_path):
    assert Trial(Case(), {PLACEHOLDER: True}, tmp_path).report["inert_flags"] == [PLACEHOLDER]
