"""Checks of the inputs of embedding lookups, beyond the bounds that the kernels always check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array
from glowcfg.engine.symbolic import Valuation
from glowcfg.errors import InputError

_MOVES = (ir.Reshape, ir.Transpose, ir.Slice, ir.StridedSlice, ir.Concat, ir.ConvertTo, ir.Gather)
_MAX_MOVES = 16


@dataclass(frozen=True)
class Operand:
    """A list that is one of the model's inputs, or a rearrangement of some."""

    root: ir.Node
    sources: Sequence[ir.Placeholder]

    @classmethod
    def of(cls, node: ir.Node) -> "Operand | None":
        nodes = [node]
        for each in nodes:
            is_input = isinstance(each, ir.Placeholder) and not each.static
            if len(nodes) > _MAX_MOVES or not (is_input or isinstance(each, (*_MOVES, ir.Constant))):
                return None
            nodes += each.operands
        sources = list({each: None for each in nodes if isinstance(each, ir.Placeholder)})
        return cls(ir.copy_nodes([node], {})[node], sources) if sources else None

    def at_sizes(self, sizes: Valuation) -> "Operand":
        copies = ir.copies_at_sizes([self.root], sizes)
        return Operand(copies[self.root], [cast(ir.Placeholder, copies[each]) for each in self.sources])

    def values(self, inputs: Mapping[str, Array]) -> Array:
        return reference.evaluate_graph([self.root], {each: inputs[each.name] for each in self.sources})[0]

    def given(self, inputs: Mapping[str, Array], rows: Mapping[str, int]) -> Array:
        """The values without their padding, if that is all at the end."""
        values, source = self.values(inputs), self.sources[0]
        if source.name in rows and source.type.size == values.size > 0 and len(self.sources) == 1:
            return values.ravel()[: rows[source.name] * values.size // source.dims[0]]
        return values.ravel()

    def __str__(self) -> str:
        return " and ".join(f"'{each.name}'" for each in self.sources)


@dataclass(frozen=True)
class Lookup:
    label: str
    table_rows: int | None
    index_count: int
    indices: Operand | None
    weights: Operand | None
    bounds: Operand | None
    has_offsets: bool  # as opposed to lengths
    has_end_offset: bool

    def at_sizes(self, sizes: Valuation) -> "Lookup":
        indices, weights, bounds = (
            each and each.at_sizes(sizes) for each in (self.indices, self.weights, self.bounds)
        )
        table_rows, count = sizes.of((self.table_rows, self.index_count))
        return replace(
            self, table_rows=table_rows, index_count=count, indices=indices, weights=weights, bounds=bounds
        )

    def count_given(self, inputs: Mapping[str, Array], rows: Mapping[str, int]) -> int:
        return self.indices.given(inputs, rows).size if self.indices else self.index_count

    def error(self, operand: Operand | None, problem: str) -> InputError:
        return InputError(f"input {operand} of {self.label}: {problem}.")


def find_lookups(function: ir.Function) -> list[Lookup]:
    found = []
    for node in function.of_kind(ir.EmbeddingLookup):
        weights = getattr(node, "weights", None)
        is_batched = isinstance(node, ir.BatchedTables)
        bounds = node.offsets if isinstance(node, ir.BatchedTables) else getattr(node, "bounds", None)
        lookup = Lookup(
            node.label,
            None if is_batched else node.tables[0].dims[0],
            node.indices.type.size,
            Operand.of(node.indices),
            Operand.of(weights) if weights else None,
            Operand.of(bounds) if bounds else None,
            has_offsets=is_batched or isinstance(node, ir.OffsetBags),
            has_end_offset=is_batched or getattr(node, "has_end_offset", False),
        )
        if lookup.indices or lookup.bounds:
            found.append(lookup)
    return found


def settle_padding(
    lookups: Sequence[Lookup], inputs: Mapping[str, Array], rows: Mapping[str, int]
) -> set[str]:
    """Makes the bags of short offsets empty, and refuses bags that would take in padded indices.

    Returns the inputs whose padding is no longer zeros.
    """
    padded = set()
    for lookup in lookups:
        if not lookup.bounds:
            continue
        count, name = lookup.count_given(inputs, rows), lookup.bounds.sources[0].name
        if lookup.has_offsets and name in rows:
            offsets, given = inputs[name], rows[name]
            offsets[given:] = offsets[given - 1] if lookup.has_end_offset and given else count
            padded.add(name)
        if count < lookup.index_count and (bounds := lookup.bounds.values(inputs)).size:
            if lookup.has_offsets and not lookup.has_end_offset:
                reach = count if name in rows and rows[name] < len(inputs[name]) else lookup.index_count
            else:
                reach = bounds[-1] if lookup.has_offsets else bounds.sum()
            if reach > count:
                problem = f"it has {count:,} indices, but the bags of {lookup.bounds} take {reach:,}"
                raise lookup.error(lookup.indices, problem)
    return padded


def sanitize(lookups: Sequence[Lookup], inputs: Mapping[str, Array], rows: Mapping[str, int]) -> None:
    for lookup in lookups:
        count = lookup.count_given(inputs, rows)
        if lookup.indices:
            indices = lookup.indices.given(inputs, rows)
            limit = np.inf if lookup.table_rows is None else lookup.table_rows
            outside = indices[(indices < 0) | (indices >= limit)]
            if outside.size:
                raise lookup.error(
                    lookup.indices, f"it has the index {outside[0]}; expected 0 to {limit - 1}"
                )
        if lookup.weights and (weights := lookup.weights.given(inputs, rows).size) != count:
            raise lookup.error(lookup.weights, f"it has {weights:,} weights for {count:,} indices")
        if lookup.bounds and (problem := _fault_in(lookup, lookup.bounds.given(inputs, rows), count)):
            raise lookup.error(lookup.bounds, problem)


def _fault_in(lookup: Lookup, bounds: Array, count: int) -> str | None:
    if not lookup.has_offsets:
        if (bounds < 0).any():
            return f"it has the length {bounds.min()}; expected 0 or more"
        return (
            None
            if bounds.sum() == count
            else f"the lengths add up to {bounds.sum():,}, for {count:,} indices"
        )
    if not bounds.any():
        return None
    if bounds[0]:
        return f"the offsets start at {bounds[0]}; expected 0"
    falls = bounds[1:] < bounds[:-1]
    if falls.any():
        at = falls.argmax()
        return f"the offsets fall from {bounds[at]} to {bounds[at + 1]}"
    ends_well = bounds[-1] == count if lookup.has_end_offset else bounds[-1] <= count
    return None if ends_well else f"the offsets end at {bounds[-1]:,}, for {count:,} indices"
