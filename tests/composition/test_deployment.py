"""Variables under a prefix, TOML, dotenv files and folders of secrets."""

import os
import random
import tomllib
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest

import glowcfg
from glowcfg import Application, Config, Group, flag
from tests.cli.support import run
from tests.composition.support import refusal, values_of, write

__all__ = ["run"]


class Pool(Group):
    size: int = 4
    timeout: timedelta = timedelta(seconds=30)


class Database(Group):
    pool: Pool
    password: str = flag("", "A secret.", secret=True)
    labels: dict[str, str] = flag({}, "Labels.")
    hosts: list[str] = flag([], "Hosts.")


class Shop(Config):
    db: Database
    port: int = 80
    version: str = ""
    extra: Any = flag({}, "Any subtree.")
    plugin: str = flag("", "Code to load.", runs_code=True)


def shop(**setup):
    return Application(Shop, name="shop", env_prefix="SHOP_", env_file=".env", secrets_dir="secrets", **setup)


def composed(*settings, **environ):
    return shop().compose(settings, environ=environ)


def test_variables_under_a_prefix_reach_nested_flags_and_take_json():
    config = composed(
        SHOP_DB_POOL_SIZE="8",
        SHOP_DB_LABELS='{"team": "ads, \\u00e9"}',
        SHOP_DB_HOSTS='["a", "b"]',
        SHOP_EXTRA='{"a": [1, null, true, "2"]}',
        FLAGS_port="1",
    )
    assert config.changed() == {
        "db.pool.size": 8,
        "db.labels": {"team": "ads, é"},
        "db.hosts": ["a", "b"],
        "extra": {"a": [1, None, True, "2"]},
    }
    assert composed(SHOP_DB='{"pool": {"size": 2}}', SHOP_DB_POOL_TIMEOUT="1s").db.pool.size == 2


def test_they_choose_presets_and_options():
    write("conf/preset/open.yaml", "port: 1")
    write("conf/db/pool/large.yaml", "size: 64")
    write(".env", "SHOP_PRESET=open")
    config = composed("--config-dir", "conf", SHOP_DB_POOL="large")
    assert config.changed() == {"port": 1, "db.pool.size": 64}


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ("SHOP_PROT", "SHOP_PORT"),
        ("SHOP_DB_POOL_SIZ", "SHOP_DB_POOL_SIZE"),
        ("SHOP_DB__POOL__SIZE", "SHOP_DB_POOL_SIZE"),
        ("SHOP_PRESETS", "SHOP_PRESET"),
        ("SHOP_DB_LABELS_TEAM", "SHOP_DB_LABELS"),
    ],
)
def test_one_that_is_nearly_a_flags_name_is_an_error(variable, meant):
    assert meant in refusal(composed, **{variable: "1"}).partition("names no flag")[2]


def test_what_kubernetes_sets_for_a_service_of_that_name_is_passed_over():
    address = "tcp://10.0.0.1:80"
    links = {"SHOP_SERVICE_HOST": "10.0.0.1", "SHOP_SERVICE_PORT": "80", "SHOP_PORT_80_TCP": address}
    assert not composed(**links, SHOP_PORT_80_TCP_PORT="80").changed()
    assert "SHOP_PORT: port cannot be" in refusal(composed, SHOP_PORT=address)


def test_the_order_of_strength_and_the_origins():
    write("secrets/port", "2\n")
    write(".env", "# the port\n\nSHOP_PORT=3")
    config = composed("--config", write("a.toml", "\nport = 1"), "port=5", SHOP_PORT="4")
    assert values_of(config, "port") == [80, 1, 2, 3, 4, 5]
    origins = [it.origin.source for it in config.history("port")[1:5]]
    assert origins == ["a.toml:2", "secrets/port", ".env:3", "SHOP_PORT"]


def test_toml_keeps_the_text_of_a_number_and_the_line_of_each_key():
    text = 'version = 1.10\n[db]\nhosts = [\n"a", # ]\n"b"]\npool.timeout = "1m"\n'
    text += "[[extra.x]]\n[[extra.x]]\ny = 0x10"
    config = composed("--config", write("a.toml", text))
    assert (config.version, config.db.hosts, config.extra) == ("1.10", ["a", "b"], {"x": [{}, {"y": 16}]})
    assert [config.history(key)[-1].origin.source for key in ("db.pool.timeout", "extra.x.1.y")] == [
        "a.toml:6",
        "a.toml:9",
    ]


@pytest.mark.parametrize("seed", range(20))
def test_toml_means_what_the_standard_library_says(seed):
    chance = random.Random(seed)
    singles = [
        "1_000",
        "-0.5e3",
        "true",
        "'a#]'",
        '"\\"=\\n"',
        '"""\n[x]\n"""',
        "'''y = 1\n'''",
        '"1"',
        "0o17",
    ]

    def value(depth):
        members = [value(depth + 1) for _ in range(chance.randrange(3 - depth))] if depth < 3 else []
        pairs = ", ".join(f'"k {at}".n = {it}' for at, it in enumerate(members))
        return chance.choice([chance.choice(singles), "[ # c\n" + ",\n".join(members) + "]", f"{{{pairs}}}"])

    text = "".join(f"[extra.t{at}] # [z]\nv = {value(0)}\n" for at in range(4)) + "[db.pool]\nsize = 1"
    config = composed("--config", write("a.toml", text.encode()))
    assert config.extra == tomllib.loads(text)["extra"]
    assert config.history("db.pool.size")[-1].origin.source == f"a.toml:{len(text.splitlines())}"


def test_dotenv_has_quotes_comments_and_references_and_stays_out_of_the_environment():
    write(
        ".env",
        "BASE=7\r\nexport SHOP_PORT = ${BASE}${LAST} # why\r\nSHOP_VERSION='a # b'\r\nOTHER=1".encode(
            "utf-8-sig"
        ),
    )
    assert composed(LAST="0").changed() == {"port": 70, "version": "a # b"}
    assert "BASE" not in os.environ


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.toml", "port = 1\nversion = abc", "a.toml:2: not valid TOML: Invalid value. Text needs quotes"),
        ("a.toml", "```toml\nport = 1\n```", "Markdown code fence"),
        ("a.toml", "\n[db]\npool.size = 'x'", "a.toml:3: db.pool.size cannot be 'x'"),
        (".env", "\nSHOP_PORT=x", ".env:2 (SHOP_PORT): port cannot be 'x'"),
        (".env", "SHOP_PROT=1", ".env:1: the variable SHOP_PROT names no flag"),
        (".env", "SHOP_DB_PASSWORD='hunter2", ".env:1: expected NAME=VALUE"),
        (".env", "SHOP_VERSION=${ABSENT}", "ABSENT, which is not set"),
        (".env", "SHOP_DB_PASSWORD=hunter2\nSHOP_VERSION=${SHOP_DB_PASSWORD}", "must be a secret too"),
        (".env", "SHOP_PLUGIN=evil", "plugin"),
        ("secrets/port", "x", "secrets/port: port cannot be 'x'"),
        ("secrets/db_password", b"hunter2\xff", "not UTF-8"),
    ],
)
def test_a_mistake_names_its_place_when_starting_and_in_validate(run, name, text, reason):
    write(name, text)
    message = refusal(composed, *(["--config", name] if name == "a.toml" else []))
    status, _, error = run("validate", name.partition("/")[0], program=shop().parse)
    assert status == 2
    for said in (message, error):
        assert reason in said
        assert "hunter2" not in said


@pytest.mark.parametrize(
    ("content", "secret"),
    [(b"a\n", "a"), (b"a\r\n", "a"), (b" ${a},'b' \n\n", " ${a},'b' \n"), (b"null", "null")],
)
def test_only_a_secrets_final_line_end_is_dropped(content, secret):
    write("secrets/db_password", content)
    assert composed().db.password == secret


def test_a_folder_as_kubernetes_mounts_it():
    write("secrets/..2026/db-password", "a")
    write("secrets/tls.key", b"\xff")
    Path("secrets/..data").symlink_to("..2026")
    Path("secrets/db-password").symlink_to("..data/db-password")
    assert composed().db.password == "a"
    write("secrets/db_pasword", "b")
    with pytest.warns(glowcfg.SettingsWarning, match="Did you mean db_password"):
        composed()


def test_a_missing_file_or_folder_is_fine_and_an_unreadable_one_is_not():
    assert not composed().changed()
    write("secrets", "a file")
    assert "cannot read the folder of secrets" in refusal(composed)
    Path("secrets").unlink()
    Path("secrets").mkdir()
    Path("secrets/port").symlink_to("gone")
    assert "cannot read secrets/port" in refusal(composed)
    Path("secrets/port").unlink()
    Path(".env").symlink_to(".env")
    assert "cannot read .env" in refusal(composed)


def test_help_messages_and_exports_use_the_prefix(run):
    assert "SHOP_NAME=VALUE" in run("--help", program=shop().parse).out
    assert "export SHOP_PORT=1\n" in run("config", "--format", "env", "port=1", program=shop().parse).out


def test_a_late_flag_has_these_sources_too():
    write(".env", "SHOP_RETRIES=2")
    write("secrets/key", "k")
    application = shop()
    application.parse([])
    assert (application.define("retries", 1, "").value, application.define("key", "", "").value) == (2, "k")


def test_a_missing_secret_is_asked_for_by_its_file(run):
    application = Application(env_prefix="SHOP_", secrets_dir="secrets")
    key = application.define("db.key", glowcfg.REQUIRED, "A key.", type=str, secret=True)
    status, _, message = run(program=application.parse)
    assert status == 2 and "Set it with the file secrets/db_key, the variable SHOP_DB_KEY or" in message
    write("secrets/db_key", "k")
    application.parse([])
    assert key.value == "k"
