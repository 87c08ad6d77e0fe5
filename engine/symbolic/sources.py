"""The numbers that a plan may depend on, among a request's inputs."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
Values: TypeAlias = Mapping[str, NDArray[Any]]


class Dimension(NamedTuple):
    input: str
    axis: int


class Element(NamedTuple):
    """One of a small tensor of integers, such as the shape that a Reshape is given."""

    input: str
    position: int
    is_element: bool = True  # so that it equals no `Dimension`


class Contents(NamedTuple):
    """All the values of a tensor, as one number."""

    input: str


Source: TypeAlias = Dimension | Element | Contents


def number_at(source: Source, shapes: Shapes, values: Values) -> int:
    """Raises `LookupError` if the inputs have no such number."""
    if isinstance(source, Dimension):
        return shapes[source.input][source.axis]
    if isinstance(source, Element):
        return int(values[source.input].item(source.position))
    return int.from_bytes(hashlib.blake2b(values[source.input].tobytes(), digest_size=16).digest())
