"""A loop that stays one. Only a number of trips that varies makes one; any other is unrolled."""

from glowcfg.engine.ir.node import MultiResult, Node, op
from glowcfg.engine.ir.sized_copies import Body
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
