"""Where values enter and leave a function."""

from dataclasses import field

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from glowcfg.engine.ir.node import Node, op
from glowcfg.engine.ir.payload import Payload
from glowcfg.engine.ir.types import Array, Type

ANY_LAYOUT = "*"


@op
class Storage(Node):
    """A tensor that the module owns and its functions share."""

    declared: Type
    layout: str = field(default=ANY_LAYOUT, kw_only=True)  # a letter for each axis, such as NHWC

    def infer(self) -> Type:
        return self.declared


@op
class Constant(Storage):
    """A tensor that is known at compile time."""

    payload: Payload

    @classmethod
    def of(cls, values: ArrayLike, dtype: DTypeLike | None = None) -> "Constant":
        """An unquantized Constant that views `values` without copying them."""
        array = np.asarray(values, dtype)
        return cls(Type.of(array), Payload(array))

    @property
    def array(self) -> Array:
        return self.payload.array

    def mutable_array(self) -> Array:
        """The values, for writing. Memory that anything else can see is copied first."""
        vars(self)["payload"], array = self.payload.writable()
        return array

    def assign(self, values: Array) -> None:
        """Hold a copy of `values` from now on."""
        fits = (values.dtype, values.shape) == (self.type.dtype, self.dims)
        self.require(fits, f"{self.type} cannot hold {values.dtype.name}{list(values.shape)}")
        vars(self)["payload"] = Payload(values.copy(), owned=True)


@op
class Placeholder(Storage):
    """A tensor that the caller binds on each run: an input, or the target of a Save."""

    trainable: bool = False
    zeroed: bool = False  # its buffer starts as zeros
    static: bool = False  # bound once before the first run, and counted with the weights
    host_type: Type | None = None  # what the caller sees, where a pass has left a conversion to the host


@op
class Save(Node):
    """Writes `input` to an output. It is the only node with a side effect."""

    input: Node
    output: Placeholder

    def infer(self) -> Type:
        self.require(self.input.type == self.output.type, f"the output is declared as {self.output.type}")
        return self.output.type
