"""The report: what was compiled, where it runs, and what the flags did. It holds only what JSON can."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.inert_flags import reasons
from glowcfg.engine.passes import PassRun
from glowcfg.engine.runtime.plan import Binding
from glowcfg.engine.runtime.program import ModelProgram, Performed


def report_on(program: ModelProgram) -> dict[str, Any]:
    config, machine = program.config, program.machine
    performed = program.performed or _as_performed(program.latest)
    effects, inert = program.effects, program.inert_flags() if performed.outputs or program.latest else {}
    report = _on_plans(performed)
    shaping = {name for each in (program.planner, *program.planners.values()) for name in each.shaping}
    devices = [device.facts() for device in machine.devices]
    for device in devices:
        held = [each for each in report["partitions"] if device["id"] in each["devices"]]
        device["modelled_ms"] = sum(each["modelled_ms"] for each in held)
    return report | {
        "devices": devices,
        "shaping_inputs": [name for name in program.specs if name in shaping],
        "compiles": program.workshop.compiles,
        "recompiles": dict(program.workshop.causes.most_common()),
        "effects": {key: effects[key] for key in config.changed() if key in effects},
        "inert_flags": list(inert),
        "inert": reasons(inert),
        "files": [str(path) for path in program.journal.files],
    }


def _as_performed(binding: Binding | None) -> Performed:
    if binding is None:
        return Performed([], {}, {})
    ends = binding.plan.inputs, binding.plan.outputs
    return Performed(
        [binding], *({name: binding.sizes.of(each) for name, each in end.items()} for end in ends)
    )


def _on_plans(performed: Performed) -> dict[str, Any]:
    """A script's segments are told of as if they were partitions of one plan."""
    bindings, plans = performed.bindings, [each.plan for each in performed.bindings]
    nodes = sum((Counter(plan.summary["nodes"]) for plan in plans), Counter[str]())
    firsts = [next(iter(held.values())) for each in bindings for held in each.executables.values() if held]
    return {
        "inputs": _tensors(performed.inputs),
        "outputs": _tensors(performed.outputs),
        "nodes": dict(sorted(nodes.items())),
        "partitions": [partition for each in bindings for partition in _partitions(each)],
        "scheme": plans[0].summary["scheme"] if plans else None,
        "notes": [note for plan in plans for note in plan.summary["notes"]],
        "why_fixed": list(dict.fromkeys(plan.why_fixed for plan in plans if plan.why_fixed)),
        "copies": _copies(bindings),
        "passes": _passes([run for plan in plans for run in plan.passes]),
        "numpy_steps": [node.label for executable in firsts for node in executable.numpy_nodes],
    }


def _partitions(binding: Binding) -> list[dict[str, Any]]:
    plan, sizes = binding.plan, binding.sizes
    return [
        deepcopy({**each, "bytes": sizes.of(each["bytes"]), "modelled_ms": stage.seconds(sizes) * 1000})
        for each, stage in zip(plan.summary["partitions"], plan.stages, strict=True)
    ]


def _copies(bindings: Sequence[Binding]) -> dict[str, dict[str, int]]:
    totals: dict[str, Counter[str]] = {}
    for binding in bindings:
        for way, counts in (binding.copies or binding.planned_copies()).items():
            totals.setdefault(way, Counter()).update(counts)
    return {way: dict(counts) for way, counts in totals.items()}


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
    shown = {name: each for name, each in types.items() if name != ir.RANDOM_KEY}
    return {name: {"type": each.dtype.name, "shape": list(each.dims)} for name, each in shown.items()}
