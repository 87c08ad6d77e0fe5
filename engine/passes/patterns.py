"""Questions that rules ask about values. Each looks only a few nodes deep, so that passes stay linear."""

from math import prod
from typing import Any

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array, Dims, Node
from glowcfg.engine.passes.builders import reshaped, transposed
from glowcfg.engine.reference.quantization import real, real_range, stored
from glowcfg.engine.symbolic import exact_quotient, same, smaller

_DEPTH = 6
_VIEWS = (ir.Broadcast, ir.Tile, ir.Reshape, ir.Transpose, ir.Slice)


def either_way(node: ir.Binary) -> tuple[tuple[Node, Node], ...]:
    return (node.lhs, node.rhs), (node.rhs, node.lhs)


def if_same_type(node: Node, replacement: Node) -> Node | None:
    is_alike = same(replacement.dims, node.dims) and replacement.type == node.type
    return replacement if is_alike else None


def _beneath_views(node: Node) -> Node:
    for _ in range(_DEPTH):
        if not isinstance(node, _VIEWS):
            break
        node = node.input
    return node


def is_constant(node: Node) -> bool:
    return isinstance(_beneath_views(node), ir.Constant | ir.Splat)


def uniform_value(node: Node) -> Any:
    """The one number that fills a Splat or a small Constant, as rounded to its type; or else None."""
    source = _beneath_views(node)
    if isinstance(source, ir.Splat):
        with np.errstate(all="ignore"):
            return real(stored(source.value, source.type), source.type).item()
    if isinstance(source, ir.Constant) and 0 < source.type.nbytes <= ir.SMALL_BYTES:
        array = source.array
        if array.tobytes() == array.flat[:1].tobytes() * array.size:
            return real(array.flat[:1], source.type).item()
    return None


def compact(node: Node, depth: int = _DEPTH) -> Node:
    """A node of the same rank that broadcasts to `node`, with size 1 along the axes that only repeat."""
    if isinstance(node, ir.Splat) and node.type.size > 1:
        return ir.Splat(node.type.with_dims(*[1] * node.type.rank), node.value)
    if not isinstance(node, _VIEWS) or not depth or not node.type.size:
        return node
    core = compact(node.input, depth - 1)
    match node:
        case ir.Broadcast():
            return reshaped(core, (1,) * (node.type.rank - core.type.rank) + core.dims)
        case ir.Tile() if core.dims[node.axis] == 1:
            return core
        case _ if core is node.input:
            return node
        case ir.Transpose():
            return transposed(core, node.shuffle)
        case ir.Slice():
            starts = tuple(
                start if size > 1 else 0 for start, size in zip(node.starts, core.dims, strict=True)
            )
            shape = tuple(map(smaller, node.shape, core.dims))
            return core if shape == core.dims else ir.Slice(core, starts, shape)
        case ir.Reshape() if (dims := _compact_dims(core.dims, node.input.dims, node.dims)) is not None:
            return reshaped(core, dims)
    return node


def _compact_dims(core: Dims, before: Dims, after: Dims) -> Dims | None:
    """What `core` becomes when its broadcast is reshaped. None if an axis would mix repeats with data."""
    runs: list[tuple[bool, int]] = []  # of neighbouring axes that all repeat, or all do not
    for held, size in zip(core, before, strict=True):
        if size > 1:
            repeats = held == 1
            if runs and runs[-1][0] == repeats:
                runs[-1] = repeats, runs[-1][1] * size
            else:
                runs.append((repeats, size))
    dims = []
    for size in reversed(after):
        repeats, left = runs.pop() if size > 1 else (True, 1)
        if (rest := exact_quotient(left, size)) is None:
            return None
        if rest > 1:
            runs.append((repeats, rest))
        dims.append(1 if repeats else size)
    return tuple(reversed(dims))


def constant_values(node: Node) -> Array | None:
    """The elements of a constant node, in an array that broadcasts to its shape."""
    return reference.fold(compact(node)).array if is_constant(node) else None


def values_along(node: Node, first: int, count: int = 1) -> Array | None:
    """The elements of `count` axes from `first` on, if `node` is a constant that varies along no others."""
    values = constant_values(node) if node.type.size else None
    if values is None:
        return None
    kept = range(first, first + count)
    sample = values[tuple(slice(None if axis in kept else 1) for axis in range(values.ndim))]
    if not (values == sample).all():
        return None
    return np.broadcast_to(
        sample.reshape(sample.shape[first : first + count]), node.dims[first : first + count]
    )


def matching_axis(dims: Dims, axis: int, other: Dims) -> int | None:
    """The axis of `other` that a reshape from `dims` would make of `axis`, if it leaves that axis whole."""
    wanted = dims[axis], prod(dims[:axis]), prod(dims[axis + 1 :])
    found = ((size, prod(other[:at]), prod(other[at + 1 :])) for at, size in enumerate(other))
    return next((at for at, each in enumerate(found) if same(each, wanted)), None)


def holds(type: ir.Type, low: float, high: float) -> bool:
    """Whether a quantized type reaches the numbers from `low` to `high`, to within one of its steps."""
    bottom, top = real_range(type)
    return bottom - type.scale <= low and high <= top + type.scale


def covers(wide: ir.Type, narrow: ir.Type) -> bool:
    """Whether no value of the quantized type `narrow` saturates in `wide`."""
    return holds(wide, *real_range(narrow))
