"""The errors that values, as opposed to types, can cause. Every backend words them this way."""

from glowcfg.engine import ir
from glowcfg.errors import InputError


def index_out_of_range(node: ir.Node, index: int, size: int) -> InputError:
    if isinstance(node, ir.RangeCheck):
        return InputError(f"{node.label}: {node.subject} has the value {index}; expected 0 to {size - 1}")
    expected = f"indices from {-size} to {size - 1}" if size else "no index, as the axis is empty"
    return InputError(f"{node.label}: index {index} is out of range; expected {expected}")


def division_by_zero(node: ir.Node) -> InputError:
    return InputError(f"{node.label}: an integer is divided by zero")
