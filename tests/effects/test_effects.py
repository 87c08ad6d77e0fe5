"""No flag is decoration: each has a particular effect, and is called inert exactly where it has none."""

import importlib
from pathlib import Path

import pytest

import glowcfg
from glowcfg.engine.flags import FLAGS, scope_of
from glowcfg.reads.prerequisites import unmet_needs
from tests.effects.table import ROWS, Case, Trial

for path in sorted((Path(__file__).parent / "rows").glob("*.py")):
    pytest.register_assert_rewrite(f"tests.effects.rows.{path.stem}")
    importlib.import_module(f"tests.effects.rows.{path.stem}")

pytestmark = pytest.mark.filterwarnings("ignore:.* did nothing:glowcfg.SettingsWarning")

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
        # So a need that a warning gives as the reason is a real one.
        assert not unmet_needs(on.config, FLAGS[row.key], [each["backend"] for each in report["devices"]])
    else:
        assert on.error and on.error != off.error, "the check must compile with the flag set"


@each([row for row in ROWS if isinstance(row.idle, Case)])
def test_the_flag_is_called_inert_where_it_cannot_act(row, tmp_path):
    trial = Trial(row.idle, {row.key: row.value}, tmp_path / "on")
    report = trial.report
    assert row.key in report["inert_flags"]
    reason, fix = report["inert"][row.key].values()
    if unmet := unmet_needs(trial.config, FLAGS[row.key], [each["backend"] for each in report["devices"]]):
        assert all(need.reason in reason and need.settings[0] in fix for need in unmet)
    else:
        assert scope_of(row.key).acts_on in reason and fix == "Leave it out."


def test_every_flag_has_a_row():
    flags = {f"{group}.{name}" for group, values in glowcfg.GlowConfig().to_dict().items() for name in values}
    assert sorted(flags - {row.key for row in ROWS}) == [PLACEHOLDER]


def test_the_placeholder_is_inert(tmp_path):
    assert Trial(Case(), {PLACEHOLDER: True}, tmp_path).report["inert_flags"] == [PLACEHOLDER]
