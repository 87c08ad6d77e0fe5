"""`config --tree` gives the tree that Hydra gives, and runs no code."""

import sys

import hydra
import pytest
from omegaconf import OmegaConf

FEATURES = {
    "config": """\
        defaults:
          - data: small
          - model: a
          - pair: ${data}_${model}
          - optional local: absent
          - extras: [one, two]
          - parts/shared@left
          - _self_
        common: &common {rate: 1e-3, flags: [on, off]}
        merged:
          <<: *common
          flags: 0x10
        keys: {1: one, 2.5: half, on: yes, a.b: dotted, "^x+$": pattern}
        later: ???
        nothing: {}
        text: |
          two # lines
          here
        tagged: [!!int "3", !!str 4]
        day: 2020-01-01
        read: ${common.rate}
        chosen: ${oc.select:absent,${data.size}}
        names: ${oc.dict.keys:common}
        decoded: ${oc.decode:${oc.env:NO_SUCH_VARIABLE,'[1, 2]'}}
        escaped: \\${kept}
        choice: ${data}
        """,
    "data/small": "size: 1\nitems: ['???', b]\n",
    "data/nested/big": "size: 9\n",
    "model/a": "depth: ${..data.size}\n",
    "pair/small_a": "# @package _global_\npaired: true\n",
    "extras/one": "first: 1\n",
    "extras/two": "second: 2\n",
    "parts/shared": "width: 3\n",
}


def by_hydra(folder, overrides):
    with hydra.initialize_config_dir(str(folder / "conf"), version_base="1.3"):
        return hydra.compose("config", overrides)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["data=nested/big", "pair=small_a", "extras=two"],
        ["+new.key=[1,{a:b}]", "++read='1'", "~common.flags", "~names", "later=1e3", "merged={rate:null}"],
        ["+val/loss=1", "val/loss=2", "~data.items", "+model@other=a", "hydra.run.dir=there"],
    ],
)
def test_it_equals_hydras(tree, write, tmp_path, overrides):
    write(FEATURES)
    theirs = by_hydra(tmp_path, overrides)
    for arguments in (["config"], ["config", "--format", "yaml"], ["--cfg", "job"], []):
        assert repr(OmegaConf.create(tree(*arguments, *overrides).out)) == repr(theirs)
    resolved = OmegaConf.create(tree("config", "--resolve", *overrides).out)
    assert OmegaConf.to_container(resolved) == OmegaConf.to_container(theirs, resolve=True)


def test_hydras_own_settings_are_composed_and_not_acted_on(tree, ask, project, tmp_path):
    assert "hydra" not in ask("config")
    own = ask("config", "--cfg", "hydra", "hydra/launcher=ray", "hydra.launcher.cpus=2")["hydra"]
    assert (own["run"], own["launcher"]) == ({"dir": "outputs/${name}"}, {"cpus": 2})
    assert (
        tree("--cfg", "all", "--package", "hydra.run").out == "# @package hydra.run\ndir: 'outputs/${name}'\n"
    )
    assert ask("explain", "hydra.run.dir")["value"] == "outputs/first"
    assert [path.name for path in tmp_path.iterdir()] == ["conf"]


def test_the_search_path_adds_folders_and_imports_nothing(tree, ask, write, tmp_path, monkeypatch):
    places = "[file://more, pkg://their_package]"
    write({"config": f"defaults: [db: far]\nhydra: {{searchpath: {places}}}\n_target_: their_package.x\n"})
    (tmp_path / "more/db").mkdir(parents=True)
    (tmp_path / "more/db/far.yaml").write_text("port: 7\n")
    (tmp_path / "their_package.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    assert ask("config")["db"] == {"port": 7}
    assert "pkg://their_package" in tree("config", "db=near").err
    assert "their_package" not in sys.modules


LACKING = {
    "${square:2}": "the resolver square",
    "${oc.env:NO_SUCH_VARIABLE}": "NO_SUCH_VARIABLE is not set",
    "${hydra:runtime.output_dir}": "only a running job",
}


@pytest.mark.parametrize(("written", "reason"), LACKING.items())
def test_only_resolve_makes_an_unresolved_value_an_error(tree, ask, write, written, reason):
    write({"config": f"a: {written}\nb: ${{a}}/x\nc: 1\ninner: {{d: '${{a}}'}}\n"})
    assert ask("config")["a"] == written
    found = ask("explain", "b")
    assert found["value"] == "${a}/x" and reason in found["unresolved"]
    assert reason in " ".join(tree("flags").out.split())
    for command in (["config"], ["flags"], ["explain", "b"]):
        status, _, message = tree(*command, "--resolve")
        assert status == 2 and message.count(reason) == 1 and "config.yaml:1" in message
    assert ask("explain", "c", "--resolve")["value"] == 1
    assert "inner" not in ask("config", "~inner")


def test_what_reads_a_missing_value_is_missing(ask, write):
    write({"config": "a: ???\nb: ${a}\n"})
    assert ask("config", "--resolve") == {"a": "???", "b": "???"}


def test_a_secret_variable_is_only_shown_on_request(tree, ask, write, monkeypatch, tmp_path):
    write({"config": "key: ${oc.env:SHOP_API_KEY}\nurl: https://${key}@host\nuser: ${oc.env:SHOP_USER}\n"})
    monkeypatch.setenv("SHOP_API_KEY", "hunter2")
    monkeypatch.setenv("SHOP_USER", "ada")
    commands = [
        ["flags"],
        ["explain", "url"],
        ["schema"],
        ["diff", "", "key=x"],
        ["flags", "--html", "a.html"],
    ]
    assert "hunter2" not in str([tree(*it) for it in commands]) + (tmp_path / "a.html").read_text()
    assert ask("explain", "user")["value"] == "ada"
    assert ask("config", "--resolve")["url"] == "https://hunter2@host"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--tree", "nowhere"], "there is no folder nowhere"),
        (["--tree", "conf/config.yaml"], "Try --tree conf --config-name config"),
        (["--tree", "."], "holds one. Try --tree conf"),
        (["--tree", "empty"], "empty is no Hydra tree"),
        (["--tree", "conf/db"], "there is no config.yaml in conf/db. --config-name takes one of base, "),
        (["--tree", "conf", "--config-name", "confg"], "Did you mean config?"),
        (["--tree", "conf", "db=postgre"], "Did you mean postgres?"),
        (["--tree", "conf", "db=null"], "write ~db"),
        (["--tree", "conf", "db=50"], "db='50'"),
        (["--tree", "conf", "db=old"], "rename conf/db/old.yml"),
        (["--tree", "conf", "db=old.yml"], "rename conf/db/old.yml"),
        (["--tree", "conf", "--config-path", "conf/db"], "Give that folder to --tree"),
        (["--tree", "conf", "db=registered"], "use --app"),
        (["--tree", "conf", "db.prot=1"], "Did you mean db.port?"),
        (["--tree", "conf", "--db.port=1"], "An override has no dashes"),
        (["--tree", "conf", "db.port=1,2"], "several values"),
        (["--tree", "conf", "db.port=a=b"], "as in \"db.port='a=b'\""),
        (["--tree", "conf", f"db.port=[{'9' * 5000}]"], "Hydra cannot read the value of db.port"),
        (["--tree", "conf", "hydra.job.nam=x"], "Did you mean hydra.job.name?"),
    ],
)
def test_bad_input(run, project, write, tmp_path, arguments, words):
    write({"db/old.yml": "port: 1\n"})
    (tmp_path / "empty").mkdir()
    status, out, message = run("config", *arguments)
    assert (status, out) == (2, "") and words in message


def test_a_group_that_has_to_be_chosen(tree, ask, write):
    write({"config": "defaults: [db: '???', _self_]\nname: x\n", "db/a": "port: 1\n"})
    assert "db has to be chosen, with db=OPTION. Its options are a." in tree("config").err
    assert [row["key"] for row in ask("flags", "--changed", "db=a")] == ["db.port"]
    assert tree("groups").status == tree("completion", "bash").status == 0


def test_a_key_that_is_no_text_has_its_origin(ask, write):
    write({"config": "defaults: [db: a, _self_]\ndb: {0x10: late}\n", "db/a": "on: 1\n16: early\n"})
    origins = {row["key"]: row["origin"] for row in ask("flags")}
    assert origins == {"db.true": "db=a (conf/db/a.yaml:1)", "db.16": "conf/config.yaml:2"}


def test_a_defaults_list_calls_only_harmless_resolvers(tree, ask, write):
    write({"config": "defaults:\n- db: ${oc.env:AN_UNSET_VARIABLE,a}\n", "db/a": "port: 1\n"})
    assert ask("config") == {"db": {"port": 1}}
    write({"config": "defaults:\n- db: ${oc.select:other,${oc.coerce:their_package.Name,a}}\n"})
    assert "config.yaml:2: --tree runs no code" in tree("config").err


@pytest.mark.parametrize(("choice", "name"), [("50", "50"), ("['50', no]", "no")])
def test_an_option_in_a_defaults_list_has_to_be_text_as_in_hydra(tree, ask, write, choice, name):
    write({"config": f"defaults:\n  - net: {choice}\n", "net/50": "depth: 50\n", "net/no": "{}\n"})
    found = tree("config")
    assert found.status == 2 and "config.yaml:2" in found.err and f'"{name}" in quotes' in found.err
    write({"config": "defaults:\n  - net: '50'\n"})
    assert ask("config") == {"net": {"depth": 50}}


def test_a_command_that_runs_the_program_points_to_app(tree, project):
    assert "Use --app" in tree("bisect", "retries=1").err
