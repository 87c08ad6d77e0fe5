import pytest

import glowcfg
from tests.composition.support import glow, refusal, sample, values_of, write


def load(content, **environ):
    return sample("--flagfile", write("a.flags", content), **environ)


@pytest.mark.parametrize(
    "content",
    [
        b"--numbers_i32=7\n--verbose\n--words_mode=fast\n",
        b"\xef\xbb\xbf--numbers_i32=7\r\n--verbose\n--words_mode=fast\r",
        b"# note\n\n  -numbers-i32=7  \n\t--verbose \n--words_mode=fast ",
        b"--numbers_i32=6\n--numbers_i32=7\n--verbose=yes\n--words_mode=fast\n--undefok=gone\n--gone=1",
        b"--numbers_i32=7\nother\nsam* third\n--verbose\n--words_mode=fast",
    ],
)
def test_files_as_people_save_them(content):
    assert load(content).changed() == {"numbers.i32": 7, "words.mode": "fast", "verbose": True}


def test_a_misspelt_flag_is_refused_with_its_file_and_line():
    message = refusal(glow, "--flagfile", write("a.flags", "--glow_num_devices=2\n--glow_global_fp61=true\n"))
    assert message == "a.flags:2: there is no flag glow_global_fp61. Did you mean glow_global_fp16?"


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("numbers_i32=7", "expected --name=value"),
        ("numbers.i32=7", "expected --name=value"),
        ("verbose", "expected --name=value"),
        ("// a note", "a # comment"),
        ("\u2013verbose", "two plain dashes"),
        ("--numbers_i32 7", "--numbers_i32=VALUE"),
        ("--numbers_i32 = 7", "no spaces"),
        ("--verbose --numbers_on", "one flag to a line"),
        ("--numbers_i32", "needs a value"),
        ("--numbers_i32=7 # seven", "looks like a comment"),
        ("--words_mode='fast'", "its quotes"),
        ("--flagfile=absent", "working directory"),
        ("--words_plugin=evil.so", "no file may set it"),
    ],
)
def test_what_gflags_would_drop_is_refused(line, wanted):
    message = refusal(load, f"--verbose\n{line}\n--numbers_on\n")
    assert message.startswith("a.flags:2: ")
    assert wanted in message


def test_an_option_that_a_flagfile_cannot_hold_is_not_suggested():
    assert refusal(load, "--config=a.yaml") == "a.flags:1: there is no flag config."


def test_a_stray_last_line_is_refused():
    assert refusal(load, "--verbose\nsome words\n").startswith("a.flags:2: ")


@pytest.mark.parametrize("value", ['"quoted"', "a # note", "a --verbose", "a ", "a \\"])
def test_shell_habits_stay_in_a_string_with_a_warning(value):
    with pytest.warns(glowcfg.SettingsWarning, match=r"a\.flags:1: .* not a shell"):
        assert load(f"--words_text={value}\n".encode()).words.text == value


def test_another_programs_section_is_skipped_with_a_warning():
    with pytest.warns(glowcfg.SettingsWarning, match=r"a\.flags:1: .*skipped"):
        assert load("other\n--verbose\n--theirs\nsample\n--numbers_i32=7").changed() == {"numbers.i32": 7}


def test_files_expand_in_place_and_their_paths_start_from_the_working_directory():
    write("inner.flags", "--numbers_i32=4")
    write("sub/a.flags", "--numbers_i32=3\n--flagfile=inner.flags\n--numbers_i32=5")
    config = sample("numbers.i32=2", "--flagfile=sub/a.flags,inner.flags", "numbers.i32=6")
    assert values_of(config, "numbers.i32") == [1, 2, 3, 4, 5, 4, 6]
    assert str(config.history("numbers.i32")[4].origin) == "sub/a.flags:3"


def test_a_cycle_is_printed():
    write("b.flags", "--flagfile=./a.flags")
    assert "a.flags -> b.flags -> a.flags" in refusal(load, "--flagfile=b.flags")


def test_limits():
    assert "a.flags:1: not UTF-8" in refusal(load, "--words_text=é".encode("cp1252"))
    assert "32 MiB" in refusal(load, "#" * (2**25 + 1))
    for level in range(40):
        write(f"{level}", f"--flagfile={level + 1}")
    assert "32 levels" in refusal(sample, "--flagfile=0")
    for level in range(10):
        write(f"{level}", f"--flagfile={level + 1}\n" * 10)
    write("10", "--verbose")
    assert "100,000 lines" in refusal(sample, "--flagfile=0")
