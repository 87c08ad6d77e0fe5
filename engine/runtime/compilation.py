"""From an imported function to one that a device can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from glowcfg.engine import ir, reference
from glowcfg.engine.backends import Executable
from glowcfg.engine.ir import Array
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
    retyped: Sequence[ir.Placeholder]  # the inputs and outputs whose conversions a pass left to the host

    def run(self, inputs: dict[str, Array]) -> dict[str, Array]:
        if not self.retyped:
            return self.executable.run(inputs)
        retyped = {node.name: node for node in self.retyped}
        for name in retyped.keys() & inputs:
            inputs[name] = reference.from_host(retyped[name], inputs[name])
        outputs = self.executable.run(inputs)
        return {
            name: reference.to_host(retyped[name], outputs[name]) if name in retyped else outputs[name]
            for name in self.outputs
        }


def compile_function(function: ir.Function, device: Device, config: GlowConfig, journal: Journal) -> Compiled:
    target = device.backend.target
    device.require_room_for_tensors(function)
    dumps.dump_loaded(function, config, journal)
    inputs = {node.name: node.type for node in function.inputs}
    outputs = {save.output.name: save.type for save in function.saves}
    try:
        passes = optimize(function, config, target, journal)
        passes += device.backend.transform(function)
        device.backend.check(function)
        nodes, nbytes = dict(sorted(function.count_kinds().items())), resident_bytes(function)
        device.require_room(f"'{function.name}', with its weights, inputs and outputs,", nbytes)
        dumps.dump_final(function, target.name, config, journal)
        passes += specialize(function, config, target, journal)
        executable = device.backend.compile(function)
    except ModelError:
        dumps.dump_final(function, "dbg_err", config, journal)
        raise
    retyped = [node for node in function.module.placeholders if node.host_type]
    return Compiled(function.name, executable, inputs, outputs, nodes, passes, nbytes, retyped)
