"""The files and strings that the engine reads. What is accepted is also run."""

import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml

import glowcfg
from tests import samples
from tests.fuzz.parsers.support import (
    NUMBERS,
    WORDS,
    command,
    damaged_archive,
    damaged_bytes,
    damaged_text,
    damaged_tree,
    fuzzed,
    written,
)

FLAGS = list(glowcfg.exported_flags().values())
EXTREMES = [-1, 0, 1, 2, 3, 1000, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1]
MODES = ["onnxifi=nnpi", "onnxifi=habana", "fp16=clip", "sparsenn=spread", "dag_optimizer=latency"]
MODES += ["nnpi=parallel", "debug=traces", "quantization=profile", "generic.num_devices=3"]
FILES = {
    "pipeline": (samples.PIPELINE, ["pipeline.file=given.yaml"]),
    "devices": (samples.DEVICES, ["runtime.device_file=given.yaml"]),
    "partitions": (samples.PARTITIONS, ["runtime.partition_file=given.yaml", "generic.num_devices=3"]),
    "options": (
        samples.BACKEND_OPTIONS,
        ["generic.backend_specific_opts=loadBackendSpecificOptions=given.yaml", "onnxifi=nnpi"],
    ),
    "profile": (None, ["quantization.load_profile=given.yaml"]),
}


def run(*arguments):
    return command("run", written("model.onnxtxt", samples.MODEL), *arguments)


def made_once(name, *arguments):
    if not Path(name).exists():
        assert run(*arguments) == 0
    return Path(name).read_text()


def sample_of(kind):
    np.savez("batch.npz", x=np.float32([[1, -2], [0.5, 3]]))
    return FILES[kind][0] or made_once(
        "profile.yaml",
        "--inputs=batch.npz",
        "quantization.dump_profile=profile.yaml",
        "quantization.histogram_bins=4",
    )


@pytest.mark.parametrize("kind", FILES)
def test_the_samples_are_valid(kind):
    written("given.yaml", sample_of(kind))
    assert run(*FILES[kind][1]) == 0


@pytest.mark.parametrize("kind", FILES)
@fuzzed(6, 2000)
def test_yaml_files(random, kind):
    sample = sample_of(kind)
    by_tree = yaml.safe_dump_all(damaged_tree(list(yaml.safe_load_all(sample)), random))
    by_text, by_bytes = damaged_text(sample, random), damaged_bytes(sample.encode(), random)
    written("given.yaml", random.choice([by_tree, by_tree, by_text, by_text, by_bytes]))
    run(*FILES[kind][1], *random.choice([[], ["--format=json"], ["debug=partitions"], ["--html=page.html"]]))


@fuzzed(6, 2000)
def test_option_strings(random):
    options = damaged_text("NNPI_IceCores=2,NNPI_NumOfWorkers=1", random)
    run(f"generic.backend_specific_opts={options}", f"onnxifi={random.choice(['nnpi', 'cpu', 'habana'])}")


@fuzzed(6, 2000)
def test_the_commands_own_options(random):
    option = random.choice(["--dim=", "--dim=x=", "--seed=", "--inputs=", "--outputs=", "--out=", "--html="])
    run(option + random.choice(WORDS + NUMBERS))


@fuzzed(10, 3000)
def test_records(random):
    np.savez("inputs.npz", x=np.eye(2, dtype=np.float32))
    written("given.yaml", samples.PIPELINE)
    sample = made_once("first/record.json", "--out=first", "--inputs=inputs.npz", "pipeline.file=given.yaml")
    by_tree = json.dumps(damaged_tree(json.loads(sample), random))
    path = written("record.json", random.choice([by_tree, by_tree, by_tree, damaged_text(sample, random)]))
    command(*random.choice([["replay", path], ["replay", path, "--out=again"], ["diff", path, "first"]]))


@fuzzed(10, 3000)
def test_tensor_files(random):
    stream = io.BytesIO()
    dtype = random.choice(["f4", "f4", "f4", ">f4", "f8", "i8", "?", "c8", "U1", "V4", "M8[s]", "f2,f2"])
    random.choice([np.savez, np.savez_compressed])(stream, x=np.ones((2, 2), dtype))
    damage = random.choice([damaged_bytes, damaged_header])
    whole, inside = (
        damaged_bytes(stream.getvalue(), random),
        damaged_archive(stream.getvalue(), random, damage),
    )
    run("--inputs", written("inputs.npz", random.choice([whole, inside, inside])))


def damaged_header(member, random):
    header, _, data = member[10:].partition(b"\n")
    header = damaged_text(header.decode().strip(), random).encode(errors="surrogateescape")[:60_000] + b"\n"
    return member[:8] + len(header).to_bytes(2, "little") + header + data


@fuzzed(5, 2000)
def test_flags_at_their_extremes(random):
    """Each value is valid by itself, so it reaches the engine."""
    settings = random.sample(MODES, 2)
    for flag in random.sample(FLAGS, 12):
        value = random.choice(EXTREMES if "int" in flag.type else ["true", "false", *WORDS])
        with suppress(glowcfg.Error):
            glowcfg.GlowConfig({flag.key: value})
            settings += [f"--{flag.name}={value}"] if flag.type != "string" or random.random() < 0.2 else []
    action = random.choice(["run", "run", "compile", "check"])
    command(
        action, random.choice([written("model.onnxtxt", samples.MODEL)] * 3 + ["example:dlrm"]), *settings
    )
