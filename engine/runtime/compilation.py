"""From an imported function to one that a device can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from glowcfg.engine import ir
from glowcfg.engine.backends import Executable
from glowcfg.engine.backends.cpu.fused import count_unfused_kinds
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import PassRun, optimize, specialize
from glowcfg.engine.runtime import dumps
from glowcfg.engine.runtime.devices import Device, resident_bytes
from glowcfg.errors import ModelError
from glowcfg.flags.glow import GlowConfig


@dataclass(frozen=True)
class Compiled:
    """A model, compiled for one set of input types."""

    name: str
    executable: Executable
    inputs: Mapping[str, ir.Type]
    outputs: Mapping[str, ir.Type]
    nodes: Mapping[str, int]
    passes: Sequence[PassRun]
    nbytes: int


def compile_function(function: ir.Function, device: Device, config: GlowConfig, journal: Journal) -> Compiled:
    target = device.backend.target
    device.require_room_for_tensors(function)
    dumps.dump_loaded(function, config, journal)
    try:
        passes = optimize(function, config, target, journal) + specialize(function, config, target, journal)
        nbytes = resident_bytes(function)
        device.require_room(f"'{function.name}', with its weights, inputs and outputs,", nbytes)
        executable = device.backend.compile(function)
    except ModelError:
        dumps.dump_final(function, "dbg_err", config, journal)
        raise
    dumps.dump_final(function, target.name, config, journal)
    return Compiled(
        function.name,
        executable,
        inputs={node.name: node.type for node in function.inputs},
        outputs={save.output.name: save.type for save in function.saves},
        nodes=dict(sorted(count_unfused_kinds(function).items())),
        passes=passes,
        nbytes=nbytes,
    )
