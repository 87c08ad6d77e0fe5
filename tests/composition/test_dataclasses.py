"""Dataclasses as people write them, and the keys, unions and optional records that they hold."""

from __future__ import annotations

import copy
import enum
import json
import pickle
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NewType

import pytest

import glowcfg
from glowcfg import REQUIRED, Application, Config, Group, flag
from glowcfg.output.export import export
from glowcfg.output.table import rows_of
from tests.cli.support import run
from tests.composition.support import refusal, values_of, write

__all__ = ["run"]

SECRET = "hunter2"
Port = NewType("Port", int)


class Level(enum.Enum):
    QUIET = 0
    LOUD = 1


@dataclass
class Tls:
    cert: str = flag("own.pem", "The certificate.")
    key: str = flag("", "Its key.", secret=True)
    verify: bool = True
    names: list[str] = flag([], "Who may call.")  # noqa: RUF009


@dataclass
class Base:
    size: int = 1


@dataclass
class Derived(Base):
    depth: int = 2


@dataclass
class Stage:
    rate: float = 1.0
    folder: str = "out"

    def __post_init__(self):
        assert self.rate > 0, "the rate must be positive"
        self.rate *= 2
        self.folder = Path(self.folder)


class Database(Group):
    host: str = "here"
    port: Port = Port(1)
    password: str = flag("", "The password.", secret=True)
    tags: list[str] = field(default_factory=lambda: ["a"])

    @glowcfg.rule
    def _is_known(self):
        return {"": True}[self.password]


class Settings(Config):
    db: Database
    tls: Tls | None = None
    peers: list[Tls] = flag([Tls("peer.pem")], "The others.")
    shape: Derived | Base = Base()
    layer: Base | Derived = Derived()
    stages: list[Stage] = flag([], "What to do.")
    volumes: dict[Level, int] = flag({Level.QUIET: 1}, "By level.")
    tables: list[dict[int, str]] = flag([], "By number.")
    rate: str | float = "auto"
    model: Any = flag({}, "Any subtree.")


def compose(*settings, **environ):
    Path("conf").mkdir(exist_ok=True)
    application = Application(Settings, conf=Path("conf").absolute(), env_prefix="SHOP_", secrets_dir="run")
    return application.compose(settings, environ=environ)


def test_a_dataclass_with_flags_makes_ordinary_instances():
    assert (Tls().cert, Tls().names) == ("own.pem", [])
    assert Tls().names is not Tls().names
    assert compose().peers == [Tls("peer.pem")]
    assert compose().replace({"tls": Tls(key=SECRET)}).tls.key == SECRET
    assert SECRET not in repr(replace(compose(f"tls.key={SECRET}").tls, cert="b"))


def test_a_group_takes_a_dataclass_field_and_a_new_type():
    assert (compose().db.tags, compose("db.port=0x10").db.port) == (["a"], 16)


@pytest.mark.parametrize("missing", ["???", REQUIRED])
def test_a_default_instance_may_lack_values(missing):
    @dataclass
    class Login:
        user: str = missing
        tries: int = 1

    @dataclass
    class Service:
        login: Login = field(default_factory=lambda: Login(tries=3))

    class Local(Config):
        service: Service = Service()

    assert "service.login.user is required" in refusal(glowcfg.compose, kind=Local)
    assert glowcfg.compose(["service.login.user=me"], kind=Local).service.login == Login("me", 3)


def test_a_dataclass_is_no_config():
    with pytest.raises(TypeError, match="expected a subclass"):
        glowcfg.compose(kind=Base)


def test_a_union_tells_a_dataclass_from_its_base():
    config = compose("shape.size=3")
    assert (config.shape, config.layer) == (Base(3), Derived())
    assert config.to_dict()["layer"] == {"size": 1, "depth": 2}
    assert compose("shape.depth=3").shape == Derived(1, 3)


def test_a_union_of_records_with_the_same_fields_is_an_error():
    @dataclass
    class Twin:
        size: int = 1

    define = Application().define
    assert "Base and Twin have the same fields" in refusal(define, "a", Twin(), "Either.", type=Base | Twin)


def test_a_whole_number_in_a_union_is_a_number():
    assert [compose(f"rate={text}").rate for text in ("1", "'1'", "fast")] == [1.0, "1", "fast"]


def test_post_init_acts_once_in_a_copy_a_pickle_and_an_export():
    config = compose("stages=[{rate:3}]")
    exported = write("all.json", export(rows_of(config), "json"))
    assert json.loads(Path(exported).read_text())["stages"] == [{"rate": 3.0, "folder": "out"}]
    copies = [pickle.loads(pickle.dumps(config)), compose("--config", exported)]
    assert copies == [config, config] and hash(copies[0]) == hash(config)
    for [stage] in (config.stages, copy.deepcopy(config.stages), *(it.stages for it in copies)):
        assert (stage.rate, stage.folder) == (6, Path("out"))


def test_what_a_dataclass_or_a_rule_raises_is_a_message_without_secrets():
    assert "stages[0]: Stage raised AssertionError: the rate must be" in refusal(compose, "stages=[{rate:0}]")
    assert refusal(compose, f"db.password={SECRET}").endswith("_is_known raised KeyError: '********'")


def test_each_spelling_of_a_key_is_the_same_key():
    config = compose("volumes.LOUD=2", "volumes={loud:3}", "volumes.Loud=4", "~volumes.QUIET")
    assert config.volumes == {Level.LOUD: 4}
    assert values_of(config, "volumes.loud") == [2, 3, 4]
    assert config.replace({"volumes": {"LOUD": 5}}).replace({"volumes.loud": 6}).volumes == {Level.LOUD: 6}
    assert "tables[0].01 is given twice" in refusal(compose, "tables=[{1:a,01:b}]")


def test_the_fields_of_an_optional_record_have_names():
    assert compose("--tls_cert", "a", "--notls_verify").tls == Tls("a", verify=False)
    assert compose(SHOP_TLS='{"key": "b"}', SHOP_TLS_CERT="a").tls == Tls("a", "b")
    assert glowcfg.compose(["--tls.verify"], kind=Settings, environ={"FLAGS_tls_cert": "a"}).tls == Tls("a")
    assert "Did you mean SHOP_TLS_CERT?" in refusal(compose, SHOP_TLS_CRET="a")
    write("run/tls_key", f"{SECRET}\n")
    config = compose(f"--tls_key={SECRET}2")
    assert (compose().tls.key, config.tls.key) == (SECRET, f"{SECRET}2")
    assert SECRET not in repr(config.history("tls.key"))


def test_a_secret_file_for_a_part_of_a_list_is_warned_of():
    write("run/peers_0_key", SECRET)
    with pytest.warns(glowcfg.SettingsWarning, match="Give all of peers in one file"):
        compose()


def test_a_flagfile_warns_of_quotes_in_a_part_of_a_flag_too():
    with pytest.warns(glowcfg.SettingsWarning, match="a flagfile is not a shell"):
        compose("--flagfile", write("a.flags", '--peers.0.cert="a"'))


def test_now_has_microseconds_as_in_hydra():
    assert compose("db.host=${now:%f}").db.host.isdigit()


def test_null_turns_off_a_record_that_has_options():
    write("conf/tls/strict.yaml", "cert: strict.pem")
    config = compose("tls=strict", "--config", write("a.yaml", "tls: {verify: false}"), "tls=null")
    assert config.tls is None
    assert "tls is null" in refusal(config.history, "tls.cert")


def test_an_open_subtree_takes_hydras_casts():
    assert compose("+model.steps=int(1e3)", "+model.name=str(7)").model == {"steps": 1000, "name": "7"}
    assert "sweep with -m" in refusal(compose, "+model.size=choice(1,2)")
    assert compose("db.host=int(1)").db.host == "int(1)"


@pytest.mark.parametrize(
    "text",
    ["db: {password=%s}", "db: {host: {password: %s}}", "peers: [{key %s}]", "peers: [{key=%s}]"],
)
def test_a_slip_in_a_file_shows_no_secret(text):
    assert SECRET not in refusal(compose, "--config", write("a.yaml", text % SECRET))


def test_a_misspelt_nested_group_is_no_positional_argument(capsys):
    assert Application(Settings).parse(["data/year=2020"])[1] == ["data/year=2020"]
    with pytest.raises(SystemExit):
        Application(Settings).parse(["db/pool=large"])
    assert "there is no group db/pool" in capsys.readouterr().err


def test_a_reload_keeps_all_that_set_flags_gave_a_group():
    application = Application(Settings)
    application.parse([])
    application.set_flags({"db": {"host": "there"}, "peers": [{}, {}]})
    application.set_flags({"db": {"port": 2}, "peers.1.cert": "b"})
    application.set_flags({"peers": []})
    assert application.reload() == []
    assert (application.current().db.host, application.current().db.port) == ("there", 2)


def test_overrides_and_set_flags_meet_at_any_depth():
    application = Application(Settings)
    application.parse([])
    with application.override({"db": {"host": "there"}, "model": {"a": 1}}):
        with application.override({"db": {"port": 2}}):
            assert (application.current().db.host, application.current().db.port) == ("there", 2)
        application.set_flags({"model.b": 2, "db.host": "away", "db.port": 3})
        assert (application.current().model, application.current().db.host) == ({"a": 1, "b": 2}, "away")
    assert application.current().changed() == {"db.port": 3}


def test_the_commands_look_into_an_optional_record(run):
    program = Application(Settings).parse
    changes = run("diff", "default", write("a.yaml", "tls: {}"), "--format=json", program=program).json
    assert [change["key"] for change in changes] == ["tls.cert", "tls.key", "tls.verify", "tls.names"]
    assert "--notls_verify" in run("completion", "bash", program=program).out
    assert run("--cfg", "job", "--package", "model", "+model.a=1", program=program).out.endswith(
        "model\na: 1\n"
    )
    assert list(run("config", "--group", "tls", "--format=json", program=program).json) == ["tls"]


def test_a_subcommands_record_needs_no_group_in_front(run, monkeypatch):
    @dataclass
    class Serve:
        port: int = 80
        tls: Tls | None = None

    class Tool(Config):
        serve: Serve

    main = Application(Tool, env_prefix="TOOL_").main(lambda settings: None)

    @main.command
    def serve(settings):
        print(settings.serve.tls.cert, settings.serve.tls.verify)

    monkeypatch.setenv("TOOL_PORT", "1")
    status, out, err = run("serve", "--tls_cert=a", "--notls.verify", program=main)
    assert (status, out) == (0, "a False\n")
    assert "TOOL_PORT names no flag, and is ignored. Did you mean TOOL_SERVE_PORT?" in err


def test_to_omegaconf_takes_a_list_but_no_single_value():
    assert compose().to_omegaconf("peers")[0].cert == "peer.pem"
    assert "Read it as config['db.host']" in refusal(compose().to_omegaconf, "db.host")


def test_c_gets_the_number_of_a_literal(run):
    class Quantized(Config):
        bits: Literal[4, 8] = 8

    write("flags.h", run("c-header", program=Application(Quantized).parse).out.encode())
    write("a.c", '#include "flags.h"\nint main(void) { return FLAGS_bits; }')
    subprocess.run(["cc", "-Wall", "-Werror", "a.c"], check=True)
    assert subprocess.run(["./a.out"]).returncode == 8
