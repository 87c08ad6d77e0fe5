"""What a backend wants from the optimizer."""

from collections.abc import Callable
from typing import NamedTuple

from glowcfg.engine import ir


class Target(NamedTuple):
    name: str
    #: Whether to express a node by simpler kinds. It is asked only about nodes that have a lowering.
    lowers: Callable[[ir.Node], bool] = lambda node: False
    #: Whether a convolution, given first, may take in the activation that follows it.
    fuses_activation: Callable[[ir.Node, ir.Node], bool] = lambda convolution, activation: False
    #: The passes that `specialize` runs, in order.
    own_passes: tuple[str, ...] = ()
    #: Whether its arithmetic is in float16. If not, a model that is stored in float16 computes in float32.
    computes_in_float16: bool = False
