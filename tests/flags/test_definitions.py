import copy
import pickle
from pathlib import Path

import pytest

import glowcfg
from glowcfg import REQUIRED, Application, Config, Group, Int32, UInt32, flag, rule
from tests.composition.support import Colour, Numbers, Sample, refusal, sample, values_of


@pytest.mark.parametrize(
    ("default", "options", "reason"),
    [
        (3, {"validate": lambda number: number % 2 == 0}, "validator"),
        (2**31, {"type": Int32}, "2147483647"),
        (-1, {"type": UInt32}, "from 0"),
        (0, {"minimum": 1}, "from 1"),
        (0, {"minimum": 1, "maximum": float("inf")}, "from 1"),
        ("many", {"type": int}, "integer"),
        ("c", {"choices": ["a", "b"]}, "one of a, b"),
        (None, {}, "state the type"),
        (set(), {}, "no type for a flag"),
        (1, {"repeated": True}, "is a list"),
        ("a", {"minimum": 1}, "numeric"),
        (1, {"maximun": 1}, "no option maximun"),
        (1, {"aliases": "other"}, "lists of names"),
        (1, {"name": "a-b"}, "usable in C"),
    ],
)
def test_a_bad_definition_is_refused_where_it_stands(default, options, reason):
    message = refusal(lambda: Application().define("count", default, "A count.", **options))
    assert reason in message
    assert "test_definitions.py:" in message


def test_a_bad_default_in_a_group_is_refused_as_the_class_is_made():
    def declare():
        class Bad(Group):
            port: Int32 = flag(0, "A port.", minimum=1)

    assert "bad default" in refusal(declare)


@pytest.mark.parametrize(
    ("key", "options"),
    [("db.port", {}), ("db_port", {"name": "db_port"}), ("other", {"aliases": ["db-port"]}), ("db", {})],
)
def test_a_name_defined_twice_is_refused_with_both_places(key, options):
    application = Application()
    application.define("db.port", 1, "First.")
    message = refusal(lambda: application.define(key, 2, "Second.", **options))
    places = [word.rstrip(",.") for word in message.split() if "test_definitions.py:" in word]
    assert "defined twice" in message
    assert len(set(places)) == 2


def test_a_name_defined_twice_in_one_class_body_is_refused():
    def declare():
        class Twice(Group):
            port: int = flag(1, "First.")
            port: int = flag(2, "Second.")  # noqa: PIE794

    assert refusal(declare).count("test_definitions.py:") == 2


def test_inheritance_drops_no_flag_silently():
    class Other(Config):
        verbose: int = flag(0, "A level.")

    assert "defined twice" in refusal(type, "Both", (Sample, Other), {})
    assert "defined twice" in refusal(type, "Swapped", (Sample,), {"__annotations__": {"words": Numbers}})
    assert "defaults=" in refusal(type, "Shadowed", (Sample,), {"verbose": True})


def test_a_flag_has_no_value_before_parsing():
    application = Application()
    port = application.define("port", 1, "A port.")
    for read in (lambda: port.value, lambda: Numbers.i32, lambda: application.get_flags("port")):
        assert "until settings are parsed" in refusal(read)
    with pytest.raises(TypeError, match=r"\.value"):
        bool(port)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("numbers.i32", "010", 10),
        ("numbers.i32", "0x10", 16),
        ("numbers.i32", "1_000", 1000),
        ("numbers.i32", "1e6", 10**6),
        ("numbers.i32", "2.0", 2),
        ("numbers.i32", "+3", 3),
        ("numbers.i32", "-2147483648", -(2**31)),
        ("numbers.u64", "18446744073709551615", 2**64 - 1),
        ("numbers.memory", "16GiB", 16 * 2**20),
        ("numbers.memory", "1.5 MiB", 1536),
        ("numbers.ratio", "1e-3", 0.001),
        ("numbers.on", "YES", True),
        ("numbers.on", "off", False),
        ("numbers.sizes", "2,3,4", (2, 3, 4)),
        *(("words.text", text, text) for text in ("off", "no", "true", "1.10", "010", "None", "2024_01_02")),
        *(("words.text", text, text) for text in ("1:2", "café", "a=b", "m(1).onnx", "~/x", "2,3,4")),
        ("words.colour", "Dark_Blue", Colour.DARK_BLUE),
        ("words.home", "a/b", Path("a/b")),
    ],
)
def test_every_source_converts_text_alike(key, text, value):
    name = key.replace(".", "_")
    Path("a.yaml").write_text(f"{key.replace('.', f':{chr(10)}  ')}: {text}\n", "utf-8")
    Path("a.flags").write_text(f"--{name}={text}\n", "utf-8")
    configs = [
        sample(f"{key}={text}"),
        sample(f"--{name}={text}"),
        sample(f"--{name}", text) if not isinstance(value, bool) else sample(f"-{name}={text}"),
        sample("--config=a.yaml"),
        sample("--flagfile=a.flags"),
        sample(**{f"FLAGS_{name}": text}),
        Sample({key: text}),
    ]
    assert [repr(config[key]) for config in configs] == [repr(value)] * len(configs)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        *(
            ("numbers.i32", text)
            for text in ("2.7", "true", "16GiB", "1:30", "12abc", "0xFFFFFFFF", "9" * 23)
        ),
        *(("numbers.on", text) for text in ("2", "-1", "maybe")),
        *(("numbers.ratio", text) for text in ("nan", "1e999", "half")),
        ("numbers.u32", "-1"),
        ("numbers.memory", "1B"),
        ("numbers.memory", "4G"),
        ("numbers.sizes", "1,,2"),
        ("words.mode", "\u201cfast\u201d"),
        ("words.colour", "green"),
    ],
)
def test_every_source_refuses_text_alike(key, text):
    name = key.replace(".", "_")
    Path("a.yaml").write_text(f"{key}: {text}\n", "utf-8")
    reason = refusal(sample, f"{key}={text}")
    assert reason.startswith(f"{key} cannot be")
    assert refusal(sample, "--config=a.yaml") == f"a.yaml:1: {reason}"
    assert refusal(sample, **{f"FLAGS_{name}": text}) == f"environment FLAGS_{name}: {reason}"


def test_an_old_name_works_with_a_warning():
    for setting in ("words.label=x", "--words_label=x"):
        with pytest.warns(glowcfg.SettingsWarning, match="is now called words.text"):
            assert sample(setting).words.text == "x"


def test_a_retired_flag_is_accepted_with_a_warning():
    for setting in ("--words_legacy", "--nowords_legacy", "words.legacy=anything"):
        with pytest.warns(glowcfg.SettingsWarning, match="retired.*Nothing needs it"):
            assert sample(setting) == Sample()
    assert "retired" in refusal(lambda: Sample()["words.legacy"])


class Range(Group):
    low: int = flag(0, "The least.")
    high: int = flag(9, "The most.")
    owner: str = flag(REQUIRED, "Who asks.")

    @rule
    def _is_ordered(self):
        if self.low > self.high:
            raise ValueError("range.low must not exceed range.high.")


class Ranged(Config):
    range: Range


def test_a_missing_required_flag_and_a_broken_rule_are_listed_with_the_other_mistakes():
    message = refusal(Application(Ranged).compose, ["range.low=10", "range.hihg=1"])
    assert message.startswith("3 mistakes")
    for part in ("range.owner=VALUE", "--range_owner=VALUE", "FLAGS_range_owner", "must not exceed"):
        assert part in message


def test_a_rule_does_not_judge_a_value_that_was_refused():
    message = refusal(Application(Ranged).compose, ["range.owner=me", "range.low=10", "range.high=2O"])
    assert message.startswith("range.high cannot be")


def test_a_config_is_immutable_and_can_be_compared_hashed_pickled_and_varied():
    config = sample("numbers.i32=5", "words.names=a,b")
    assert config == sample("--words_names=a,b", FLAGS_numbers_i32="5") != Sample()
    assert len({config, Sample({"numbers.i32": 5, "words.names": ["a", "b"]}), Sample()}) == 2
    twin = pickle.loads(pickle.dumps(config))
    assert twin == config == copy.deepcopy(config)
    assert twin.history("numbers.i32") == config.history("numbers.i32")
    assert pickle.loads(pickle.dumps(config.numbers)) == config.numbers
    varied = config.replace({"numbers_i32": "6"})
    assert (config.numbers.i32, values_of(varied, "numbers.i32")) == (5, [1, 5, 6])
    assert "integer" in refusal(config.replace, {"numbers.i32": "six"})
    for holder, name in ((config, "verbose"), (config.numbers, "i32")):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(holder, name, 1)


def test_a_config_is_looked_up_by_name_and_not_iterated():
    with pytest.raises(TypeError, match="not iterable"):
        list(sample())


def test_single_flags_keep_their_validators_through_a_pickle():
    application = Application(Sample)
    application.define("even", 2, "An even number.", validate=lambda number: number % 2 == 0)
    application.define("db.host", "here", "A host.")
    config = application.compose(["even=4", "db.host=there"])
    twin = pickle.loads(pickle.dumps(config))
    assert twin == config
    assert "validator" in refusal(twin.replace, {"even": 3})
