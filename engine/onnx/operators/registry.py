"""How a converter is declared, and what it may ask of the importer.

A converter takes the node's inputs by position and its attributes by keyword. So a parameter such as `axes`,
which one opset has as an attribute and the next as an input, is written once. It returns a value, or a list
of them for several outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from onnx import defs

from glowcfg.engine.ir import Array, Dims, Node
from glowcfg.engine.onnx.known import KnownValues
from glowcfg.errors import ModelError

# A later opset may change what an operator means, so the converters do not speak for it.
NEWEST_STUDIED_OPSET = 29

Tensors: TypeAlias = tuple[Node, ...]  # an ONNX sequence, which exists only while importing
Value: TypeAlias = Node | Tensors
Ints: TypeAlias = Node | Dims  # an input or an attribute
Converter: TypeAlias = Callable[..., Any]

CONVERTERS: dict[str, Converter] = {}
_ConverterT = TypeVar("_ConverterT", bound=Converter)


@dataclass(slots=True)
class Call:
    """The node being converted. Reading an operand's value bakes the inputs behind it into the function."""

    name: str
    version: int
    outputs: tuple[str, ...]
    known: KnownValues
    run_subgraph: Callable[[Any, Sequence[Value]], list[Any]]
    #: Refuses at once if so many more trips through the subgraph, like the last two, would pass the limit.
    foresee: Callable[[int], None]

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def array(self, source: Node | Sequence[float] | float) -> Array:
        return self.known.of(source, self.name) if isinstance(source, Node) else np.asarray(source)

    def ints(self, source: Ints | None) -> Dims:
        return () if source is None else tuple(map(_whole, self.array(source).ravel().tolist()))

    def scalar(self, source: Node | float) -> Any:
        array = self.array(source)
        require(array.size == 1, f"expected a single value, but found {array.size}")
        return array.item()

    def integer(self, source: Node | int) -> int:
        return _whole(self.scalar(source))


def _whole(number: float) -> int:
    require(float(number).is_integer(), f"expected a whole number, but found {number}")
    return int(number)


def converts(*op_types: str) -> Callable[[_ConverterT], _ConverterT]:
    def register(converter: _ConverterT) -> _ConverterT:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return register


def converter_for(schema: defs.OpSchema) -> Converter | None:
    studied = not schema.domain and schema.since_version <= NEWEST_STUDIED_OPSET
    return CONVERTERS.get(schema.name) if studied else None


def vendor_converter(domain: str, op_type: str) -> Converter | None:
    """For an operator that onnx has no schema for. It gets only the attributes that the node has."""
    return CONVERTERS.get(f"{domain}.{op_type}")


def require(condition: object, expectation: str) -> None:
    if not condition:
        raise ModelError(expectation)


def choose(attribute: str, given: str, choices: dict[str, Any]) -> Any:
    require(given in choices, f"{attribute} is '{given}'; expected one of {', '.join(choices)}")
    return choices[given]
