"""What the runtime asks of a kind of device."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.passes import Target


class Executable(Protocol):
    """A function, ready to run."""

    @property
    def numpy_nodes(self) -> Sequence[ir.Node]:
        """The nodes that fall back on NumPy, as no kernel covers them."""

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The inputs have been checked. The outputs are new arrays, which the caller owns."""


class Backend(Protocol):
    @property
    def target(self) -> Target:
        """How graphs should be prepared for it."""

    def compile(self, function: ir.Function) -> Executable: ...
