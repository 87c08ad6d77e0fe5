import pytest

import glowcfg
from tests.composition.support import Sample, glow, refusal, sample, values_of, write


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("generic.backend_specific_opts", "a=1,b=2"),
        ("runtime.available_devices", "2,3,4"),
        *(
            ("debug.dump_graph_path", it)
            for it in ("données/图 (1)", "1.10", "[red]", "{a}", "C:\\new", " a ", "")
        ),
    ],
)
def test_a_string_is_stored_as_typed(key, text):
    assert glow(f"{key}={text}")[key] == text


@pytest.mark.parametrize("typed", ["'a,b'", '"a b"', r"'it\'s'", r"'C:\new\\'", r'"\\\""', "'null'", "''"])
def test_quotes_mean_what_they_do_to_hydra(typed):
    from hydra.core.override_parser.overrides_parser import OverridesParser

    assert (
        sample(f"words.text={typed}").words.text
        == OverridesParser.create().parse_override(f"k={typed}").value()
    )


def test_hydras_prefixes_lists_and_null():
    assert sample("+numbers.i32=2", "++numbers.u32=3").changed() == {"numbers.i32": 2, "numbers.u32": 3}
    assert values_of(sample("~numbers.i32", FLAGS_numbers_i32="5"), "numbers.i32") == [1, 5, 1]
    assert sample("words.names=[a, 'b,c',1.10]").words.names == ("a", "b,c", "1.10")
    assert sample("numbers.sizes=[]").numbers.sizes == ()
    assert sample("numbers.limit=null", "words.note=null").changed() == {
        "numbers.limit": None,
        "words.note": None,
    }


@pytest.mark.parametrize("prefix", ["", "+", "++"])
def test_a_misspelt_key_gets_a_suggestion_and_no_advice_to_add_it(prefix):
    message = refusal(glow, f"{prefix}generic.num_device=2")
    assert message == "there is no flag generic.num_device. Did you mean generic.num_devices?"


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        (["num_devices=2"], "generic.num_devices"),
        (["~generic.num_device"], "generic.num_devices"),
        (["--glow_num_device=2"], "glow_num_devices"),
        (["fp61=clip"], "Did you mean fp16?"),
        (["+experiment=x"], "--config-dir"),
        (["--preset=serving"], "preset=OPTION"),
        (["--fp16=clip"], "fp16=OPTION"),
        (["fp16.clip=true"], "Did you mean fp16.clip_to_fp16?"),
        (["runtime.cpu_memory=1GB"], "no whole number of KiB"),
        (["fp16=clipp"], "Did you mean clip?"),
        (["preset=nnpi"], "nnpi_fp16"),
        (["fp16=convert,clip"], "fp16=[convert,clip]"),
        (["generic={num_device:2}"], "Did you mean generic.num_devices?"),
        (["generic.num_devices"], "generic.num_devices=VALUE"),
        (["generic.num_devices = 2"], "no spaces"),
        (["mine.yaml"], "--config"),
        (["debug.dump_graph_path=null"], "None and 'null' are words"),
        (["debug.dump_graph_path=???"], "no value"),
        (["fp16.keep_fp32=[a,,b]"], "expected a list"),
        (["hydra.run.dir=x"], "has no effect"),
        (["--config"], "needs a value"),
        (["--config=absent.yaml"], "cannot read absent.yaml"),
        (["--config-dir=absent"], "needs a folder"),
        (["--config-name=absent"], "no config absent"),
        (["--glow_num_devices"], "needs a value"),
        (["--noglow_num_devices"], "no bool"),
        (["--noglow_global_fp16=true"], "takes no value"),
        (["--glow_global_fp16="], "true or false"),
        (["--Glow_num_devices=2"], "Did you mean glow_num_devices?"),
        (["--fromenv=glow_num_devices"], "FLAGS_glow_num_devices, which is not set"),
        (["--tryfromenv=glow_num_device"], "Did you mean"),
        (["--fromenv=a,,b"], "commas"),
        (["--undefok=glow_num_devices", "--glow_num_devices=x"], "integer"),
        (["--glow_num_devices=x", "--glow_num_devices=2"], "integer"),
    ],
)
def test_a_mistake_is_named_with_its_fix(settings, wanted):
    assert wanted in refusal(glow, *settings)


@pytest.mark.parametrize("name", ["version", "FLAGS_nope", "dag_optimizer.zzz"])
def test_a_name_that_is_near_no_flag_gets_no_suggestion(name):
    assert refusal(glow, f"--{name}=1") == f"there is no flag {name}."


@pytest.mark.parametrize("settings", ["fp16=clip", {"cpu.threads": 2}, iter(["fp16=clip"]), None])
def test_settings_are_a_list(settings):
    with pytest.raises(TypeError, match="a list of settings"):
        glowcfg.compose(settings)


def test_a_tilde_that_the_shell_left_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("mine/preset/own.yaml", "cpu: {threads: 3}")
    assert glow("--config-dir=~/mine", "preset=own").cpu.threads == 3


def test_all_the_mistakes_come_in_one_message():
    settings = ["onnxifi.backend_name=Interpeter", "generic.num_devices=2147483648", "runtime.cpu_memory=-1"]
    heading, *lines = refusal(glow, *settings).splitlines()
    assert heading == "3 mistakes in the settings:"
    assert "CPU, Interpreter, NNPI, Habana. Did you mean Interpreter?" in lines[0]
    assert "to 2147483647" in lines[1]
    assert "from 0 to 4294967295" in lines[2]


def test_mistakes_in_different_sources_come_together():
    files = ["--config", write("a.yaml", "cpu: {isa: sse}"), "--flagfile", write("a.flags", "--nope")]
    message = refusal(glow, *files, "fp16=nope", "preset=nope", "stray", FLAGS_glow_num_devices="x")
    assert message.startswith("6 mistakes")


def test_the_errors_are_value_errors():
    with pytest.raises(ValueError, match="no flag") as caught:
        glowcfg.compose(["a.b=1"])
    assert isinstance(caught.value, glowcfg.Error)
    with pytest.raises(TypeError, match="list of settings"):
        glowcfg.compose("fp16=clip")


def test_gflags_spellings():
    assert sample("-numbers-i32", "-3", "--words_text", "--verbose").changed() == {
        "numbers.i32": -3,
        "words.text": "--verbose",
    }
    assert values_of(sample("--verbose", "-noverbose", "--verbose=T"), "verbose") == [
        False,
        True,
        False,
        True,
    ]
    assert sample("--words_text='${a}'").words.text == "'${a}'"
    assert sample("--absent=1", "--noother", "--undefok=absent,other,") == Sample()


def test_a_real_flag_beats_a_negation():
    application = glowcfg.Application()
    application.define("de", True, "One.")
    application.define("node", False, "Another.")
    assert application.compose(["--node"]).changed() == {"node": True}


def test_fromenv_reads_a_variable_at_its_place():
    config = sample("numbers.i32=2", "--fromenv=numbers_i32", "--tryfromenv=verbose", FLAGS_numbers_i32="3")
    assert config.changed() == {"numbers.i32": 3}
    assert sample("--fromenv=flagfile", FLAGS_flagfile=write("a.flags", "--verbose")).verbose


def test_a_repeated_flag_gathers_its_uses_and_replaces_weaker_sources():
    flagfile = write("a.flags", "--words_tag=c")
    config = sample("--words_tag=a,b", f"--flagfile={flagfile}", "words.tag=d", FLAGS_words_tag="x,y")
    assert values_of(config, "words.tag") == [("base",), ("x", "y"), ("a,b", "c", "d")]
    assert sample("--words_tag=a", "words.tag=[]", "--words_tag=b").words.tag == ("b",)


def test_another_programs_variable_is_ignored_but_a_near_miss_is_named(recwarn):
    assert not glow(FLAGS_fraction_of_gpu_memory_to_use="0.5").changed()
    assert not recwarn
    for variable in ("FLAGS_glow_num_device", "FLAGS_GLOW_NUM_DEVICES"):
        with pytest.warns(glowcfg.SettingsWarning, match="Did you mean FLAGS_glow_num_devices"):
            glow(**{variable: "2"})


def test_two_variables_cannot_disagree_about_one_flag():
    assert "Unset one" in refusal(glow, FLAGS_glow_num_devices="2", FLAGS_NumDevices="3")
