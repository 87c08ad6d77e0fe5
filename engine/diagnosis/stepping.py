"""Runs a network one step at a time, with a clock on each."""

from collections.abc import Mapping
from typing import NamedTuple

from glowcfg.engine import reference
from glowcfg.engine.backends.cpu.plan import StepCost
from glowcfg.engine.ir import Array
from glowcfg.engine.runtime import Network, program_of


class TimedStep(NamedTuple):
    partition: str
    cost: StepCost
    seconds: float


def time_steps(network: Network, inputs: Mapping[str, Array]) -> list[TimedStep]:
    """Partitions take turns, each on its first device. The inputs have been checked."""
    plan = program_of(network).plan_for(inputs)
    linked: dict[str, Array] = {}
    timed: list[TimedStep] = []
    for stage in plan.stages:
        executable = next(iter(stage.executables.values()))
        arrays = {
            node.name: linked[node.name]
            if node.name in plan.links
            else reference.from_host(node, inputs[node.name])
            for node in stage.inputs
        }
        timed += [
            TimedStep(stage.name, *each)
            for each in zip(executable.steps, executable.time_steps(arrays), strict=True)
        ]
        if stage.followers:
            linked |= executable.run(arrays)
    return timed
