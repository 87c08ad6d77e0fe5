"""How large the values are that each of the model's nodes handles in float32."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.diagnosis.baseline import Baseline, model_name
from glowcfg.engine.diagnosis.causes import peak
from glowcfg.engine.ir import Array, Node


class NodeRange(NamedTuple):
    """Both are magnitudes, of finite floats."""

    node: str
    result: float  # the largest that it makes
    operands: float  # the largest that it reads, constants included


def ranges_by_node(baseline: Baseline) -> list[NodeRange]:
    """For the nodes that compute on floats from the inputs, in the model's order."""
    peaks = {node: abs(peak(values)) for node, values in baseline.walk() if node.type.kind.is_float}
    found: dict[str, NodeRange] = {}
    for tensor in baseline.tensors:
        reader = tensor.source if isinstance(tensor, ir.Result) else tensor
        read = [peaks[each] for each in reader.operands if each in peaks]
        if read or tensor in peaks:
            name = model_name(tensor)
            _, result, operands = found.get(name, NodeRange(name, 0, 0))
            found[name] = NodeRange(name, max(result, peaks.get(tensor, 0)), max([operands, *read]))
    return list(found.values())


def overflowed(baseline: Baseline, names: Collection[str], limit: float, to: float) -> dict[Node, Array]:
    """What these nodes make and read, with the magnitude `to` in place of each one above `limit`."""
    tensors = [tensor for tensor in baseline.tensors if model_name(tensor) in names]
    handled = {each for tensor in tensors for each in (tensor, *tensor.operands) if each.type.kind.is_float}
    return {
        node: np.where(np.abs(values) > limit, np.copysign(to, values), values).astype(values.dtype)
        for node, values in baseline.walk()
        if node in handled and abs(peak(values)) > limit
    }
