"""Made-up inputs that the model accepts: indices lie inside their tables, and masks hide nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from math import prod

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.known_values import MAX_COMPUTED_BYTES, ValuesNeeded
from glowcfg.errors import InputError, ModelError

_VIEWS = (ir.Reshape, ir.Transpose, ir.Broadcast, ir.Tile, ir.Slice, ir.StridedSlice)
_MOVES = (*_VIEWS, ir.Concat, ir.ConvertTo, ir.RangeCheck)


def seeded_inputs(
    types: Mapping[str, ir.Type], imported: Callable[[Mapping[str, Array]], ir.Function], seed: int
) -> dict[str, Array]:
    """`imported` gives the model's function for these types, and for any values that its shapes depend on."""
    if seed < 0:
        raise InputError(f"the seed is {seed}; expected a whole number of at least 0.")
    random = np.random.default_rng(seed)
    guesses: dict[str, Array] = {}
    function = _import_guessing(types, imported, guesses, random)
    return {
        node.name: guesses[node.name]
        if node.name in guesses
        else np.asarray(_values(function, node, random), node.type.dtype)
        for node in function.inputs
        if not node.static and node.name != ir.RANDOM_KEY
    }


def _import_guessing(
    types: Mapping[str, ir.Type],
    imported: Callable[[Mapping[str, Array]], ir.Function],
    guesses: dict[str, Array],
    random: "np.random.Generator",
) -> ir.Function:
    """Inputs that decide a shape are guessed from their types alone. The model may not take the guess."""
    try:
        return imported(guesses)
    except ValuesNeeded as needed:
        if not all(name in types and types[name].nbytes <= MAX_COMPUTED_BYTES for name in needed.names):
            raise
        for name in needed.names:
            guesses[name] = np.asarray(_by_type(name, types[name], random), types[name].dtype)
        try:
            return _import_guessing(types, imported, guesses, random)
        except (InputError, ModelError):
            raise needed from None


def _values(function: ir.Function, node: ir.Node, random: "np.random.Generator") -> Array:
    kind, dims = node.type.kind, node.dims
    uses = list(_uses(function, node))
    for user, carrier in uses:
        if isinstance(user, ir.Bags | ir.BatchedTables) and carrier is _bounds_of(user) and node.type.size:
            return _bounds(user, dims)
    if limit := min(_index_limits(uses), default=0):
        return random.integers(
            min(limit, np.iinfo(kind.dtype).max) if kind.is_integer else min(limit, 2), size=dims
        )
    return _by_type(node.name, node.type, random)


def _by_type(name: str, of_type: ir.Type, random: "np.random.Generator") -> Array:
    kind, dims = of_type.kind, of_type.dims
    if "mask" in name.lower():
        return np.ones(dims)
    if kind.is_float:
        return random.standard_normal(dims, np.float32)
    if kind is ir.ElemKind.UINT8:  # pixels
        return random.integers(256, size=dims)
    return np.ones(dims)  # valid as a mask, a length or a divisor


def _uses(function: ir.Function, source: ir.Node) -> Iterator[tuple[ir.Node, ir.Node]]:
    """Each node that reads the input's values, wherever they have been moved to first, and from what."""
    carriers, seen = [source], {source}
    for carrier in carriers:
        for user in function.users(carrier):
            yield user, carrier
            is_moved = isinstance(user, _MOVES) or (
                isinstance(user, ir.Indexed) and user.indices is not carrier
            )
            if is_moved and user not in seen:
                seen.add(user)
                carriers.append(user)


def _index_limits(uses: Iterable[tuple[ir.Node, ir.Node]]) -> Iterator[int]:
    """The size of each axis that the values index."""
    for user, carrier in uses:
        if not isinstance(user, ir.Indexed | ir.EmbeddingLookup) or user.indices is not carrier:
            continue
        if isinstance(user, ir.Gather):
            yield user.data.dims[user.axis]
        elif isinstance(user, ir.Indexed):
            yield min(user.data.dims[: carrier.dims[-1]])
        else:  # only its first row is sure to be in each of the tables that a batched kind holds
            yield 1 if isinstance(user, ir.BatchedTables) else user.tables[0].dims[0]


def _bounds_of(lookup: ir.Bags | ir.BatchedTables) -> ir.Node:
    return lookup.bounds if isinstance(lookup, ir.Bags) else lookup.offsets


def _bounds(lookup: ir.Bags | ir.BatchedTables, dims: ir.Dims) -> Array:
    """Even bags that take every index. An input that serves several lookups has a row for each."""
    size, indices = _bounds_of(lookup).type.size, lookup.indices.type.size
    count = size if size and prod(dims) % size == 0 else prod(dims[-1:])
    has_end = isinstance(lookup, ir.BatchedTables) or getattr(lookup, "has_end_offset", False)
    bags = count - 1 if has_end and count == size else count
    starts = np.arange(count + 1) * indices // max(bags, 1)
    is_offsets = isinstance(lookup, ir.OffsetBags | ir.BatchedTables)
    return np.resize(starts[:-1] if is_offsets else np.diff(starts), dims)
