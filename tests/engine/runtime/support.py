"""Small models for hosts, and a way to hold runs on their devices."""

import io
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import onnx
import pytest
import yaml

import glowcfg
from glowcfg.engine import ir, reference
from glowcfg.engine.onnx.export import write_model
from tests.effects.table import model, normal

PATIENCE = 20  # seconds; only a failing test waits this long
INTERPRETER = {"onnxifi.backend_name": "Interpreter"}
SAMPLES = Path(__file__).parent / "samples"


def config(*mappings, **by_group):
    """`config(generic={"num_devices": 2})`, after any mappings of whole keys."""
    values = {key: value for mapping in mappings for key, value in mapping.items()}
    values |= {f"{group}.{name}": value for group, flags in by_group.items() for name, value in flags.items()}
    return glowcfg.GlowConfig(values)


def devices(count, kib):
    return {"generic.num_devices": count, "runtime.cpu_memory": kib}


def device_file(*listed, path="devices.yaml"):
    """A device is a backend's name, or that and its parameters. Gives the setting that names the file."""
    entries = []
    for number, each in enumerate(listed):
        backend, parameters = (each, {}) if isinstance(each, str) else each
        block = "".join(f'"{key}": "{value}"\n' for key, value in parameters.items())
        entries.append({"name": f"card{number}", "backendName": backend, "parameters": block})
    Path(path).write_text(yaml.safe_dump(entries))
    return {"runtime.device_file": str(path)}


def from_nodes(**outputs):
    """A model in Glow's operators, for kinds that ONNX lacks."""
    function, stream = ir.Module().create_function("nodes"), io.BytesIO()
    for name, node in outputs.items():
        function.save(node, name)
    write_model(function, stream, custom_ops=True)
    return onnx.load_from_string(stream.getvalue())


def given(name, dtype, *dims):
    return ir.Placeholder(ir.Type(ir.ElemKind.of(dtype), dims)).named(name)


def negation():
    return model("negation (float[N] x) => (float[N] y) { y = Neg (x) }")


def number(value):
    return {"x": np.array([value], np.float32)}


def chain(*widths, batch=1):
    """Products with Tanh between them. Layer `i` is `m<i>`, with `widths[i] * widths[i + 1]` weights."""
    layers = range(len(widths) - 1)
    body = " ".join(f"m{i} = MatMul (t{i}, w{i})  t{i + 1} = Tanh (m{i})" for i in layers)
    ends = f"(float[{batch}, {widths[0]}] t0) => (float[{batch}, {widths[-1]}] t{len(layers)})"
    weights = {f"w{i}": normal(widths[i], widths[i + 1], seed=i) / widths[i] ** 0.5 for i in layers}
    return model(f"chain {ends} {{ {body} }}", **{key: each.astype("f") for key, each in weights.items()})


def branches():
    """Two products of the input, and their product."""
    text = """branches (float[64, 256] x) => (float[64, 256] y) {
        a = MatMul (x, wa)  left = Tanh (a)  sx = Sigmoid (x)  right = MatMul (sx, wb)  y = Mul (left, right)
    }"""
    return model(text, wa=normal(256, 256) / 16, wb=normal(256, 256, seed=1) / 16)


def recommender(
    rows=(64, 64, 64, 64), lengths=None, after="Identity ({})", batch=4, join="Identity (joined)", **more
):
    """A table of 16 columns for each of `rows`, each with a node `after` its lookup, and a dense layer."""
    tables, lengths = range(len(rows)), lengths or [3] * len(rows)
    inputs = ", ".join(f"int64[{batch}, {lengths[i]}] i{i}" for i in tables)
    bags = " ".join(
        f"g{i} = Gather (t{i}, i{i})  b{i} = ReduceSum <keepdims = 0> (g{i}, one) "
        f"a{i} = {after.format(f'b{i}')}"
        for i in tables
    )
    text = f"""recommender ({inputs}) => (float[?, 8] y) {{ {bags}
        joined = Concat <axis = 1> ({", ".join(f"a{i}" for i in tables)})
        features = {join}
        y = MatMul (features, w)
    }}"""
    weights = {f"t{i}": normal(rows[i], 16, seed=i) for i in tables}
    return model(text, one=np.array([1]), w=normal(16 * len(rows), 8), **weights, **more)


TABLE = normal(10, 4)


def bags_by_lengths():
    table, indices = ir.Constant.of(TABLE), given("indices", "int32", 8)
    return from_nodes(y=ir.SparseLengthsSum(table, indices, given("lengths", "int32", 3)).named("bags"))


def bags_by_offsets(has_end_offset=True):
    weights, indices = given("weights", "float32", 8), given("indices", "int64", 8)
    bags = ir.EmbeddingBag(
        ir.Constant.of(TABLE), weights, indices, given("offsets", "int64", 4), has_end_offset
    )
    return from_nodes(y=bags.named("bags"))


def weightless():
    return model("""m (float[N, 64] x, float[64, 64] a, float[64, 64] b) => (float[N, 64] y) {
        h = MatMul (x, a)  t = Tanh (h)  y = MatMul (t, b)
    }""")


WEIGHTS = {"a": normal(64, 64), "b": normal(64, 64, seed=1)}


def weight_bytes(trial):
    return sum(each["weight_bytes"] for each in trial.partitions)


def on_devices(report):
    return [each["devices"] for each in report["partitions"]]


def assert_same_as_on_one_device(network, source, dims=None):
    inputs = network.seeded_inputs(dims)
    outputs, expected = network.run(inputs), glowcfg.compile(source, config()).run(inputs)
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, rtol=0, atol=1e-5 * np.abs(array).max())


class Gate:
    """Every run on an Interpreter device waits here until the gate is opened."""

    def __init__(self):
        self.seen = []  # the first element of each run's first input, in order of arrival
        self.inside = 0
        self._is_open = False
        self._change = threading.Condition()

    def evaluate_graph(self, roots, bound):
        with self._change:
            self.seen.append(next(iter(bound.values())).flat[0])
            self.inside += 1
            self._change.notify_all()
            assert self._change.wait_for(lambda: self._is_open, PATIENCE)
            self.inside -= 1
        return reference.evaluate_graph(roots, bound)

    def holds(self, count, patience=PATIENCE):
        """Whether so many runs come to be inside at once."""
        with self._change:
            return self._change.wait_for(lambda: self.inside >= count, patience)

    def open(self):
        with self._change:
            self._is_open = True
            self._change.notify_all()


@contextmanager
def gated():
    gate = Gate()
    with patch(
        "glowcfg.engine.backends.interpreter.reference", SimpleNamespace(evaluate_graph=gate.evaluate_graph)
    ):
        try:
            yield gate
        finally:
            gate.open()


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
