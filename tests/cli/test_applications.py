import argparse
import json
from pathlib import Path

import pytest
from absl import flags as absl_flags

import glowcfg
from benchmarks.flags_programs import write_glowcfg_application
from glowcfg import REQUIRED, Application
from tests.composition.support import Sample, python, write

SECRET = "hunter2"


@pytest.fixture
def copier():
    application = Application(Sample, name="copier")
    application.define("owner", REQUIRED, "Who asks.", type=str, aliases=["o"])

    @application.main
    def main(config, source, target="here"):
        """Copies a file."""
        print(source, target, config.changed())
        return config.numbers.i32 - 1

    return main


def test_positional_arguments_stand_among_the_settings(run, copier):
    assert run("a", "--owner", "me", "-", program=copier)[:2] == (0, "a - {'owner': 'me'}\n")
    assert run("owner=me", "--", "flags", "x=1", program=copier).out.startswith("flags x=1")
    assert run("owner=me", "out/rate=1/a", "-5", program=copier).out.startswith("out/rate=1/a -5")
    assert run("owner=me", "a", "numbers.i32=4", program=copier).status == 3


def test_mistakes_are_listed_together(run, copier):
    status, out, err = run("numbers.i32=x", program=copier)
    assert (status, out) == (2, "")
    for part in ("3 mistakes", "SOURCE is missing", "numbers.i32", "--owner=VALUE"):
        assert part in err
    assert "unexpected argument 'c'" in run("owner=me", "a", "b", "c", program=copier).err


def test_help_and_the_commands_need_no_required_flag(run, copier):
    out = run("--help", program=copier).out
    for part in (
        "usage: copier [SETTING...] SOURCE [TARGET]",
        "Copies a file.",
        "--[no]verbose",
        "--owner=STRING, -o",
        "(required)",
    ):
        assert part in out
    write("a.yaml", "verbose: true")
    for command in (
        "flags",
        "groups",
        "config",
        "explain owner",
        "diff a.yaml a.yaml",
        "validate a.yaml",
        "schema",
    ):
        status, out, _ = run(*command.split(), program=copier)
        assert status == 0
        assert "glow" not in out
    assert "complete -c copier" in run("completion", "fish", program=copier).out


def test_an_applications_flags_may_be_named_like_our_options(run):
    application = Application()
    for name in ("config", "format", "p"):
        application.define(name, "", "The application's own.")
    main = application.main(lambda config: print(*config.changed().values()))
    write("a.yaml", "p: c")
    assert run("--config", "a", "--format=b", "--config-file=a.yaml", program=main).out == "a b c\n"
    assert run("--format=b", "config", "--format=json", program=main).json["format"] == "b"


def test_an_async_main_is_awaited(run):
    @Application().main
    async def main(config):
        print("ran")

    assert run(program=main).out == "ran\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["flags", f"words.token={SECRET}"],
        ["flags", "--format=json", "--words_token", SECRET],
        ["explain", "words.token", "--config=a.yaml", "--flagfile=a.flags", f"--words_token={SECRET}"],
        ["explain", "words.token", "--config=a.yaml", "--format=json"],
        ["diff", "a.yaml", "default"],
        ["diff", "a.yaml", "default", "--format=json"],
        *(
            ["config", "--config=a.yaml", f"--format={it}"]
            for it in ("text", "json", "yaml", "flagfile", "env")
        ),
        ["flags", f"words.token=bad{SECRET}"],
    ],
)
def test_a_secret_is_masked(run, copier, arguments):
    write("a.yaml", f"words: {{token: {SECRET}}}")
    write("a.flags", f"--words_token={SECRET}")
    shown = "".join(run(*arguments, program=copier)[1:])
    assert SECRET not in shown
    assert "********" in shown


@pytest.mark.parametrize(
    ("arguments", "content"),
    [
        (["--words_tokn", SECRET], ""),
        ([f"words.tokn={SECRET}"], ""),
        (["words.token", "=", SECRET], ""),
        (["words.token", SECRET], ""),
        (["words.token=", SECRET], ""),
        ([f"words.token=${{{SECRET}"], ""),
        ([f"words.token=${{{SECRET}}}"], ""),
        ([f"words.token={SECRET}", "words.text=${words.token}"], ""),
        (["--flagfile=a"], f"--words_token {SECRET}"),
        (["--flagfile=a"], f"words_token={SECRET}"),
        (["--config=a"], f"words:\n  token:{SECRET}"),
        (["--config=a"], f"words:\n  token: '{SECRET}"),
        (["--config=a"], f"words:\n  token: *{SECRET}"),
        (["--config=a"], f"words:\n  token: !{SECRET}"),
        (["--config=a"], f"words: {{token:{SECRET}}}"),
    ],
)
def test_a_mistake_does_not_give_a_secret_away(run, copier, arguments, content):
    write("a", content)
    status, _, err = run("config", *arguments, program=copier)
    assert status == 2
    assert SECRET not in err


def test_a_secret_is_masked_in_python_but_can_be_read():
    application = Application(Sample)
    config, _ = application.parse([f"words.token={SECRET}"])
    assert config.words.token == application.get_flags("words_token")["words_token"] == SECRET
    shown = (
        config,
        config.words,
        config.to_dict(),
        application.exported_flags(),
        config.history("words.token")[1].origin,
    )
    assert SECRET not in repr(shown)


def test_a_masked_export_asks_for_the_secret_again(run, copier):
    write("a.yaml", run("config", "--format=yaml", "owner=me", f"words.token={SECRET}", program=copier).out)
    assert "words.token is a secret that an export masked" in run("a", "--config=a.yaml", program=copier).err
    assert (
        Application(Sample)
        .compose(["--config", write("b.yaml", "words: {token: '********'}"), f"words.token={SECRET}"])
        .words.token
        == SECRET
    )


@pytest.mark.parametrize("form", ["yaml", "flagfile", "env"])
def test_an_export_leaves_out_a_secret_that_has_its_default(run, form):
    application = Application()
    application.define("token", SECRET, "A secret.", secret=True)
    assert run("config", f"--format={form}", program=application.parse) == (0, "", "")


def test_unknown_arguments_go_back_for_argparse(run):
    parser = argparse.ArgumentParser()
    for name in ("--mode", "-p", "--dim", "file"):
        parser.add_argument(name)
    arguments = ["--mode", "config", "numbers.i32=2", "-p", "80", "--dim", "batch=8", "--verbose", "--", "-a"]
    config, rest = Application(Sample).parse(arguments, known_only=True)
    assert config.changed() == {"verbose": True, "numbers.i32": 2}
    assert vars(parser.parse_args(rest)) == {"mode": "config", "p": "80", "dim": "batch=8", "file": "-a"}
    application = Application()
    application.define("rm", 1, "No bool, so --norm is someone else's.")
    assert application.parse(["--norm", "flags"], known_only=True)[1] == ["--norm", "flags"]
    assert Application(Sample).parse(["--helpfull", "--info"], known_only=True)[1] == ["--helpfull", "--info"]
    assert run("numbers.i23=2", program=lambda it: Application(Sample).parse(it, known_only=True)).status == 2


def test_a_flagfile_is_shared_with_absl(run):
    theirs = absl_flags.FlagValues()
    absl_flags.DEFINE_integer("old", 0, "Not moved yet.", flag_values=theirs)
    write("a.flags", "--old=3\n--numbers_i32=2\n--gone\n--undefok=gone")
    config, rest = Application(Sample).parse(["--flagfile=a.flags", "file"], known_only=True)
    assert (theirs(["program", *rest]), theirs.old, config.numbers.i32) == (["program", "file"], 3, 2)


def test_the_decorator_explains_its_misuse():
    with pytest.raises(TypeError, match=r"main\(\)"):
        glowcfg.main(lambda config: None)
    with pytest.raises(TypeError, match="default"):
        glowcfg.main(default={})


def test_300_flags_in_20_modules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = write_glowcfg_application(Path("service"), flags=300, modules=20)
    write("mine/preset/p.yaml", "part0: {flag0: 11}\npart1: {flag0: 12}")
    write("a.yaml", "part0: {flag0: 21}\npart2: {flag0: 22}")
    write("a.flags", "--part0_flag0=41\n--part19_flag2=é ${x}")
    settings = ["part0=tuned", "--config-dir=mine", "preset=p", "--config=a.yaml", "--flagfile=a.flags"]
    settings += ["part0.flag0=51", "--part4_flag1"]

    def output(*arguments, **environ):
        return python(app, *arguments, **environ).stdout

    variables = {"FLAGS_part0_flag0": "31", "FLAGS_part3_flag3": "0.25"}
    found = json.loads(output("explain", "part0_flag0", "--format=json", *settings, **variables))
    assert [entry["value"] for entry in found["history"]] == [0, 7, 11, 21, 31, 41, 51]
    rows = json.loads(output("flags", "--format=json", *settings, **variables))
    assert (len(rows), sum(row["value"] != row["default"] for row in rows)) == (300, 6)
    wanted = output(*settings, **variables)
    assert "é ${x}" in wanted
    for form, option in (("yaml", "--config"), ("flagfile", "--flagfile")):
        assert (
            output(option, write(form, output("config", "--format", form, *settings, **variables))) == wanted
        )
    imports = python("-X", "importtime", app, "--part4_flag1").stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert not imported & {"yaml", "hydra", "rich", "numpy", "onnx", "glowcfg.engine", "glowcfg.engine.flags"}
