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

from glowcfg.engine.ir import Array, Dims, ElemKind, Node, Slice
from glowcfg.engine.onnx.known_values import KnownValues
from glowcfg.engine.onnx.shape_arithmetic import Numbers, whole_number
from glowcfg.engine.symbolic import Deferred, Size
from glowcfg.errors import ModelError

# A later opset may change what an operator means, so the converters do not speak for it.
NEWEST_STUDIED_OPSET = 29


@dataclass(frozen=True)
class Rows:
    """The sequence of a tensor's rows, however many it has. Anything but joining them needs that fixed."""

    whole: Node

    def spelled_out(self) -> tuple[Node, ...]:
        count, *rest = self.whole.dims
        if count == 1:
            return (self.whole,)
        return tuple(Slice(self.whole, (at, *[0] * len(rest)), (1, *rest)) for at in range(count))


Tensors: TypeAlias = tuple[Node, ...]  # an ONNX sequence, which exists only while importing
Value: TypeAlias = Node | Tensors | Rows
Ints: TypeAlias = Node | Dims  # an input or an attribute
Converter: TypeAlias = Callable[..., Any]

CONVERTERS: dict[str, Converter] = {}
_ConverterT = TypeVar("_ConverterT", bound=Converter)


@dataclass(slots=True)
class OperatorCall:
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

    def numbers(self, source: Node | Sequence[float] | float) -> Numbers:
        """Unlike `array`, it lets sizes vary."""
        if isinstance(source, Node):
            return self.known.numbers(source, self.name)
        return list(source) if isinstance(source, Sequence) else [source]

    def ints(self, source: Ints | None) -> Dims:
        return () if source is None else tuple(map(_whole, self.numbers(source)))

    def number(self, source: Node | float) -> Any:
        """Unlike `scalar`, it lets a number with a fraction vary."""
        numbers = self.numbers(source)
        require(len(numbers) == 1, f"expected a single value, but found {len(numbers)}")
        return numbers[0]

    def scalar(self, source: Node | float) -> Any:
        number = whole_number(self.number(source))
        if isinstance(number, Deferred):
            return self.array(source).item()
        return bool(number) if isinstance(source, Node) and source.type.kind is ElemKind.BOOL else number

    def integer(self, source: Node | int) -> int:
        return _whole(self.scalar(source))


def _whole(number: Any) -> int:
    if isinstance(number := whole_number(number), Size):
        return number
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


def require(condition: object, expectation: str) -> None:
    if not condition:
        raise ModelError(expectation)


def choose(attribute: str, given: str, choices: dict[str, Any]) -> Any:
    require(given in choices, f"{attribute} is '{given}'; expected one of {', '.join(choices)}")
    return choices[given]
