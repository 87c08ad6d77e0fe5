import json
import subprocess
from pathlib import Path

import pytest
import yaml
from absl import flags as absl_flags
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import glowcfg
from glowcfg import Application, GlowConfig, Int32, UInt64
from glowcfg.composition.config import declaration_of
from glowcfg.output.export import export
from glowcfg.output.table import rows_of
from glowcfg.schema.containers import List
from glowcfg.schema.scalars import Boolean, Choice, Double, Integer
from tests.composition.support import Sample, write

pytestmark = pytest.mark.filterwarnings("ignore::glowcfg.SettingsWarning")

AWKWARD = [
    "${",
    "}",
    "\\",
    "'",
    '"',
    ",",
    " ",
    "#",
    ": ",
    "=",
    "-",
    "[",
    "]",
    "null",
    "???",
    "~",
    "$(x)",
    "`",
]
TEXT = st.lists(
    st.sampled_from([*AWKWARD, "1.10", "no", "a", "\xa0", "\ufeff", "\U0001f600", "a=1"])
    | st.text(max_size=2),
    max_size=4,
).map("".join)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def values(kind):
    match kind:
        case Boolean() | Choice():
            return st.sampled_from(kind.choices)
        case Integer():
            return st.integers(kind.minimum, kind.maximum)
        case Double():
            return st.floats(allow_nan=False)
        case List():
            return st.lists(values(kind.item), max_size=3)
    return TEXT


@st.composite
def configurations(draw, kind):
    config = kind()
    public = [
        definition for definition in declaration_of(kind).registry.flags.values() if not definition.secret
    ]
    for definition in draw(st.lists(st.sampled_from(public), max_size=10)):
        value = draw(
            st.none() | values(definition.type) if definition.type.nullable else values(definition.type)
        )
        try:
            config = config.replace({definition.key: value})
        except glowcfg.SettingsError:
            continue
    return config


def reload(kind, form, text):
    path = write("exported", text.encode())
    if form != "env":
        return Application(kind).compose(["--config" if form == "yaml" else "--flagfile", path], environ={})
    shell = subprocess.run(["sh", "-c", ". ./exported && env -0"], capture_output=True, check=True)
    return Application(kind).compose(
        environ=dict(it.split("=", 1) for it in shell.stdout.decode().split("\0")[:-1])
    )


@pytest.mark.parametrize(("kind", "examples"), [(Sample, 120), (GlowConfig, 25)])
@pytest.mark.parametrize("form", ["yaml", "flagfile", "env"])
def test_a_configuration_survives_an_export_or_is_refused_by_name(kind, examples, form):
    survivors = []

    @seeded(examples)
    @given(configurations(kind))
    def check(config):
        try:
            text = export(rows_of(config), form)
        except glowcfg.SettingsError as error:
            for mistake in error.mistakes:
                assert mistake.split()[0] in config.changed()
            return
        assert reload(kind, form, text) == config
        survivors.append(config)

    check()
    assert len(set(survivors)) > examples / 3


@seeded(60)
@given(configurations(Sample))
def test_omegaconf_reads_our_yaml_as_we_do(config):
    from omegaconf import OmegaConf

    rows = [row for row in rows_of(config) if row.value != "???" and "???" not in str(row.value)]
    rows = [row for row in rows if row.definition.key != "words.plugin"]
    node = OmegaConf.create(yaml.safe_load(export(rows, "yaml")))
    theirs = glowcfg.from_hydra(node, Sample)
    assert [theirs[row.definition.key] for row in rows] == [row.value for row in rows]


DASHES = st.sampled_from(["-", "--"])
WORD = st.text("abc=,-. ${}'[]", max_size=6)
NUMBERS = {
    "count": st.integers(-(2**31), 2**31 - 1).map(str) | st.integers(0, 2**31 - 1).map(hex) | st.just("010"),
    "size": st.integers(0, 2**64 - 1).map(str),
    "ratio": st.floats(allow_nan=False).map(repr),
    "name": WORD.filter(lambda word: word != "--"),
}


@st.composite
def flag_arguments(draw, joined=False):
    dashes, name = draw(DASHES), draw(st.sampled_from([*NUMBERS, "fast", "node", "gone"]))
    if name in NUMBERS:
        value = draw(NUMBERS[name])
        return [f"{dashes}{name}={value}"] if joined or draw(st.booleans()) else [dashes + name, value]
    forms = [name, f"no{name}", *(f"{name}={word}" for word in ("true", "False", "T", "f", "1", "0"))]
    return [dashes + draw(st.sampled_from(forms))]


@seeded(200)
@given(
    st.lists(flag_arguments() | st.sampled_from([["in.txt"], ["-"], ["--flagfile=a.flags"]]), max_size=8),
    st.lists(flag_arguments(joined=True), max_size=3),
    st.lists(st.sampled_from(["--fast", "x=1", "flags"]), max_size=2),
)
def test_we_agree_with_absl(pieces, lines, tail):
    write("a.flags", "".join(f"{line.rstrip()}\n" for [line] in lines))
    arguments = [
        "--undefok=gone",
        *(argument for piece in pieces for argument in piece),
        *["--"] * bool(tail),
        *tail,
    ]
    theirs, ours = absl_flags.FlagValues(), Application()
    for name, default, kind, define in [
        ("count", 1, Int32, absl_flags.DEFINE_integer),
        ("size", 2, UInt64, absl_flags.DEFINE_integer),
        ("ratio", 0.5, float, absl_flags.DEFINE_float),
        ("name", "x", str, absl_flags.DEFINE_string),
        ("fast", False, bool, absl_flags.DEFINE_boolean),
        ("node", True, bool, absl_flags.DEFINE_boolean),
    ]:
        define(name, default, "A flag.", flag_values=theirs)
        ours.define(name, default, "A flag.", type=kind)
    _, *positionals = theirs(["program", *arguments])
    config, rest = ours.parse(arguments)
    assert ({name: config[name] for name in theirs}, rest) == (theirs.flag_values_dict(), positionals)


PIECES = [
    "numbers.i32",
    "words.text",
    "words.tag",
    "numbers",
    "preset",
    "own",
    "defaults",
    "_self_",
    "override ",
]
PIECES += [
    "oc.env:",
    "--",
    "no",
    "+",
    "@",
    "/",
    ".",
    "\n",
    "\n  ",
    "- ",
    "{",
    "&a ",
    "*a",
    "1",
    "a",
    "\0",
    *AWKWARD,
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@seeded(300)
@given(st.lists(NOISE, max_size=2), st.sampled_from(["", "defaults:\n- ", "words:\n  text: ", "--"]), NOISE)
def test_any_input_gives_a_configuration_or_a_refusal(arguments, start, content):
    write("conf/own/a.yaml", (start + content).encode())
    for source in (arguments, ["+own=a"], ["--config-name=own/a"], ["--flagfile=conf/own/a.yaml"]):
        try:
            config = Application(Sample, conf=Path("conf").absolute()).compose(source)
        except glowcfg.SettingsError as error:
            assert str(error)
        else:
            assert json.dumps(config.to_dict(), allow_nan=False)
