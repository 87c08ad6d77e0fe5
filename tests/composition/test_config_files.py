import sys

import pytest
from omegaconf import OmegaConf

import glowcfg
from tests.composition.support import glow, refusal, sample, values_of, write

CLEAN = "numbers:\n  i32: 7\nwords:\n  text: é\n"


def load(content, *settings, name="a.yaml", **environ):
    return sample("--config", write(name, content), *settings, **environ)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.yaml", CLEAN.encode("utf-16")),
        ("a.yml", f"# @author someone\n---\n{CLEAN}...\n"),
        ("a.yaml", "numbers.i32: 7\nwords_text: é\nnumbers:\n"),
        ("a.yaml", "numbers: {<<: {i32: 6}, i32: 7}\nwords: {text: &a é}\ndefaults: [_self_]"),
        ("a.json", b'{\n\t"$schema": "s.json",\n\t"numbers":{"i32":7},"words":{"text":"\\u00e9"}}'),
    ],
)
def test_files_as_people_save_them(name, content):
    assert load(content, name=name).changed() == {"numbers.i32": 7, "words.text": "é"}


@pytest.mark.parametrize("content", ["", "# nothing\n", "---\n"])
def test_an_empty_file_is_accepted_with_a_warning(content):
    with pytest.warns(glowcfg.SettingsWarning, match="sets nothing"):
        assert not load(content).changed()


def test_the_key_on_is_a_name():
    assert load("numbers: {on: on}").numbers.on is True


@pytest.mark.parametrize(
    ("content", "line", "wanted"),
    [
        ("numbers:\n\ti32: 7", 2, "not tabs"),
        ("verbose: true\nverbose: false", 2, "duplicate key"),
        ("1: a\n1: b", 2, "duplicate key"),
        ("numbers: {i32: 1}\nnumbers.i32: 2", 2, "also set on line 1"),
        ("verbose: true\n---\nverbose: false", 2, "second YAML document"),
        ("verbose:true", 1, "space after each colon"),
        ("numbers:\n  i32:7", 1, "space after each colon"),
        ("numbers:\n\xa0\xa0i32: 7", 2, r"\xa0"),
        ("numbers:\n  i32:\xa07", 1, "no-break space"),
        ("numbers:\n  i32:\xa07\n  u32: 7", 3, "no-break space"),
        ("numbers:\n  i23: 7", 2, "Did you mean numbers."),
        ("nubmers:\n  i32: 7", 1, "Did you mean numbers?"),
        ("words:\n  text: café".encode("cp1252"), 2, "UTF-8"),
        ("words:\n  text: null", 2, "None and 'null' are words"),
        ("words:\n  text:", 2, "cannot be null"),
        ("words:\n  text: ???", 2, "no value"),
        ("words:\n  text: [red]", 2, "unless quoted"),
        ("words:\n  names: [[a]]", 2, "words.names[0] cannot be"),
        ('words:\n  home: "C:\\new\\temp"', 2, "single quotes"),
        ("words:\n  text: a${b", 2, "not a valid interpolation"),
        pytest.param("words:\n  text: ${oc.env:" + "9" * 5000 + "}", 2, "5000 digits", id="long number"),
        ("words:\n  text: ${HOME}", 2, "${oc.env:HOME}"),
        ("words:\n  text: ${oc.env:ABSENT}", 2, "ABSENT is not set"),
        ("words:\n  text: ${words.note}\n  note: ${.text}", 2, "words.text -> words.note -> words.text"),
        ("words:\n  plugin: evil.so", 2, "no file may set it"),
        ("words:\n  plugin: ${words.text}", 2, "no file may set it"),
        ("_target_: os.system", 1, "no flag _target_"),
        ("verbose: !!python/name:os.system", 1, "plain data"),
        ("words: &a\n  names: *a", 2, "refers to itself"),
        ("a: " + "[" * 100 + "]" * 100, 1, "32 levels"),
        ("words:\n  text: '" + "${" * 100 + "a" + "}" * 100 + "'", 2, "32 levels"),
        ("- verbose", 1, "key: value"),
        ("defaults: numbers", 1, "is a list"),
        ("defaults:\n  - absent", 2, "no file for absent"),
    ],
)
def test_a_mistake_is_named_with_its_line(content, line, wanted):
    message = refusal(load, content)
    assert message.startswith(f"a.yaml:{line}: ")
    assert wanted in message


def test_a_stronger_source_may_fill_in_a_missing_value():
    assert values_of(load("numbers:\n  i32: ???", "numbers.i32=2"), "numbers.i32") == [1, 2]


@pytest.mark.parametrize(
    "place", [("--config=conf/a.yaml",), ("--config-name=a",), ("preset=a",), ("+own=a",)]
)
@pytest.mark.parametrize(
    "content",
    [
        "hydra:\n  searchpath: [pkg://planted]",
        "hydra.callbacks: {a: {_target_: planted.run}}",
        "# @package hydra\nsearchpath: [pkg://planted]",
        "defaults:\n  - override /hydra/launcher: planted",
    ],
)
def test_hydra_keys_are_refused_and_nothing_runs(place, content, monkeypatch, tmp_path):
    write("planted.py", "")
    monkeypatch.syspath_prepend(tmp_path)
    for folder in ("conf", "conf/preset", "conf/own"):
        write(f"{folder}/a.yaml", content if "@package" in content else f"# @package _global_\n{content}")
    assert "`hydra`" in refusal(glow, "--config-dir=conf", *place)
    assert "planted" not in sys.modules


@pytest.mark.parametrize("content", ["words:\n  text: ${planted:x}", "defaults:\n  - own: ${planted:x}"])
def test_a_file_cannot_call_the_programs_resolvers(content):
    calls = []
    OmegaConf.register_new_resolver("planted", calls.append)
    try:
        assert "${" in refusal(load, content)
    finally:
        OmegaConf.clear_resolver("planted")
    assert not calls


def test_bombs_are_counted_and_not_expanded():
    aliases = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
    assert "1,000,000 values" in refusal(load, aliases)
    references = "a0: x\n" + "".join(f"a{n + 1}: {f'${{a{n}}}' * 9}\n" for n in range(9))
    application = glowcfg.Application()
    for number in range(10):
        application.define(f"a{number}", "", "Text.")
    assert "once interpolations are expanded" in refusal(
        application.compose, references.replace(": ", "=").split()
    )
    assert "32 MiB" in refusal(application.compose, ["a0=" + "x" * 2**20, "a1=" + "${a0}" * 33])
    assert "32 MiB" in refusal(load, "#" * (2**25 + 1))


def test_a_large_file_reads_like_a_small_one():
    padding = "\n" * 100_000
    assert load(f"{padding}# @package words\ntext: 1.10\nnote: 'null'").words.note == "null"
    assert refusal(load, f"{padding}a: b: c").startswith("a.yaml:100001: not valid YAML")
    assert refusal(load, f"{padding}a: é".encode("cp1252") + b" b").startswith("a.yaml:100001: not UTF-8")


def test_interpolations_see_the_final_values_and_name_their_variable():
    content = """
        numbers: {u32: '${.i32}', i64: '${oc.env:COUNT}', u64: '${oc.decode:${oc.env:COUNT}}'}
        words:
          text: ${numbers.on}/${numbers.sizes}/${oc.env:ABSENT,1.10}/\\${kept}/${oc.select:absent,x}
          names: ['${words.mode}', b]
          tag: ${words.names}
          note: ${oc.env:ABSENT,null}
    """
    config = load(content, "numbers.i32=9", COUNT="010")
    assert (config.numbers.u32, config.numbers.i64, config.numbers.u64) == (9, 10, 10)
    assert config.words.text == "False/[1, 2]/1.10/${kept}/x"
    assert (config.words.tag, config.words.note) == (("safe", "b"), None)
    assert "variable COUNT" in str(config.history("numbers.i64")[-1].origin)


def test_an_interpolation_is_checked_at_once_unless_it_is_overridden():
    content = "numbers:\n  i32: ${oc.env:COUNT}"
    assert "from the environment variable COUNT" in refusal(load, content, COUNT="abc")
    assert load(content, "numbers.i32=2").numbers.i32 == 2


def test_the_command_line_the_environment_and_python_may_name_code():
    for config in (sample("words.plugin=a.so"), sample(FLAGS_words_plugin="a.so")):
        assert config.replace({"words.plugin": "b.so"}).history("words.plugin")[1].value == "a.so"


@pytest.mark.parametrize("escape", ["\\U00110000", "\\U99999999"])
def test_an_escape_that_names_no_character(escape):
    assert "invalid Unicode character" in refusal(load, f'words:\n  text: "{escape}"')
