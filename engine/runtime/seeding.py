"""Made-up inputs that the model accepts: indices lie inside their tables, and masks hide nothing."""

from collections.abc import Iterator

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array

_MOVES = (ir.Reshape, ir.Transpose, ir.Broadcast, ir.Tile, ir.Slice, ir.StridedSlice, ir.Concat, ir.ConvertTo)


def seeded_inputs(function: ir.Function, seed: int) -> dict[str, Array]:
    random = np.random.default_rng(seed)
    return {
        node.name: np.asarray(_values(function, node, random), node.type.dtype) for node in function.inputs
    }


def _values(function: ir.Function, node: ir.Node, random: np.random.Generator) -> Array:
    kind, dims = node.type.kind, node.dims
    if limit := min(_index_limits(function, node), default=0):
        return random.integers(
            min(limit, np.iinfo(kind.dtype).max) if kind.is_integer else min(limit, 2), size=dims
        )
    if "mask" in node.name.lower():
        return np.ones(dims)
    if kind.is_float:
        return random.standard_normal(dims, np.float32)
    if kind is ir.ElemKind.UINT8:  # pixels
        return random.integers(256, size=dims)
    return np.ones(dims)  # valid as a mask, a length or a divisor


def _index_limits(function: ir.Function, source: ir.Node) -> Iterator[int]:
    """The size of each axis that the input's values index, wherever they have been moved to first."""
    carriers, seen = [source], {source}
    for carrier in carriers:
        for user in function.users(carrier):
            if isinstance(user, ir.Gather) and user.indices is carrier:
                yield user.data.dims[user.axis]
            elif isinstance(user, ir.Indexed) and user.indices is carrier:
                yield min(user.data.dims[: carrier.dims[-1]])
            elif isinstance(user, (*_MOVES, ir.Indexed)) and user not in seen:
                seen.add(user)
                carriers.append(user)
