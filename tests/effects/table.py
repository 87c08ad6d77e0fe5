"""The table of what each flag does. Its rows are in `rows/`, a file for each group."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from unittest import TestCase

import numpy as np
import onnx.parser
from onnx import numpy_helper

import glowcfg
from glowcfg.engine.runtime import program_of

ROWS = []


def model(text, **weights):
    """A model from ONNX's text syntax, with each node named after its first output."""
    made = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20]>' + text)
    for node in made.graph.node:
        node.name = node.name or node.output[0]
    made.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
    return made


def normal(*dims, seed=0):
    return np.random.default_rng([seed, *dims]).standard_normal(dims, np.float32)


def mlp():
    """Three layers, each with 16 KiB of weights."""
    return model(
        """mlp (float[4, 64] x) => (float[4, 64] y) {
            a = MatMul (x, wa)   ra = Tanh (a)
            b = MatMul (ra, wb)  rb = Tanh (b)
            y = MatMul (rb, wc)
        }""",
        **{name: normal(64, 64, seed=seed) / 8 for seed, name in enumerate(("wa", "wb", "wc"))},
    )


@dataclass(frozen=True)
class Case:
    """A model under some settings.

    `model` is a function that gives anything `glowcfg.compile` takes. `given` maps keys to values, and
    `inputs` names to arrays, which are seeded by default. Either may be a function that gives the mapping.
    All are called with the working directory set to an empty folder, where they may write files.
    """

    model: Callable = mlp
    given: dict | Callable = field(default_factory=dict)
    inputs: dict | Callable | None = None


@dataclass(frozen=True)
class Row:
    key: str
    value: object
    case: Case
    check: Callable
    idle: Case | str


def row(key, value, case=None, *, idle):
    """Decorates `check(off, on)`, which gets a Trial of `case` without and with the flag set to `value`.

    `idle` is a case in which that value cannot act, or else a sentence on why there is none.
    `value` may be a function that gives the value.
    """

    def add(check):
        ROWS.append(Row(key, value, case or Case(), check, idle))
        return check

    return add


def _resolved(value):
    return value() if callable(value) else value


class Trial:
    """Compiles and runs a case when it is first asked to."""

    def __init__(self, case, changes, out):
        self.case, self.out = case, out
        self.config = glowcfg.GlowConfig(
            _resolved(case.given) | {k: _resolved(v) for k, v in changes.items()}
        )

    @cached_property
    def network(self):
        """Compiled, but not yet run. A check may assign one of its own, from a Host."""
        return glowcfg.compile(self.case.model(), self.config, out=self.out)

    @cached_property
    def inputs(self):
        return _resolved(self.case.inputs) or self.network.seeded_inputs()

    @cached_property
    def outputs(self):
        return self.network.run(self.inputs)

    @property
    def output(self):
        [only] = self.outputs.values()
        return only

    @cached_property
    def error(self):
        """The message of the refusal to compile or run; None if there is none."""
        try:
            self.outputs  # noqa: B018
        except glowcfg.Error as error:
            return str(error)
        return None

    @property
    def report(self):
        """As it is after one run."""
        self.outputs  # noqa: B018
        return self.network.report

    @property
    def nodes(self):
        return self.report["nodes"]

    @property
    def partitions(self):
        return self.report["partitions"]

    @property
    def kernels(self):
        """The C kernel of each step of a run, in order."""
        self.outputs  # noqa: B018
        stages = program_of(self.network).latest.executables.values()
        return [step.kernel for on_devices in stages for step in next(iter(on_devices.values())).steps]

    @property
    def files(self):
        """The files under `out` after one run, by their relative names. The report must list just these."""
        listed = self.report["files"]
        found = [path for path in self.out.rglob("*") if path.is_file()]
        assert sorted(listed) == sorted(map(str, found))
        return {str(path.relative_to(self.out)): path for path in found}


def assert_same_outputs(off, on, tolerance=1e-5):
    assert on.outputs.keys() == off.outputs.keys()
    for name, expected in off.outputs.items():
        np.testing.assert_allclose(
            on.outputs[name], expected, rtol=0, atol=tolerance * np.abs(expected).max()
        )


def threads_started_by(trial):
    """A pool starts its workers with the first step that can use them."""
    threads = Path("/proc/self/task")
    trial.inputs  # noqa: B018
    before = set(threads.iterdir())
    trial.outputs  # noqa: B018
    return len(set(threads.iterdir()) - before)


def logged(trial):
    """The lines that compiling and running the trial logs."""
    with TestCase().assertLogs("glowcfg", logging.INFO) as log:
        logging.getLogger("glowcfg").info("start")  # it insists on one
        trial.outputs  # noqa: B018
    return [record.getMessage() for record in log.records[1:]]
