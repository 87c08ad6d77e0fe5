"""The cost model: a roofline for each node. Its times compare plans, and predict no real hardware."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from glowcfg.engine import ir, symbolic
from glowcfg.engine.backends import Performance

_PRODUCTS = (
    ir.MatMul,
    ir.BatchMatMul,
    ir.FullyConnected,
    ir.RowwiseQuantizedFullyConnected,
    ir.IntegerMatMul,
    ir.BlockQuantizedMatMul,
)
_FREE = (ir.Storage, ir.Save, ir.Result, ir.Reshape, ir.Broadcast, ir.Splat, ir.Touch, ir.Tabulated)


def operations(node: ir.Node) -> int:
    """The multiplications and additions of a product or convolution. Other nodes only move memory."""
    if isinstance(node, _PRODUCTS):
        return 2 * node.type.size * node.operands[0].dims[-1]
    if isinstance(node, ir.ConvTranspose):
        return 2 * node.input.type.size * node.window.taps * node.dims[-1] // node.group
    if isinstance(node, ir.Filtered):
        return 2 * node.type.size * prod(node.filter.dims[1:])
    return 0


class Roofline(NamedTuple):
    """What a node asks of a device."""

    operations: int
    dram: int  # bytes that no cache holds
    tensors: tuple[int, ...]  # the bytes of each other tensor

    def seconds(self, device: Performance) -> float:
        dram = self.dram + sum(size for size in self.tensors if size > device.sram_bytes)
        sram = sum(size for size in self.tensors if size <= device.sram_bytes)
        return max(
            self.operations / device.operations, dram / device.dram_bandwidth, sram / device.sram_bandwidth
        )


def roofline(node: ir.Node) -> Roofline:
    if isinstance(node, _FREE):
        return Roofline(0, 0, ())
    tensors, dram = [node, *node.operands], 0
    if isinstance(node, ir.EmbeddingLookup):
        tensors = [each for each in tensors if each not in node.tables]
        dram = node.indices.type.size * _row_bytes(node)
    elif isinstance(node, ir.Gather | ir.GatherND | ir.Slice):
        tensors, dram = [node, *node.operands[1:]], node.type.nbytes
    return Roofline(operations(node), dram, tuple(each.type.nbytes for each in tensors))


def node_seconds(node: ir.Node, device: Performance) -> float:
    """Sizes that vary count as typical ones, so that similar shapes share a plan."""
    return symbolic.substituted(roofline(node), symbolic.roughly).seconds(device)


def nominal_seconds(node: ir.Node, device: Performance) -> float:
    """The same whatever the sizes that vary, so that all shapes share a plan."""
    return symbolic.substituted(roofline(node), symbolic.nominal).seconds(device)


def seconds(nodes: Iterable[ir.Node], device: Performance) -> float:
    return sum(node_seconds(node, device) for node in nodes)


def _row_bytes(node: ir.EmbeddingLookup) -> int:
    if isinstance(node, ir.SplitTables):
        return node.total_dims // node.weights_types.dims[0] * node.type.dtype.itemsize
    table = node.tables[0].type
    if isinstance(node, ir.BatchedUnaryEmbeddingsBags):
        return table.dims[0] * table.dtype.itemsize
    return prod(table.dims[1:]) * table.dtype.itemsize
