"""Passes that remove casts which make no difference."""

from typing import Any

import ml_dtypes
import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.patterns import if_same_type
from glowcfg.engine.reference.quantization import real_range


def _limits(kind: ElemKind) -> Any:
    return ml_dtypes.finfo(kind.dtype)  # type: ignore[no-untyped-call]


def is_exact(source: ElemKind, target: ElemKind) -> bool:
    """Whether every value of `source` is one of `target`, in range as well as in precision."""
    if source is ElemKind.BOOL:
        return True
    if source.is_float and target.is_float:
        narrow, wide = _limits(source), _limits(target)
        return bool(narrow.nmant <= wide.nmant and narrow.nexp <= wide.nexp)
    if source.is_integer and target.is_float:
        return bool(np.iinfo(source.dtype).max <= 2 ** (_limits(target).nmant + 1))
    return source.is_integer and target.is_integer and np.can_cast(source.dtype, target.dtype)


def dequantizes_whole(quantized: ir.Type, kind: ElemKind) -> bool:
    """Whether a Dequantize to `kind` neither overflows nor rounds again what it works out in float32."""
    is_finite = max(map(abs, real_range(quantized))) <= float(_limits(ElemKind.FLOAT).max)
    return is_finite and is_exact(ElemKind.FLOAT, kind)


@rewrite("OptimizeConversions")
def drop_needless_cast(node: ir.ConvertTo, context: Context) -> Node | None:
    """A cast to the type that a value has is that value."""
    return if_same_type(node, node.input)


@rewrite("OptimizeConversions")
def cast_constant(node: ir.ConvertTo, context: Context) -> Node | None:
    """A Constant is cast at compile time."""
    return reference.fold(node) if isinstance(node.input, ir.Constant) else None


@rewrite("OptimizeConversions")
def merge_casts(node: ir.ConvertTo, context: Context) -> Node | None:
    """A cast that loses nothing, followed by another, is that other."""
    match node.input:
        case ir.ConvertTo(source, between) if is_exact(source.type.kind, between):
            # A negative integer wraps into uint64, which a negative float need not do.
            if not (between.is_float and node.to is ElemKind.UINT64):
                return if_same_type(node, source) or ir.ConvertTo(source, node.to)
    return None


@rewrite("OptimizeOutIntermediateConversions")
def quantize_without_cast(node: ir.Quantize, context: Context) -> Node | None:
    """A cast that only widens a float does nothing for a Quantize. One that rounds can decide a step."""
    match node.input:
        case ir.ConvertTo(source, between) if source.type.kind.is_float and is_exact(
            source.type.kind, between
        ):
            return ir.Quantize(source, node.to)
    return None


@rewrite("OptimizeOutIntermediateConversions")
def dequantize_without_cast(node: ir.ConvertTo, context: Context) -> Node | None:
    """Integers are dequantized straight to the floating-point kind that they are then cast to."""
    match node.input:
        case ir.Dequantize(source, between) if node.to.is_float and dequantizes_whole(source.type, between):
            return ir.Dequantize(source, node.to)
    return None
