"""The ONNX importer and saved graphs. What compiles is run, since nothing unchecked may reach C."""

import io
from copy import deepcopy
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from hypothesis import note

import glowcfg
from benchmarks.conformance import as_arrays, node_cases
from glowcfg.engine.onnx import load_model
from glowcfg.engine.onnx.export import write_model
from glowcfg.engine.runtime.requests.inputs import bind
from tests import samples
from tests.fuzz.parsers.protos import damage_fields, damage_meaning
from tests.fuzz.parsers.support import (
    TESTS,
    damaged_archive,
    damaged_bytes,
    damaged_text,
    fuzzed,
    only_refusals,
    written,
)

DAGS = TESTS / "engine/runtime/samples"
# Small devices, so that a size which damage has inflated is refused, and not computed.
SMALL = {f"runtime.{kind}_memory": 16384 for kind in ("cpu", "interpreter", "nnpi")} | {"cpu.threads": 1}
SMALL["runtime.max_loop_trips"] = 10_000
HOSTS = [
    glowcfg.GlowConfig(SMALL | {"generic.num_devices": 2, "debug.log_partition": False} | more)
    for more in [
        *[{}] * 4,
        {"pipeline.optimize": False},
        {"fp16.convert_to_fp16": True},
        {"onnxifi.backend_name": "Interpreter"},
        {"onnxifi.backend_name": "NNPI"},
    ]
]


@cache
def cases_by_operator():
    grouped = {}
    for case in node_cases():
        inputs, nodes = as_arrays(case.data_sets[0][0]), case.model.graph.node
        if len(nodes) < 12 and all(
            isinstance(it, np.ndarray | np.generic) and it.size < 5000 for it in inputs
        ):
            grouped.setdefault(nodes[-1].op_type, []).append((case, [*map(np.asarray, inputs)]))
    return list(grouped.values())


def valid_case(random):
    """One of onnx's node cases, with its inputs."""
    case, inputs = random.choice(random.choice(cases_by_operator()))
    note(case.name)
    names = [each.name for each in case.model.graph.input]
    return deepcopy(case.model), dict(zip(names, inputs, strict=False))


def run(source, config, inputs=None):
    if isinstance(source, onnx.ModelProto):
        note(f"{source!s:.5000}\n{inputs!r:.1000}")
    with only_refusals():
        network = glowcfg.compile(source, config)
        network.run(network.seeded_inputs() if inputs is None else inputs)
        assert network.report["partitions"] is not None


@fuzzed(60, 30_000)
def test_odd_attributes_and_operands(random):
    model, inputs = valid_case(random)
    if all(array.dtype.kind in "biuf" for array in inputs.values()):
        with np.errstate(all="ignore"):
            damage_meaning(model, inputs, random)
        run(model, random.choice(HOSTS), inputs)


@fuzzed(60, 20_000)
def test_damaged_fields(random):
    model, inputs = valid_case(random)
    if random.random() < 0.3:
        model.graph.initializer.extend(onnx.numpy_helper.from_array(it, name) for name, it in inputs.items())
    damage_fields(model, random)
    run(model, random.choice(HOSTS), random.choice([inputs, None]))


@fuzzed(40, 20_000)
def test_damaged_bytes(random):
    model = random.choice([valid_case(random)[0], onnx.parser.parse_model(samples.MODEL)])
    run(written("model.onnx", damaged_bytes(model.SerializeToString(), random)), HOSTS[0])


@fuzzed(20, 10_000)
def test_damaged_text(random):
    model = valid_case(random)[0]
    text = random.choice([samples.MODEL, onnx.printer.to_text(model), str(model)])
    run(written("model.onnxtxt", damaged_text(text, random)), HOSTS[0])


@fuzzed(10, 5000)
def test_external_data(random):
    model = onnx.parser.parse_model(samples.MODEL)
    weight = model.graph.initializer[0]
    Path("weights.bin").write_bytes(np.float32(weight.float_data).tobytes())
    weight.ClearField("float_data")
    weight.data_location = weight.EXTERNAL
    for key, value in {"location": "weights.bin", "offset": "0", "length": "16"}.items():
        weight.external_data.add(key=key, value=value)
    damage_fields(weight, random)
    run(written("model.onnx", model.SerializeToString()), HOSTS[0])


@fuzzed(40, 20_000)
def test_graphs_in_glows_operators(random):
    model, inputs = valid_case(random)
    stream = io.BytesIO()
    with only_refusals():
        loaded = load_model(model)
        write_model(loaded.import_function(bind(loaded.inputs, {}), inputs).function, stream, custom_ops=True)
        saved = onnx.load_from_string(stream.getvalue())
        damage_fields(random.choice([saved, *saved.graph.node]), random)
        run(saved, random.choice(HOSTS))


@fuzzed(24, 10_000)
def test_saved_dags(random):
    archive, text = (DAGS / "dag.zip").read_bytes(), (DAGS / "dag.onnxtxt").read_text()
    if (roll := random.random()) < 0.6:
        model = onnx.load_from_string(text, format="textproto")
        damage_fields(random.choice([model, model, *model.graph.node]), random)
        run(model, HOSTS[0])
    elif roll < 0.7:
        run(written("dag.onnxtxt", damaged_text(text, random)), HOSTS[0])
    elif roll < 0.8:
        run(written("dag.zip", damaged_bytes(archive, random)), HOSTS[0])
    else:
        run(written("dag.zip", damaged_archive(archive, random, damaged_bytes)), HOSTS[0])
