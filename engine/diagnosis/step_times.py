"""Runs a network one step at a time, with a clock on each."""

from collections.abc import Mapping
from typing import NamedTuple

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.backend import StepCost
from glowcfg.engine.ir import Array
from glowcfg.engine.runtime import Network, program_of
from glowcfg.engine.runtime.plan import Binding, Stage


class TimedStep(NamedTuple):
    partition: str
    cost: StepCost
    seconds: float

    def after(self, earlier: "TimedStep") -> "TimedStep":
        cost = self.cost._replace(operations=earlier.cost.operations + self.cost.operations)
        return TimedStep(self.partition, cost, earlier.seconds + self.seconds)


def time_steps(network: Network, inputs: Mapping[str, Array]) -> list[TimedStep]:
    """Partitions take turns, each on its first device. The inputs have been checked.

    A step in a loop is given once, with the time and the operations of all its trips.
    """
    program, timed = program_of(network), dict[tuple[Stage, int], TimedStep]()

    def run(binding: Binding, given: Mapping[str, Array]) -> dict[str, Array]:
        made: dict[str, Array] = {}
        for stage in binding.plan.stages:
            executable = next(iter(binding.executables[stage].values()))
            inputs, outputs = (
                [ir.at_sizes(node, binding.sizes) for node in ends] for ends in (stage.inputs, stage.outputs)
            )
            arrays = {
                node.name: made[node.name]
                if node.name in binding.plan.links
                else reference.from_host(node, given[node.name])
                for node in inputs
            }
            costs = zip(executable.steps, executable.time_steps(arrays), strict=True)
            for number, (cost, seconds) in enumerate(costs):
                step, earlier = TimedStep(stage.name, cost, seconds), timed.get((stage, number))
                timed[stage, number] = step.after(earlier) if earlier else step
            if stage.followers or program.script:
                results = executable.run(arrays)
                made |= {node.name: reference.to_host(node, results[node.name]) for node in outputs}
        return {name: made[name] for name in binding.plan.outputs if name in made}

    program.perform(inputs, run)
    return list(timed.values())
