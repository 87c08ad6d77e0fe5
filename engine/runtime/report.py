"""The report: what was compiled, where it runs, and what the flags did. It holds only what JSON can."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.inert import reasons
from glowcfg.engine.passes import PassRun
from glowcfg.engine.runtime.plan import Plan
from glowcfg.engine.runtime.program import Program


def report_on(program: Program) -> dict[str, Any]:
    plan, config, machine = program.latest, program.config, program.machine
    effects, inert = program.effects, program.inert_flags() if plan else {}
    report = _on_plan(plan)
    devices = [device.facts() for device in machine.devices]
    for device in devices:
        held = [each for each in report["partitions"] if device["id"] in each["devices"]]
        device["modelled_ms"] = sum(each["modelled_ms"] for each in held)
    return report | {
        "devices": devices,
        "shaping_inputs": list(program.deciding),
        "effects": {key: effects[key] for key in config.changed() if key in effects},
        "inert_flags": list(inert),
        "inert": reasons(inert),
        "files": [str(path) for path in program.journal.files],
    }


def _on_plan(plan: Plan | None) -> dict[str, Any]:
    if plan is None:
        empty: dict[str, Any] = {key: {} for key in ("inputs", "outputs", "nodes", "copies")}
        return (
            empty | {key: [] for key in ("partitions", "notes", "passes", "numpy_steps")} | {"scheme": None}
        )
    firsts = [next(iter(stage.executables.values())) for stage in plan.stages if stage.executables]
    return {
        "inputs": _tensors(plan.inputs),
        "outputs": _tensors(plan.outputs),
        **deepcopy(plan.summary),
        "copies": deepcopy(plan.copies),
        "passes": _passes(plan.passes),
        "numpy_steps": [node.label for executable in firsts for node in executable.numpy_nodes],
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
