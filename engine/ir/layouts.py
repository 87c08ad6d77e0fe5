"""Layouts: a letter for each axis, such as NHWC, or `*` where nothing is known.

Only storage declares a layout. It is followed from there through the nodes that keep each axis's meaning.
"""

from collections.abc import Mapping

from glowcfg.engine.ir.function import Function
from glowcfg.engine.ir.node import GraphError, Node
from glowcfg.engine.ir.ops.elementwise import Elementwise
from glowcfg.engine.ir.ops.movement import ChannelShuffle, Concat, Pad, Slice, StridedSlice, Tile, Transpose
from glowcfg.engine.ir.ops.reductions import AlongAxis, BatchNormalization
from glowcfg.engine.ir.ops.resizing import Resize
from glowcfg.engine.ir.ops.windows import Windowed
from glowcfg.engine.ir.storage import ANY_LAYOUT, Save, Storage

_KEEP_AXES = (AlongAxis, BatchNormalization, ChannelShuffle, Pad, Resize, Slice, StridedSlice, Tile)


class LayoutError(GraphError):
    """A tensor's axes are not in the order that its reader takes them in."""


def transposed_layout(layout: str, shuffle: tuple[int, ...]) -> str:
    return "".join(layout[axis] for axis in shuffle) if len(layout) == len(shuffle) else ANY_LAYOUT


def verify_layouts(function: Function) -> None:
    """Raise a `LayoutError` that names the first node to read a tensor in the wrong layout."""
    storage = [*function.of_kind(Storage), *(save.output for save in function.saves)]
    declared = [each for each in storage if each.layout != ANY_LAYOUT]
    for each in declared:
        letters = each.layout.replace(ANY_LAYOUT, "")
        if len(each.layout) != each.type.rank or len(set(letters)) != len(letters):
            raise LayoutError(f"{each.label} is {each.type}, so its layout cannot be {each.layout!r}")
    if not declared:
        return
    layouts: dict[Node, str] = {}
    for node in function.in_order():
        layouts[node] = _layout_of(node, layouts)


def _layout_of(node: Node, layouts: Mapping[Node, str]) -> str:
    match node:
        case Storage():
            return node.layout
        case Transpose():
            return transposed_layout(layouts[node.input], node.shuffle)
        case Windowed() if node.input.type.rank in (4, 5):
            found = layouts[node.input]
            _agreed(node, node.layout.name, found)
            return found
        case Save():
            return _agreed(node, node.output.layout, layouts[node.input])
        case Elementwise() | Concat():
            layout = ANY_LAYOUT
            for operand in node.operands:
                layout = _agreed(node, layout, layouts[operand])
            return layout
    return layouts[node.operands[0]] if isinstance(node, _KEEP_AXES) else ANY_LAYOUT


def _agreed(node: Node, expected: str, found: str) -> str:
    """The two layouts as one. A `*` agrees with anything, as a whole layout or as one axis."""
    if ANY_LAYOUT in (expected, found):
        return found if expected == ANY_LAYOUT else expected
    axes = list(zip(expected, found, strict=True))
    if any(one != other and ANY_LAYOUT not in (one, other) for one, other in axes):
        raise LayoutError(f"{node.label} expects the layout {expected!r}, but is given {found!r}")
    return "".join(other if one == ANY_LAYOUT else one for one, other in axes)
