"""The report: what was compiled, where it runs, and what the flags did. It holds only what JSON can."""

from collections.abc import Mapping, Sequence
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import PassRun
from glowcfg.engine.runtime.compilation import Compiled
from glowcfg.engine.runtime.devices import Device
from glowcfg.flags.glow import GlowConfig


def report_on(plan: Compiled | None, device: Device, config: GlowConfig, journal: Journal) -> dict[str, Any]:
    changed = config.changed()
    report: dict[str, Any] = {
        "inputs": {},
        "outputs": {},
        "nodes": {},
        "partitions": [],
        "passes": [],
        "numpy_steps": [],
        "effects": {key: journal.effects[key] for key in changed if key in journal.effects},
        "inert_flags": [],
        "files": [str(path) for path in journal.files],
    }
    if plan is None:
        return report
    partition = {
        "name": plan.name,
        "backend": device.backend.target.name,
        "devices": [0],
        "bytes": plan.nbytes,
    }
    return report | {
        "inputs": _tensors(plan.inputs),
        "outputs": _tensors(plan.outputs),
        "nodes": dict(plan.nodes),
        "partitions": [partition],
        "passes": _passes(plan.passes),
        "numpy_steps": [node.label for node in plan.executable.numpy_nodes],
        "inert_flags": [key for key in changed if key not in journal.effects],
    }


def _passes(runs: Sequence[PassRun]) -> list[dict[str, Any]]:
    """What each pass did, and what it cost, over all the times that it ran."""
    totals: dict[str, dict[str, Any]] = {}
    for run in runs:
        total = totals.setdefault(run.name, {"name": run.name, "rewrites": 0, "nodes_added": 0, "ms": 0})
        total["rewrites"] += sum(run.fired.values())
        total["nodes_added"] += run.nodes_after - run.nodes_before
        total["ms"] += run.seconds * 1000
    return list(totals.values())


def _tensors(types: Mapping[str, ir.Type]) -> dict[str, Any]:
    return {name: {"type": each.dtype.name, "shape": list(each.dims)} for name, each in types.items()}
