"""A loop that stays one. Only a number of trips that varies makes one; any other is unrolled."""

from collections.abc import Sequence

from glowcfg.engine.ir.function import copy_nodes, post_order
from glowcfg.engine.ir.node import MultiResult, Node, op
from glowcfg.engine.ir.ops.movement import Broadcast, Splat
from glowcfg.engine.ir.sized_copies import Body
from glowcfg.engine.ir.storage import Placeholder
from glowcfg.engine.ir.types import Type


@op
class Recurrence(MultiResult):
    """Runs its body for each row of the sequences, and gives the last states and then the stacked outputs.

    The body's parameters are the states, a row of each sequence, and the tensors that it captures. Its nodes
    are just its results: the next states, and then the outputs of one trip.
    """

    initial: tuple[Node, ...]
    sequences: tuple[Node, ...]
    captured: tuple[Node, ...]
    body: Body

    @classmethod
    def around(
        cls,
        initial: Sequence[Node],
        sequences: Sequence[Node],
        changing: Sequence[Node],
        results: Sequence[Node],
    ) -> "Recurrence":
        """The loop whose trips make `results` of the `changing` parameters. It captures the rest."""
        inside = _inside(results, changing)
        read = (*(operand for node in inside for operand in node.operands), *results)
        captured = {
            each: Placeholder(each.type).named("", each.origins) for each in read if each not in inside
        }
        copies = copy_nodes(results, captured)
        body = Body((*changing, *captured.values()), tuple(copies[each] for each in results))
        return cls(tuple(initial), tuple(sequences), tuple(captured), body)

    @property
    def changing(self) -> tuple[Node, ...]:
        """The parameters that take the states and the rows."""
        return self.body.parameters[: len(self.initial) + len(self.sequences)]

    def opened(self) -> list[Node]:
        """A copy of one trip's results, which reads the captured tensors themselves. It undoes `around`."""
        captured = dict(zip(self.body.parameters[len(self.changing) :], self.captured, strict=True))
        copies = copy_nodes(self.body.nodes, captured)
        return [copies[each] for each in self.body.nodes]

    @property
    def trips(self) -> int:
        return self.sequences[0].dims[0]

    def infer_results(self) -> tuple[Type, ...]:
        states, results = [each.type for each in self.initial], [each.type for each in self.body.nodes]
        rows = [each.type.with_dims(*each.dims[1:]) for each in self.sequences]
        given = [*states, *rows, *(each.type for each in self.captured)]
        self.require(given == [each.type for each in self.body.parameters], "the body takes other types")
        self.require(states == results[: len(states)], "each state must keep its type")
        self.require(
            all(each.dims[0] == self.trips for each in self.sequences), "the sequences' lengths differ"
        )
        return (*states, *(each.with_dims(self.trips, *each.dims) for each in results[len(states) :]))


def _inside(results: Sequence[Node], parameters: Sequence[Node]) -> dict[Node, None]:
    """What depends on the trip, and the repetitions that those read, which cost nothing there."""
    inside = dict.fromkeys(parameters)
    for node in post_order(results):
        if any(each in inside for each in node.operands):
            inside[node] = None
    read = [each for node in inside for each in node.operands]
    return inside | {each: None for each in read if isinstance(each, Broadcast | Splat)}
