"""Where a network's time goes, step by step."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.api import Source, or_current
from glowcfg.engine.backends.cpu.fused_nodes import Fused
from glowcfg.engine.diagnosis.baseline import model_name
from glowcfg.engine.diagnosis.step_times import time_steps
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.onnx.identity import operator_types
from glowcfg.engine.partition.cost import operations
from glowcfg.engine.runtime import Network, program_of
from glowcfg.engine.tools.documents import plain
from glowcfg.engine.tools.workload import Inputs, Workload

_MIN_RUNS, _MAX_RUNS = 5, 1000
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


class ProfiledStep(NamedTuple):
    nodes: Sequence[str]  # the model's nodes that it computes, the chief one first
    kind: str
    kernel: str
    partition: str
    ms: float  # the median
    share: float
    gflops: float | None  # where the work is mostly multiplications and additions
    bytes: int  # of the memory that it may touch; of a table, that is all of it


@dataclass(frozen=True)
class StepProfile:
    steps: Sequence[ProfiledStep]  # in the order that they run
    total_ms: float
    runs: int
    report: Mapping[str, Any] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {"steps": plain(self.steps), "total_ms": self.total_ms, "runs": self.runs, **self.report}


def profile(
    model: Source,
    config: GlowConfig | None = None,
    *,
    inputs: Inputs | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    seconds: float = 1,
) -> StepProfile:
    """Runs the first batch one step at a time, again and again for about `seconds`."""
    workload = Workload(model, inputs, dims, seed)
    return profile_of(workload, workload.network(or_current(config)), seconds)


def profile_of(
    workload: Workload,
    network: Network,
    seconds: float,
    progress: Callable[[float], None] = lambda share: None,
) -> StepProfile:
    batch = workload.with_draws(*next(workload.batches.named()), program_of(network).config)
    network.run(batch)  # which warms the caches, and refuses what a run would
    runs: list[list[float]] = []
    start = perf_counter()
    while len(runs) < _MIN_RUNS or (perf_counter() < start + seconds and len(runs) < _MAX_RUNS):
        timed = time_steps(network, batch)
        runs.append([spent for _, _, spent in timed])
        progress(min((perf_counter() - start) / seconds, 1) if seconds else 1)
    medians: list[float] = np.median(runs, axis=0).tolist()
    total = sum(medians)
    steps, operators, report = [], operator_types(workload.model), network.report
    for (partition, cost, _), spent in zip(timed, medians, strict=True):
        parts = _parts(cost.node)
        kind = "+".join(dict.fromkeys(part.kind for part in parts))
        work = operations(cost.node) if cost.kernel == "numpy" else cost.operations
        gflops = work / spent / 1e9 if work else None
        steps.append(
            ProfiledStep(
                _names(parts, operators, report["outputs"]),
                kind,
                cost.kernel,
                partition,
                spent * 1000,
                spent / total,
                gflops,
                cost.nbytes,
            )
        )
    return StepProfile(steps, total * 1000, len(runs), report)


def _parts(node: ir.Node) -> list[ir.Node]:
    if not isinstance(node, Fused):
        return [node]
    return [part for each in node.body.nodes for part in _parts(each) if not isinstance(part, ir.Reshape)]


def _names(parts: Sequence[ir.Node], operators: Mapping[str, str], outputs: Collection[str]) -> list[str]:
    """A product comes before the bias that was folded into it, and a node before another's rounding."""
    if isinstance(save := parts[0], ir.Save):  # one between two partitions has no name in the model
        return [save.output.name if save.output.name in outputs else model_name(save.input)]
    ranked = sorted(parts, key=lambda part: isinstance(part, ir.Clip | ir.ConvertTo))
    names = {name: None for part in ranked for name in (model_name(part), *part.origins)}
    return sorted(names, key=lambda name: operators.get(name) not in _PRODUCTS)
