"""A Hydra program declares no secrets, so they are told by their looks. Nothing of glowcfg's holds one."""

import json
import re

import pytest

from glowcfg.experiments.masking import masked_tree
from glowcfg.schema.secrecy import masked_setting
from tests.apps.test_running import run, write_program
from tests.conftest import uses_hydra_main

RANDOM = "a81Kd93jfLq02Zx7Bn45Tt"


@pytest.mark.parametrize(
    "setting",
    [
        "+password=S3cr",
        "++db.Password='S3cr et'",
        "~db.pwd=S3cr",
        "db.api_key=S3cr",
        "openai.apiKey=S3cr",
        "logger.wandb.key=S3cr",
        "aws_secret_access_key=S3cr",
        "client_secret=S3cr",
        "secrets.github=S3cr",
        "db_password_prod=S3cr",
        "smtp.pass=S3cr",
        "token=S3cr",
        "hub.hf_token=S3cr",
        "hydra.job.env_set.HF_TOKEN=S3cr",
        "users.0.password=S3cr",
        "db.url=postgres://me:S3cr@host/db",
        "db.url=redis://:p@S3cr@host",
        "repo=https://S3cr@example.com/x.git",
        "data='https://example.com/x?a=1&access_token=S3cr&b=2'",
        "dsn='host=x password=S3cr'",
        "+db={host:x,password:S3cr}",
        "+db={credentials:{a:S3cr,b:S3cr}}",
        "headers=['Authorization: Bearer S3cr']",
        "password=${oc.env:PW,S3cr}",
        "command='serve --api-key S3cr'",
        "--password=S3cr",
        f"mapbox_key=S3cr{RANDOM}",
        f"login=hf_S3cr{RANDOM}",
    ],
)
def test_these_hold_a_secret(setting):
    shown = masked_setting(setting)
    assert "S3cr" not in shown and shown.partition("=")[0] == setting.partition("=")[0]


@pytest.mark.parametrize(
    "setting",
    [
        *(
            "max_tokens=512",
            "tokenizer=gpt2",
            "pad_token=PAD",
            "eos_token_id=2",
            "key=image",
            "sort_key=loss",
        ),
        *("eot_marker_token=<|eot|>", "token=cls", "use_auth_token=true", "tokens=abc", "token_budget=big"),
        *(
            "first_stage_key=jpg",
            "image_key=observation.images.cam_0",
            "forward_pass=fused",
            "pin_memory=true",
        ),
        *("secret_size=100", "password_file=pw.txt", "api_key_env=OPENAI_API_KEY", "pw=3", "author=me"),
        *("password=null", "password=???", "password=${oc.env:PW}", "api_key=''", "pwd=/", "bypass=all"),
        *("repo=ssh://git@example.com/x", "url=http://example.com:80/a@b", "db=postgres://u:${pw}@h"),
        "prompt='Predict the next token: ...'",
        f"commit={RANDOM}",
    ],
)
def test_these_hold_none(setting):
    key, _, value = setting.partition("=")
    assert masked_setting(setting) == setting
    assert masked_tree({key: value}) == {key: value}


@pytest.mark.parametrize("piece", ["a", "a=", "{a:", "x=[", "://a:", "sk-"])
def test_a_long_value_is_searched_once_and_not_from_each_of_its_letters(piece):
    assert masked_tree({"maps_key": piece * 50_000}) == {"maps_key": piece * 50_000}


CONFIG = """lr: 0.1
hub: ${oc.env:HF_TOKEN}
code: {password: '${oc.env:CODE}'}
db: {url: 'sqlite://', api_key: changeme, password: S3cr-file}
net: 0
"""
BODY = """print(cfg.db.url, cfg.db.api_key, cfg.db.password, cfg.hub, cfg.code.password)
assert cfg.lr < 1, cfg.db.api_key
return {"loss": cfg.lr, "url": cfg.db.url}"""
TYPED = ["+password=S3cr-1", "db.api_key=S3cr-2", "db.url=postgres://me:S3cr-3@host"]
PRINTED = "postgres://me:S3cr-3@host S3cr-2 S3cr-file S3cr-env 975310\n"


@pytest.fixture
def program(project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "S3cr-env")
    monkeypatch.setenv("CODE", "975310")
    write_program(project, BODY, config=CONFIG)
    return project


def leaks(project, said):
    """Hydra's own files and the program's output hold the secrets, as they do without glowcfg."""
    theirs = r"app.py|conf/.*|.*\.hydra/(config|hydra|overrides)\.yaml|.*\.log"
    names = [str(path.relative_to(project.path)) for path in project.path.rglob("*") if path.is_file()]
    texts = {name: (project.path / name).read_text() for name in names if not re.fullmatch(theirs, name)}
    return [name for name, text in {**texts, "output": said}.items() if re.search(r"S3cr|\b975310", text)]


@uses_hydra_main
def test_a_record_holds_none_and_a_replay_asks_for_those_that_were_typed(program):
    first = run(program, *TYPED, "--out", "first")
    assert first.out == PRINTED and "+password=********" in first.err
    assert program.record("first")["config"]["db"]["url"] == "postgres://me:********@host"
    lacking = program.glowcfg("replay", "first", "--app", "app.py", TYPED[2])
    assert (lacking.status, lacking.out) == (2, "")
    assert "give ++db.api_key=VALUE ++password=VALUE on the command line" in lacking.err
    again = program.glowcfg("replay", "first", "--app", "app.py", *TYPED, "--out", "again")
    assert (again.status, again.out) == (0, PRINTED) and "unlike" not in again.err
    assert leaks(program, first.err + lacking.err + again.err) == []


@uses_hydra_main
def test_a_sweep_holds_none_even_while_it_runs(program):
    look = "assert not os.popen('grep -rl S3cr kept/.jobs-*').read()\n"
    write_program(program, look + BODY, config=CONFIG)
    swept = "+access_token=S3cr-4,S3cr-5"
    done = program.glowcfg("sweep", "--app", "app.py", *TYPED, swept, "--out", "kept", "--format=json")
    assert [row["ok"] for row in done.json] == [True, True]
    assert (program.path / "kept/1/stdout.log").read_text() == PRINTED
    assert leaks(program, done.out + done.err) == []


@pytest.mark.large
@uses_hydra_main
def test_bisect_and_tune_hold_none(program):
    run(program, *TYPED, "--out", "good")
    found = program.glowcfg("bisect", "--app", "app.py", *TYPED, "lr=2", "--good", "good", "--format=json")
    assert found.json["culprits"] == ["lr"] and "masks db.url" in found.json["remarks"][0]
    goal = "--minimize", "loss", "--trials", "1", "--format=json"
    tuned = program.glowcfg(
        "tune", "--app", "app.py", TYPED[0], "db.api_key=S3cr-2,S3cr-4", "lr=0,0.5", *goal
    )
    assert "db.api_key=********" in json.loads(tuned.out)["usage"]
    assert leaks(program, found.out + found.err + tuned.out + tuned.err) == []
