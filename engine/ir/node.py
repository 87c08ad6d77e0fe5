"""What all nodes share, and the `@op` decorator that declares a kind of node."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from inspect import get_annotations
from math import prod
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from glowcfg.engine.ir.types import Dims, Quantization, Type
from glowcfg.engine.symbolic import is_loose
from glowcfg.errors import ModelError

_MAX_EXTENT = 2**59  # NumPy works out an empty array's strides too


class GraphError(ModelError):
    """A node or a function breaks one of the graph's rules."""


class Node:
    """One operation, and the value that it gives. Nodes compare by identity.

    A node never changes once built, except that its `Function` redirects operands when it replaces a value.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    operand_fields: ClassVar[tuple[str, ...]] = ()
    attribute_fields: ClassVar[tuple[str, ...]] = ()

    type: Type
    operands: tuple["Node", ...]
    name: str = ""  # unique within a function, which supplies one if there is none
    origins: tuple[str, ...] = ()  # the model's nodes that this one came from

    def __post_init__(self) -> None:
        operands: list[Node] = []
        for name in self.operand_fields:
            value = getattr(self, name)
            operands += value if isinstance(value, tuple) else (value,)
        self.operands = tuple(operands)
        self.type = self.checked_type()

    def infer(self) -> Type:
        """Check the operands and attributes with `require`, and give the result's type."""
        raise NotImplementedError

    def checked_type(self) -> Type:
        result = self.infer()
        if [size for size in result.dims if (type(size) is int or not is_loose(size)) and size <= 0]:
            self.require(all(size >= 0 for size in result.dims), "the result would have a negative dimension")
            extent = prod(filter(None, result.dims))
            self.require(extent <= _MAX_EXTENT, "the result's other axes are too long, even for no elements")
        return result

    def require(self, condition: bool, expectation: str) -> None:
        if not condition:
            raise self.error(expectation)

    def error(self, expectation: str) -> GraphError:
        """For a check that is made often, and whose message takes time to spell out."""
        found = ", ".join(str(operand.type) for operand in self.operands)
        return GraphError(f"{self.kind}: {expectation}" + (f"; its operands are {found}" if found else ""))

    def require_axis(self, axis: int, operand: "Node") -> None:
        self.require(0 <= axis < operand.type.rank, f"axis {axis} is out of range")

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def dims(self) -> Dims:
        return self.type.dims

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.attribute_fields}

    @property
    def label(self) -> str:
        """The node as a message should name it: by the model's own name, where it has one."""
        return f"node '{self.origins[0] if self.origins else self.name}' ({self.kind})"

    def named(self, name: str, origins: Iterable[str] = ()) -> Self:
        """Name a node that no function holds yet."""
        self.name, self.origins = name, tuple(origins)
        return self

    def with_operands(self, *operands: "Node") -> Self:
        """A new node of the same kind and attributes."""
        return replace(self, **self.distribute(operands))

    def redirect(self, old: "Node", new: "Node") -> None:
        """Read `new` wherever `old` was read. Only `Function` calls this, as it keeps the use lists."""
        self.operands = tuple(new if operand is old else operand for operand in self.operands)
        vars(self).update(self.distribute(self.operands))

    def distribute(self, operands: tuple["Node", ...]) -> dict[str, Any]:
        """Deal a flat list of operands out to their fields."""
        rest = iter(operands)
        return {
            name: tuple(next(rest) for _ in held)
            if isinstance(held := getattr(self, name), tuple)
            else next(rest)
            for name in self.operand_fields
        }

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name or '?'}: {self.type}>"


KINDS: dict[str, type[Node]] = {}
_NodeT = TypeVar("_NodeT", bound=Node)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def op(cls: type[_NodeT]) -> type[_NodeT]:
    """Declare a node kind. Fields typed `Node` or `tuple[Node, ...]` are operands, the rest attributes."""
    base, *other_bases = cls.__bases__
    if get_annotations(cls) or other_bases or not is_dataclass(base):  # else its base's constructor serves
        cls = dataclass(eq=False, repr=False)(cls)
    is_operand = {each.name: each.type in (Node, tuple[Node, ...]) for each in fields(cls)}
    cls.operand_fields = tuple(name for name in is_operand if is_operand[name])
    cls.attribute_fields = tuple(name for name in is_operand if not is_operand[name])
    KINDS[cls.__name__] = cls
    return cls


@op
class Computation(Node):
    """A node that does arithmetic, as opposed to moving elements about.

    On quantized operands it acts on the real numbers that they stand for, and the result is quantized
    as `quantization` says, or else like the first operand.
    """

    quantization: Quantization | None = field(default=None, kw_only=True)

    def checked_type(self) -> Type:
        result = super().checked_type()
        if self.quantization is None:
            return result
        self.require(result.kind.is_quantized, "only a quantized result takes a scale and offset")
        return result.with_quantization(self.quantization)


class MultiResult(Node):
    """A node with several results. Its only users are `Result` nodes, which pick one each."""

    def infer_results(self) -> tuple[Type, ...]:
        raise NotImplementedError

    def infer(self) -> Type:
        return self.infer_results()[0]


@op
class Result(Node):
    """One result of a node that has several."""

    source: Node
    index: int

    def infer(self) -> Type:
        results = self.source.infer_results() if isinstance(self.source, MultiResult) else ()
        self.require(0 <= self.index < len(results), f"{self.source.kind} has no result {self.index} to pick")
        return results[self.index]
