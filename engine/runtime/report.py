"""The report: what was compiled, where it runs, and what the flags did. It holds only what JSON can."""

from collections.abc import Mapping
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.journal import Journal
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
        "passes": [run.to_dict() for run in plan.passes],
        "numpy_steps": [node.label for node in plan.executable.numpy_nodes],
        "inert_flags": [key for key in changed if key not in journal.effects],
    }


def _tensors(types: Mapping[str, ir.Type]) -> dict[str, Any]:
    return {name: {"type": each.dtype.name, "shape": list(each.dims)} for name, each in types.items()}
