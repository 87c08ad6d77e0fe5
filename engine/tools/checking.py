"""Whether a configuration gives the model's answers and, if not, where they are lost and what mends it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from glowcfg.engine.api import Source, or_current
from glowcfg.engine.diagnosis.causes import Fault
from glowcfg.engine.diagnosis.locating import NodeError, errors_by_node, fault_in_constant, locate
from glowcfg.engine.diagnosis.tracing import Trace
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.inert import answer_for
from glowcfg.engine.onnx.identity import operator_types
from glowcfg.engine.runtime import program_of
from glowcfg.engine.tools.accuracy import TOLERANCES, Accuracy, Criterion, OutputError
from glowcfg.engine.tools.documents import plain
from glowcfg.engine.tools.mending import mend
from glowcfg.engine.tools.spelling import settings
from glowcfg.engine.tools.workload import Inputs, Tensors, Workload
from glowcfg.problems import warn


@dataclass(frozen=True)
class Check:
    ok: bool
    outputs: Mapping[str, OutputError]
    precision: str  # the loosest in use
    tolerance: float
    atol: float
    batches: int
    failing_batches: Sequence[str]
    report: Mapping[str, Any] = field(repr=False)
    first_bad_node: str | None = None  # by the model's own name
    operator: str | None = None  # that node's
    cause: str | None = None
    detail: str | None = None
    fix: Sequence[str] = ()  # settings to add, with which the check was seen to pass
    errors_by_node: Sequence[NodeError] = field(default=(), repr=False)

    @property
    def verdict(self) -> str:
        """The outputs, against the tolerance."""
        bounds = [f"{self.tolerance:g}"] * bool(self.tolerance or not self.atol)
        bounds += [f"{self.atol:g} absolute"] * bool(self.atol)
        is_usual = (self.tolerance, self.atol) == (TOLERANCES[self.precision], 0)
        limit = f"the tolerance of {' or '.join(bounds)}{f' for {self.precision}' if is_usual else ''}"
        count = self.batches if self.ok else f"{len(self.failing_batches)} of {self.batches}"
        extent = f", in {count} batches" if self.batches > 1 else ""
        return f"{'within' if self.ok else 'beyond'} {limit}{extent}"

    def to_dict(self) -> dict[str, Any]:
        """As `--format json` prints it: with the report's keys, and null for an infinite error."""
        own = {name: value for name, value in vars(self).items() if name != "report"}
        own["errors"] = own.pop("outputs")
        return {name: plain(value) for name, value in own.items()} | dict(self.report)


def check(
    model: Source,
    config: GlowConfig | None = None,
    *,
    inputs: Inputs | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    atol: float = 0,
    expect: Inputs | None = None,
    by_node: bool = False,
    strict: bool = False,
    out: str | os.PathLike[str] = ".",
) -> Check:
    """Compares the configured network with the unoptimised float32 graph, or with `expect`.

    `by_node` also measures the error at each node.
    """
    config, workload = or_current(config), Workload(model, inputs, dims, seed)
    criterion = Criterion(workload, tolerance, atol, expect)
    network = workload.network(config, out)
    accuracy, report = criterion.judge(network, config), network.report
    del network
    answer_for(report["inert"], strict)
    for doubt in doubts(accuracy, workload):
        warn(doubt)
    return examine(criterion, config, accuracy, report, by_node)


def doubts(accuracy: Accuracy, workload: Workload) -> list[str]:
    """What a pass does not show."""
    found = [
        f"'{name}' holds NaN, and passes only because what it is compared with does too."
        for name in accuracy.expected_nan
    ]
    if workload.is_seeded:
        found.append("A pass on seeded inputs says little about real ones.")
    return found if accuracy.ok else []


def examine(
    criterion: Criterion, config: GlowConfig, accuracy: Accuracy, report: Mapping[str, Any], by_node: bool
) -> Check:
    """Looks inside a copy of the graph, after the network itself has been judged."""
    workload = criterion.workload
    failing, batches = accuracy.failing, workload.batches.readers
    result = Check(
        accuracy.ok,
        accuracy.outputs,
        accuracy.precision,
        *accuracy.tolerance,
        len(batches),
        failing,
        report,
    )
    if accuracy.ok and not by_node:
        return result
    name = next(iter(failing or batches))
    batch = batches[name]()
    with _traced(workload, batch, config) as trace:
        result = replace(result, errors_by_node=errors_by_node(trace) if by_node else ())
        if accuracy.ok:
            return result
        if not criterion.is_attainable(accuracy):
            detail = (
                "The unoptimised float32 graph differs from the expected outputs too: no setting is at fault."
            )
            return replace(result, detail=detail)
        fault = _fault(trace, accuracy, workload.expected(name, batch))
        baseline = trace.baseline
    del trace
    result = replace(result, fix=settings(mend(criterion, config, baseline, fault)))
    if fault is None:
        return replace(
            result, detail="No one node was found at fault. `glowcfg bisect` looks for the setting."
        )
    operator = operator_types(workload.model).get(fault.node, fault.tensor.kind)
    return replace(
        result, first_bad_node=fault.node, operator=operator, cause=fault.cause, detail=fault.detail
    )


def _fault(trace: Trace, accuracy: Accuracy, exact: Tensors) -> Fault | None:
    """Under a tight tolerance the first rounding fails, which would hide a graver fault after it."""
    expected = {name: exact[name] for name in accuracy.outputs}
    usual = TOLERANCES[accuracy.precision]
    is_tight = accuracy.tolerance.relative < usual < accuracy.relative
    grave = locate(trace, expected, accuracy.tolerance._replace(relative=usual)) if is_tight else None
    wrong = next(name for name, error in accuracy.outputs.items() if not error.ok)
    return (
        grave
        or locate(trace, expected, accuracy.tolerance)
        or fault_in_constant(trace, wrong, expected[wrong])
    )


@contextmanager
def _traced(workload: Workload, batch: Tensors, config: GlowConfig) -> Iterator[Trace]:
    with workload.trial(config, compiled=False) as network:
        backends = program_of(network).compiler.backends.values()
        # Of a mixed host's devices, a CPU or an Interpreter is the one that can run every node.
        yield Trace(workload.model, batch, max(backends, key=lambda each: each.kind.shares_memory))
