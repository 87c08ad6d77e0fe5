"""Settings from every source, through the commands that read and show them."""

import json
import os
from unittest.mock import patch

import pytest
import yaml

import glowcfg
from tests.fuzz.parsers.support import (
    NUMBERS,
    WORDS,
    command,
    damaged_text,
    damaged_tree,
    few,
    fuzzed,
    written,
)
from tests.samples import CONFIG, FLAGFILE, PRESET

FLAGS = list(glowcfg.exported_flags().values())
SHOWING = [["config"], ["flags", "--changed"], ["explain", "generic.num_devices"], ["passes"]]
SHOWING += [["config", f"--format={form}"] for form in ("json", "yaml", "flagfile", "env")]
ARGUMENTS = [
    "fp16=clip",
    "preset=nnpi_fp16",
    "+generic.num_devices=2",
    "~fp16.clip_to_fp16",
    "generic={num_devices:2,saturate_host:true}",
    "fp16.keep_fp32=[Relu,'a b']",
    "cpu.threads=${generic.num_devices}",
    "debug.dump_graph_path=${oc.env:UNSET,graphs}",
    "generic.backend_specific_opts=a=1,b=2",
    "runtime.available_devices=0,1",
    "runtime.cpu_memory=16MiB",
    "--glow_num_devices=2",
    "--noglow_log_partition",
    "--undefok=a,b",
    "--tryfromenv=glow_num_devices",
    "--config-name=config",
    "--config-dir=.",
    "--cfg=job",
]


@fuzzed(16, 4000)
def test_arguments(random):
    arguments = [
        damaged_text(random.choice(ARGUMENTS), random),
        *random.sample(ARGUMENTS, random.randrange(2)),
    ]
    command(*random.choice(SHOWING), *arguments)


@fuzzed(16, 4000)
def test_any_flag_with_any_value(random):
    flag, value = random.choice(FLAGS), random.choice(WORDS + NUMBERS)
    setting = random.choice([f"{flag.key}={value}", f"--{flag.name}={value}", None])
    with patch.dict(os.environ, {} if setting else {f"FLAGS_{flag.name}": value.replace("\0", "")}):
        command(*random.choice(SHOWING), *filter(None, [setting]))


@fuzzed(16, 4000)
def test_flagfiles(random):
    written("more.flags", "--glow_num_devices=3\n")
    path = written("a.flags", damaged_text(FLAGFILE + "--flagfile=more.flags\n", random))
    command(*random.choice([["validate", path], [*random.choice(SHOWING), f"--flagfile={path}"]]))


@pytest.mark.parametrize("sample", [CONFIG, PRESET], ids=["config", "preset"])
@fuzzed(10, 3000)
def test_config_files(random, sample):
    tree = damaged_tree(yaml.safe_load(sample), random)
    text = random.choice([yaml.safe_dump(tree), json.dumps(tree), *[damaged_text(sample, random)] * 2])
    path = written("conf/preset/mine.yaml", text)
    source = random.choice([["--config", path], ["--config-dir=conf", "preset=mine"]])
    others = [["validate", path], ["diff", path, "serving"], ["groups", "--config-dir=conf"]]
    command(*random.choice([*others, *([*each, *source] for each in SHOWING)]))


@fuzzed(8, 2000)
def test_the_python_calls(random):
    values = [None, True, 1.5, -1, 10**400, float("nan"), b"\xff", [], [[1]], {"a": 1}, object(), *WORDS]
    for _ in few(random):
        name = random.choice([random.choice(FLAGS).key] * 5 + [random.choice(WORDS)])
        try:
            config = glowcfg.GlowConfig({name: random.choice(values)})
        except glowcfg.Error as error:
            assert isinstance(error, ValueError)
        else:
            assert json.dumps(config.to_dict(), allow_nan=False)
