"""`validate --tree` finds what is wrong, and keeps quiet about the rest."""

import pytest

pytestmark = pytest.mark.usefixtures("project")
GLOBAL = "# @package _global_\n"


def test_a_sound_tree(tree, ask):
    assert tree("validate") == (0, "ok: 6 compositions of 1 primary config\n", "")
    assert all(result["ok"] for result in ask("validate"))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"db/new": "defaults: [bsae]\n"}, "conf/db/new.yaml:1: there is no file for db/bsae"),
        ({"experiment/x": GLOBAL + "defaults: [override /db: gone]\n"}, "x.yaml:2: db has no option 'gone'"),
        ({"server/new": "a: ${db.prot}\n"}, "new.yaml:1: server.a: cannot resolve ${db.prot}"),
        ({"server/new": "a: ${own:${db.prot}}\n"}, "cannot resolve ${db.prot}"),
        ({"server/new": "a: ${hydra.job.name}\n"}, "cannot resolve ${hydra.job.name}"),
        ({"server/new": "a: ${.b}\nb: ${.a}\n"}, "cycle: server.b -> server.a -> server.b"),
        ({"server/new": "a: [\n"}, "new.yaml:2: not valid YAML"),
        ({"server/deep/new": "a: ${nope}\n"}, "server=deep/new"),
        ({"db/hostless": "port: 1\n"}, "config.yaml:12: url: cannot resolve ${db.host}"),
        ({"db/base": "host: ${nope}\n"}, "base.yaml:1"),
        ({"server/new": "defaults: [tls: a]\n", "server/tls/a": "", "server/tls/b": "x: ${nope}\n"}, "tls=b"),
        ({"server/new": "defaults: [tls: a]\nx: ${nope}\n", "server/tls/a": "", "server/tls/b": ""}, "=new."),
        (
            {"experiment/x": GLOBAL + "defaults: [override /db: far/aa]\n", "db/far/a": "host: 1\nport: 1"},
            "far/a?",
        ),
        ({"addition/x": GLOBAL + "a: ${nope}\n"}, "+addition=x"),
        ({"second": "a: ${nope}\n"}, "--config-name second"),
        ({"experiment/x": GLOBAL + "hydra: {sweep: {dir: '${nmae}'}}\n"}, "Did you mean name?"),
    ],
)
def test_an_error_is_reported_once(tree, write, files, words):
    write(files)
    status, _, message = tree("validate")
    assert status == 2 and words in message and message.count("\n") == 1


@pytest.mark.parametrize(
    "files",
    [
        {"server/part": "a: ${.b}\n", "server/whole": "defaults: [part]\nb: 1\n"},
        {"server/part": "a: ${b}\n", "experiment/x": GLOBAL + "defaults: [override /server: part]\nb: 1\n"},
        {"part": "a: ${b}\n", "whole": "defaults: [part, _self_]\nb: 1\n"},
        {"server/part": "a: ${b}\n", "second": "defaults: [server: part, _self_]\nb: 1\n"},
        {"server/new": "a: ???\nb: ${.a}\nc: ${own:1}\nd: ${oc.env:NO_SUCH}\ne: ${hydra:job.num}\n"},
        {"second": "defaults: [db: '???', _self_]\na: ${db.port}\n"},
        {"addition/x": GLOBAL + "defaults: [/parts/a]\n", "parts/a": "b: 1\n"},
        {"experiment/x": GLOBAL + "server: {min_workers: 1}\nname2: x\nretry: 1\na: ${retry}\n"},
    ],
)
@pytest.mark.parametrize("named", [[], ["--config-name", "config"]])
def test_what_is_no_mistake(tree, write, files, named):
    write(files)
    status, _, message = tree("validate", *named)
    assert (status, message) == (0, "")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"experiment/x": GLOBAL + "server:\n  max_worker: 8\n"}, "x.yaml:3: no other file has the key"),
        ({"experiment/x": GLOBAL + "sever: {max_workers: 8}\n"}, "Did you mean server?"),
        ({"experiment/x": GLOBAL + "db: {prot: 8}\n"}, "Did you mean db.port?"),
        ({"old/a": "b: ${nope}\n"}, "conf/old/a.yaml: no defaults list leads to it"),
        ({"db/old.yml": "port: 1\n"}, "conf/db/old.yml: nothing can reach it"),
        ({"server/new": "a: ${db.pool.size}\n"}, "It works with --config-name config "),
    ],
)
def test_a_hint_does_not_fail_the_gate(tree, write, files, words):
    write(files)
    status, _, message = tree("validate")
    assert status == 0 and message.startswith("hint: ") and words in message and message.count("\n") == 1


def test_overrides_supply_keys_and_files_narrow_the_report(tree, write):
    write({"server/new": "a: ${given}\n"})
    assert tree("validate", "+given=1").status == 0
    assert tree("validate", "conf/db/sqlite.yaml").status == 0
    assert tree("validate", "./conf/server/new.yaml").status == 2
    assert "no YAML file of this tree" in tree("validate", "conf/nope.yaml").err


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize(
    ("override", "meant"), [("+server.max_worker=3", "server.max_workers"), ("+experimnt=big", "experiment")]
)
def test_a_misspelt_override_fails_validate_and_is_named_by_the_other_commands(tree, override, meant):
    words = f"{override} adds the new key {override[1:].partition('=')[0]}, but there is already {meant}."
    status, _, message = tree("validate", override)
    assert status == 2 and message.count(words) == 1
    for command in (["config"], ["flags"], ["explain", "name"]):
        status, _, message = tree(*command, override)
        assert status == 0 and message.startswith(f"warning: {words}")


@pytest.mark.parametrize("override", ["++server.max_worker=3", "+run_id=1", "+server.max_workers2=3"])
def test_a_key_that_is_meant_to_be_new_passes(tree, override):
    assert tree("validate", override) == (0, "ok: 6 compositions of 1 primary config\n", "")
    assert tree("config", override)[2] == ""


def test_a_misspelt_group_is_not_taken_for_a_new_key(tree):
    message = "error: there is no key or group experimnt. Did you mean experiment?\n"
    assert tree("config", "experimnt=big") == (2, "", message)


@pytest.mark.parametrize(
    ("line", "is_pointed"),
    [
        ("explain server.max_workers", True),
        ("config experiment=big", True),
        ("flags --config-path conf", True),
        ("config generic.num_device=2", False),
        ("explain genric.num_devices", False),
        ("explain num_device", False),
        ("run example:cnn experiment=big", False),
    ],
)
def test_a_line_that_lacks_tree_is_pointed_to_it(run, line, is_pointed):
    status, _, message = run(*line.split())
    assert status == 2 and ("give --tree DIR" in message) == is_pointed
