"""Where a Concat's parts go. Some steps can write straight into their part of it, which saves a copy."""

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.fused_nodes import Fused
from glowcfg.engine.backends.cpu.steps.movement import places_of_parts
from glowcfg.engine.backends.cpu.views import View


def homes_in_joins(function: ir.Function) -> dict[ir.Node, View]:
    """A part's step may still put it elsewhere. The Concat then copies it."""
    homes: dict[ir.Node, View] = {}
    for join in function.of_kind(ir.Concat):
        if join.type.kind is ir.ElemKind.FLOAT and any(_may_move_in(part, join) for part in join.operands):
            homes[join] = View.fresh(join.type.dtype, join.dims)
            for part, place in zip(join.operands, places_of_parts(join, homes[join]), strict=True):
                if _may_move_in(part, join):
                    homes.setdefault(part, place)
    return homes


def _may_move_in(part: ir.Node, join: ir.Concat) -> bool:
    if isinstance(part, ir.Bags):
        return join.type.rank == 2
    joins_channels = join.axis == join.type.rank - 1
    nodes = part.body.nodes if isinstance(part, Fused) else [part]
    is_image = isinstance(nodes[0], ir.Convolving | ir.Pool)
    return joins_channels and is_image and not any(isinstance(node, ir.Reshape) for node in nodes)
