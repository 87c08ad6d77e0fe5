"""Sweep syntax, and the checks that come before any point starts."""

import random
import re

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

import glowcfg
from glowcfg import Config, GlowConfig, Group, flag
from glowcfg.composition.composer import composer_for
from glowcfg.experiments.sweeping.points import points_of
from glowcfg.experiments.sweeping.syntax import swept_values


class Login(Group):
    token: str = flag("", "A secret.", secret=True)


class Own(Config):
    login: Login
    name: str = flag("", "Text.")
    rate: float = flag(0.5, "A number.")
    count: int = flag(1, "An integer.")
    sizes: tuple[int, ...] = flag((), "A list.")


def points(*settings, kind=GlowConfig):
    composer = composer_for(kind, "program")
    return points_of(composer, composer.request_for(settings))


def values(setting, kind=Own):
    return [point.config[setting.partition("=")[0].lstrip("-+")] for point in points(setting, kind=kind)]


def test_points_are_the_product_with_the_last_setting_varying_fastest():
    found = points("fp16=default,clip", "cpu.threads=3", "glow_num_devices=1,2")
    assert [point.settings for point in found] == [
        {"fp16": option, "generic.num_devices": count} for option in ("default", "clip") for count in (1, 2)
    ]
    assert found[3].config == glowcfg.compose(["fp16=clip", "cpu.threads=3", "generic.num_devices=2"])
    assert str(found[3].config.history("generic.num_devices")[-1].origin) == "command line glow_num_devices=2"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("count=range(1,4)", [1, 2, 3]),
        ("count=range(start=6, stop=0, step=-2)", [6, 4, 2]),
        ("rate=range(0,1,0.25)", [0, 0.25, 0.5, 0.75]),
        ("count=sort(3,1,2,reverse=true)", [3, 2, 1]),
        ("count=int(choice(1.2,2.7))", [1, 2]),
        ("count=tag(small,choice(1,2))", [1, 2]),
        ("count=choice(5)", [5]),
        ("count=1, 0x10 ,1_000", [1, 16, 1000]),
        ("--count=1,2", [1, 2]),
        ("++count=1,2", [1, 2]),
        ("name=1.10,010,données/图 (1),a=b", ["1.10", "010", "données/图 (1)", "a=b"]),
        ("name=choice(1.10,1e3)", ["1.10", "1e3"]),
        ("name='a,b'", ["a,b"]),
        ("name=a\\,b", ["a,b"]),
        ("name='a,b',\"c,d\",''", ["a,b", "c,d", ""]),
        ("name=it's,she's", ["it's", "she's"]),
        ("name=${oc.env:UNSET_VARIABLE,x},y", ["x", "y"]),
        ("sizes=1,2,3", [(1, 2, 3)]),
        ("sizes=[1,2]", [(1, 2)]),
        ("sizes=choice([1,2],[],3,'4,5')", [(1, 2), (), (3,), (4, 5)]),
    ],
)
def test_syntax(setting, expected):
    assert values(setting) == expected


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("pipeline.disable=CSE,DCE", [("CSE", "DCE")]),
        ("pipeline.disable=choice(CSE,DCE)", [("CSE",), ("DCE",)]),
        ("runtime.available_devices=2,3,4", ["2,3,4"]),
        ("runtime.available_devices=choice('0,1',2)", ["0,1", "2"]),
        ("generic.backend_specific_opts=a=1,b=2", ["a=1,b=2"]),
    ],
)
def test_commas_stay_inside_a_flag_that_holds_a_list(setting, expected):
    assert values(setting, GlowConfig) == expected


def test_glob_chooses_among_a_groups_options():
    assert [point.settings["fp16"] for point in points("fp16=glob(c*)")] == ["clip", "convert"]
    assert [point.settings["fp16"] for point in points("fp16=glob(c*,exclude=clip)")] == ["convert"]


def test_a_shuffled_sweep_has_the_same_order_each_time():
    first = values("count=shuffle(range(20))")
    assert first == values("count=shuffle(range(20))") != sorted(first) == list(range(20))


def test_ranges_are_counted_and_listed_as_hydra_lists_them():
    chance = random.Random(0)
    for _ in range(60):
        step = chance.choice([1, 2, 3, -1, -4, 0.5, -0.25])
        text = f"range({chance.randint(-9, 9)},{chance.randint(-9, 9)},{step})"
        expected = list(OverridesParser.create().parse_override(f"k={text}").sweep_string_iterator())
        found = swept_values(text)
        assert (found.size, list(found.texts)) == (len(expected), expected), text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["count=1,x,2,y"], "(?s)count cannot be 'x'.*count cannot be 'y'"),
        (["count=1,,2"], "a value on both sides of each comma"),
        (["count=interval(0,1)"], r"Write range\("),
        (["count=range(3,3)"], "no value at all"),
        (["count=range(0,5,0)"], "a step other than 0"),
        (["rate=range(0,inf)"], "finite numbers"),
        (["count=range(a,b)"], "Hydra's sweep syntax refuses it"),
        (["name=glob(*)"], "this is a flag"),
        (["cuont=1,2"], "Did you mean count"),
        (["count=1,2", "count=3,4"], "count is swept twice"),
        (["count=range(101)", "rate=range(100)"], r"10100 points \(101 of count x 100 of rate\).*10,000"),
        (["count=shuffle(range(1000000000000000000000))"], "1000000000000000000000 points"),
        (["count=1,0x1"], "`count=1` and `count=0x1` are identical"),
        (["count=1,2", "--count=3"], "command line --count=3 is stronger, and makes count 3 in both"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(glowcfg.SettingsError, match=message):
        points(*settings, kind=Own)


def test_points_that_a_variable_makes_identical_are_refused(monkeypatch):
    monkeypatch.setenv("FLAGS_glow_global_fp16", "true")
    message = (
        "`fp16=default` and `fp16=convert` are identical: environment FLAGS_glow_global_fp16 is stronger"
    )
    with pytest.raises(glowcfg.SettingsError, match=re.escape(message)):
        points("fp16=default,convert")


@pytest.mark.parametrize("form", ["{}", "choice({})"])
def test_a_sweep_over_mappings_masks_their_secrets(form):
    found = points("login=" + form.format("{token:hunter2},{token:'a,b'}"), kind=Own)
    assert [point.config.login.token for point in found] == ["hunter2", "a,b"]
    assert [point.settings for point in found] == [{"login": {"token": "********"}}] * 2


@pytest.mark.parametrize("setting", ["login.token=choice(hunter2,hunter2)", "login.token=choice(hunter2,)"])
def test_a_refusal_does_not_show_a_secret(setting):
    with pytest.raises(glowcfg.SettingsError, match=r"\*{8}") as refusal:
        points(setting, kind=Own)
    assert "hunter2" not in str(refusal.value)
