"""Functions that are given as a table."""

from glowcfg.engine.ir.enums import LUTOperator
from glowcfg.engine.ir.node import Node, op
from glowcfg.engine.ir.types import Type


@op
class LookupTable(Node):
    """Maps each 8- or 16-bit element through `table`, whose first entry is for the lowest integer.

    The table alone decides the result. `operator` says what it was made from, for a device that has its own.
    """

    input: Node
    table: Node
    operator: LUTOperator = LUTOperator.NONE
    operator_args: tuple[float, ...] = ()

    def infer(self) -> Type:
        kind = self.input.type.kind
        narrow = (kind.is_quantized or kind.is_integer) and kind.dtype.itemsize <= 2
        self.require(narrow, "the input must hold 8- or 16-bit integers")
        entries = 256**kind.dtype.itemsize
        self.require(self.table.dims == (entries,), f"the table must have {entries} entries")
        return self.table.type.with_dims(*self.input.dims)
