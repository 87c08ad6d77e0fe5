"""Nested settings from a service's sources, and Hydra projects, through the commands that show them."""

import json
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import yaml

import glowcfg
from tests.composition.test_shapes import RICH, Settings
from tests.conftest import ROOT
from tests.fuzz.parsers.support import command, damaged_text, damaged_tree, fuzzed, written

SHOWING = [["config"], ["flags"], ["explain", "db"], ["explain", "db.replicas.0.host"], ["c-header"]]
SHOWING += [["config", f"--format={form}"] for form in ("json", "yaml", "flagfile", "env")]
YAML = """\
db:
  pool: {size: 8, timeout: 1m30s}
  replicas:
    - &first {host: a, weight: 2}
    - {<<: *first, host: '${db.labels.team}'}
  labels: {team: ads}
devices: [0, 1]
optimizer: {kind: sgd}
pair: [a, 2]
limits: {2: 0.5}
model: {layers: [1, 2.5, null], pool: '${db.pool}'}
"""
TOML = '''\
devices = [0, 1]  # two
"pair" = ['a', 2]
model = { when = 2024-01-02, text = """two
lines""" }

[db]
pool.size = 0x10
labels = { team = "ads" }

[[db.replicas]]
host = "a"
weight = 1.5
'''
DOTENV = """\
# A comment.
BASE=ads
export SHOP_DB_PORT=80
SHOP_DB_LABELS='{"team": "ads"}'
SHOP_DB_POOL_TIMEOUT="${WAIT:-30s}"  # another
SHOP_DB_REPLICAS=[{"host": "${BASE}"}]
"""
TREE = ROOT / "docs/examples/hydra_project/configs"
OVERRIDES = ["experiment=large", "+model@other=small", "~data", "model.optimizer={lr:1}", "++a.b=[1,${name}]"]
OVERRIDES += ["hydra.run.dir=x", "hydra/job_logging=none", "name=${oc.select:a,b}"]


def shop(arguments):
    try:
        application = glowcfg.Application(
            Settings, env_prefix="SHOP_", env_file=".env", secrets_dir="secrets"
        )
        application.parse(arguments)
    except SystemExit as ending:
        return ending.code
    return 0


@fuzzed(16, 4000)
def test_arguments_and_variables(random):
    setting = damaged_text(random.choice(RICH), random)
    name = random.choice(["DB", "DB_LABELS", "DB_REPLICAS", "GRID", "DEVICES", "MODEL", "DB_POOL_TIMEOUT"])
    environ = {f"SHOP_{name}": setting.partition("=")[2].replace("\0", "")} if random.random() < 0.3 else {}
    with patch.dict(os.environ, environ):
        spelling = random.choice([setting, f"--{setting}"])
        command(*random.choice(SHOWING), *random.sample(RICH, 2), spelling, program=shop)


@fuzzed(24, 6000)
def test_files(random):
    tree = damaged_tree(yaml.safe_load(YAML), random)
    name, text = random.choice(
        [
            ("a.yaml", damaged_text(YAML, random)),
            ("a.yaml", yaml.safe_dump(tree)),
            ("a.json", damaged_text(json.dumps(tree), random)),
            ("a.toml", damaged_text(TOML, random)),
            (".env", damaged_text(DOTENV, random)),
            ("secrets/db_keys", damaged_text('{"a": "b"}\n', random)),
        ]
    )
    source = ["--config", name] if name.startswith("a.") else []
    written(name, text)
    command(*random.choice([["validate", name], *([*each, *source] for each in SHOWING)]), program=shop)
    Path(name).unlink()


def test_the_samples_are_valid():
    files = {"a.yaml": YAML, "a.toml": TOML, ".env": DOTENV}
    assert command("validate", *(written(name, text) for name, text in files.items()), program=shop) == 0
    assert command("config", f"--tree={TREE}", "-cn", "train", *OVERRIDES) == 0


@fuzzed(8, 2000)
def test_hydra_projects(random):
    shutil.copytree(TREE, "configs", dirs_exist_ok=True)
    path, override = random.choice(sorted(Path("configs").rglob("*.yaml"))), random.choice(OVERRIDES)
    if random.random() < 0.7:
        written(path, damaged_text(path.read_text(), random))
    else:
        override = damaged_text(override, random)
    showing = [["config"], ["config", "--resolve"], ["flags"], ["explain", "model"], ["groups"], ["schema"]]
    line = random.choice([["validate"], ["diff", "", override], *([*each, override] for each in showing)])
    command(*line, "--tree=configs", "--config-name=train")
