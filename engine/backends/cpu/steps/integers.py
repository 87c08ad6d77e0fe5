"""Products of 8-bit integers. The kernel multiplies unsigned bytes by signed ones, and sums exactly."""

from collections.abc import Sequence
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.backends.cpu.builder import Builder, emit, literal
from glowcfg.engine.backends.cpu.fused_nodes import FusedIntegerProduct
from glowcfg.engine.backends.cpu.instructions import (
    float_instruction,
    on_each,
    own_activation,
    program_for,
)
from glowcfg.engine.backends.cpu.steps.elementwise import as_real, converted, stand_in, through_float32
from glowcfg.engine.backends.cpu.steps.factors import WORD, Factors, as_words, describe, flipped
from glowcfg.engine.backends.cpu.steps.products import emit_integer_product
from glowcfg.engine.backends.cpu.steps.sliding import can_slide, is_depthwise, slide
from glowcfg.engine.backends.cpu.steps.windows import channels_last, convolution_factors
from glowcfg.engine.backends.cpu.views import View, WeightBuffer
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import Array, ElemKind
from glowcfg.engine.passes.patterns import constant_values, uniform_value
from glowcfg.engine.reference.quantization import quantize, real
from glowcfg.engine.symbolic import ceil_div

_UNSIGNED, _SIGNED, _INT32, _FLOAT = map(np.dtype, ("uint8", "int8", "int32", "float32"))
_FLIP_SIGN = on_each(lib.GC_OP_FLIP_SIGN, ElemKind.BOOL)
_EACH_BYTE = 0x01010101
_MAX_TERMS = 2**31 // 255**2  # that int32 holds, whatever they are
_CLIPS = (lib.GC_OP_NONE, lib.GC_OP_CLIP)


def _words(plan: Builder, view: View, dtype: np.dtype[Any], groups: int = 1) -> View:
    return as_words(plan, view, [] if view.dtype == dtype else _FLIP_SIGN, dtype, groups)


def _shift(source: np.dtype[Any], target: np.dtype[Any]) -> int:
    """What flipping the sign bit adds to each value."""
    return int(np.iinfo(target).min - np.iinfo(source).min)


def _surveyed(plan: Builder, packed: View, n: int, depth: int) -> tuple[View, View]:
    """The sum of each column, and the order in which a kernel without VNNI takes each panel's words."""
    batches, k, _ = packed.dims
    if not symbolic.varies(packed.dims):  # these come from the other factor, and may still be formulas
        n, depth = symbolic.settled(n), symbolic.settled(depth)
    panels = batches * ceil_div(n, plan.processor.tile.columns)
    sums, orders = batches * n, 0 if plan.processor.has_vnni else panels * (1 + k) * lib.GC_ORDER_WORDS
    findings = View.fresh(_INT32, (sums + orders,))

    def parts(view: View) -> tuple[View, View]:
        return view.sliced([0], [sums]), view.sliced([sums], [orders])

    def survey(plan: Builder) -> None:
        column_sums, word_orders = parts(findings)
        plan.call(
            "survey",
            panels,
            k * plan.processor.tile.columns,
            packed=packed,
            sums=column_sums,
            orders=None if plan.processor.has_vnni else word_orders,
            n=n,
            taps=k // depth,
            depth=depth,
        )

    return parts(plan.derive(packed, f"survey of {n} by {depth}, {orders}", findings, survey))


def _multiply(
    plan: Builder,
    factors: Factors,
    activation: Any = None,
    bias: View | None = None,
    residual: View | None = None,
    **extras: Any,
) -> View:
    units, unit_work, operations, gemm = describe(plan, factors, in_blocks=False)
    has_vnni = plan.processor.has_vnni
    if extras.get("a_offset") or not has_vnni:
        extras["b_sums"], orders = _surveyed(plan, gemm["b"], gemm["n"], gemm["depth"])
        extras["orders"] = None if has_vnni else orders
    plan.call(
        "vnni_gemm" if has_vnni else "integer_gemm",
        units,
        unit_work,
        operations * WORD.itemsize,
        gemm=gemm | {"activation": activation, "bias": bias, "residual": residual},
        **extras,
    )
    return factors.c


def _corrections(
    plan: Builder, factors: Factors, depth: int, a_offset: View | None, b_offsets: View | None
) -> dict[str, Any]:
    """What takes the offsets off the sums. Each run of `depth` bytes has been padded to words."""
    a, _, c = factors
    (batches, m, k), n = a.dims, c.dims[2]
    corrections: dict[str, Any] = {"a_offset": a_offset}
    if b_offsets:
        ones = literal(1 if symbolic.varies(depth) else np.ones(depth), _SIGNED).broadcast((1, depth))
        run = _words(plan, ones, _SIGNED)
        ones = run.tiled(k // run.size, 1).broadcast((batches, 1, k))
        corrections["terms"] = depth * (k // run.size)
        corrections["b_offsets"] = plan.dense(b_offsets.broadcast((batches, n)))
        corrections["a_sums"] = _multiply(
            plan, Factors(a, flipped(ones), View.fresh(_INT32, (batches, m, 1)))
        )
    return corrections


def _matrix_factors(plan: Builder, lhs: View, rhs: View, result: View) -> Factors:
    rhs = flipped(_words(plan, flipped(rhs), _SIGNED))
    return Factors.of_matrices(plan, _words(plan, lhs, _UNSIGNED), rhs, result)


def _centred_product(
    plan: Builder, operands: Sequence[tuple[ir.Node, View]], result: View, **epilogue: Any
) -> View:
    """Each operand comes with the node that gives it, which may show that an offset does nothing."""

    def offset(operand: ir.Node, view: View, dtype: np.dtype[Any]) -> View | None:
        if uniform_value(operand) == -_shift(view.dtype, dtype):
            return None
        return view if view.dtype == dtype else plan.mapped(view, _FLIP_SIGN, dtype)

    (_, lhs), (_, rhs), lhs_offset, rhs_offset = operands
    factors = _matrix_factors(plan, lhs, rhs, result)
    a_offset, b_offsets = offset(*lhs_offset, _UNSIGNED), offset(*rhs_offset, _SIGNED)
    b_offsets = b_offsets and converted(plan, b_offsets, ElemKind.INT32)
    _multiply(plan, factors, **epilogue, **_corrections(plan, factors, lhs.dims[-1], a_offset, b_offsets))
    return result


@emit.register
def _integer_product(node: ir.IntegerMatMul, plan: Builder, *operands: View) -> View:
    return _centred_product(
        plan, list(zip(node.operands, operands, strict=True)), View.fresh(_INT32, node.dims)
    )


@emit.register
def _scaled_product(node: FusedIntegerProduct, plan: Builder, *operands: View) -> View:
    views = dict(zip(node.body.parameters, operands, strict=True))
    sources = dict(zip(node.body.parameters, node.inputs, strict=True))
    product, *rest = node.body.nodes
    scales, *addends = (views[each] for part in rest for each in part.operands if each in views)

    def per_column(view: View) -> View:
        *_, columns = (matrices := plan.reshaped(view, product.dims)).axes
        return plan.dense(matrices.with_axes([(prod(product.dims[:-2]), 0)], columns))

    result = _centred_product(
        plan,
        [(sources[each], views[each]) for each in product.operands],
        View.fresh(_FLOAT, product.dims),
        is_real=True,
        scales=per_column(scales),
        bias=per_column(addends.pop(0)) if node.has_bias else None,
        residual=plan.dense(addends[0]) if addends else None,
        activation=float_instruction(rest[-1]) if isinstance(rest[-1], ir.Unary) else None,
    )
    return plan.reshaped(result, node.dims)


class _Parameters(NamedTuple):
    """A quantized product's constants, each for all output channels or one for each."""

    scales: Array
    offsets: Array
    bias: Array


def _parameters(node: ir.Node) -> _Parameters | None:
    """None if they are not all known, or the kernel could not hold the operands or their sum."""
    x, weights = (each.type for each in node.operands[:2])
    terms = x.dims[-1] if isinstance(node, ir.MatMul | ir.BatchMatMul) else weights.size // node.dims[-1]
    if terms > _MAX_TERMS or not all(each.kind in ir.BYTE_KINDS for each in (x, weights, node.type)):
        return None
    known = {"scales": np.array(weights.scale), "offsets": np.array(weights.offset), "bias": np.zeros(())}
    for name in known.keys() & node.operand_fields:
        operand: ir.Node = getattr(node, name)
        if (values := constant_values(operand)) is None:
            return None
        known[name] = real(values, operand.type)
    offsets = ((x.offset, x.dtype), (known["offsets"], weights.dtype), (node.type.offset, node.type.dtype))
    fit = all(
        np.all(np.iinfo(dtype).min <= each) and np.all(each <= np.iinfo(dtype).max) for each, dtype in offsets
    )
    return _Parameters(**known) if fit else None


def _requantize(
    node: ir.Node,
    plan: Builder,
    factors: Factors,
    depth: int,
    parameters: _Parameters,
    bounds: tuple[float, ...],
) -> None:
    """The sums go straight to the result's steps, and the offset is added once they are rounded."""
    x, weights, result = node.operands[0].type, node.operands[1].type, node.type
    batches, _, n = factors.c.dims

    def per_channel(values: Array, dtype: np.dtype[Any]) -> View:
        if symbolic.varies(batches, n):
            row = literal(values.reshape(-1, n) if values.size > 1 else values.item(), dtype)
            return plan.dense(row.broadcast((batches, n)))
        table = np.broadcast_to(values.reshape(-1, n) if values.size > 1 else values.item(), (batches, n))
        return literal(table, dtype)

    a_offset = x.offset + _shift(x.dtype, _UNSIGNED)
    b_offsets = parameters.offsets + _shift(weights.dtype, _SIGNED)
    with np.errstate(over="ignore"):
        steps = quantize(bounds, result).astype(np.int64) - result.offset
    _multiply(
        plan,
        factors,
        {"arguments": steps.tolist()},
        per_channel(parameters.bias.astype(np.float64) / result.scale, _FLOAT),
        c_offset=result.offset,
        scales=per_channel(parameters.scales.astype(np.float64) * x.scale / result.scale, _FLOAT),
        **_corrections(
            plan,
            factors,
            depth,
            literal(a_offset, _UNSIGNED) if a_offset else None,
            per_channel(b_offsets, _INT32) if b_offsets.any() else None,
        ),
    )


def _dequantized(plan: Builder, steps: View, scales: View, offsets: View) -> View:
    """Weights that have a scale and an offset for each entry of their first axis, as float32."""
    column = (steps.dims[0],) + (1,) * (len(steps.axes) - 1)
    views = [steps, *(plan.reshaped(each, column).broadcast(steps.dims) for each in (offsets, scales))]
    inputs = [stand_in(view) for view in views]
    q, offset = (ir.ConvertTo(each, ElemKind.FLOAT) for each in inputs[:2])
    centred = ir.Sub(q, offset)
    program = program_for([q, offset, centred, ir.Mul(centred, inputs[2])], inputs) or []
    target = View.fresh(_FLOAT, steps.dims)
    if not all(isinstance(view.buffer, WeightBuffer) for view in views):
        plan.map(program, views, target)
        return target
    recipe = repr([view.buffer.key for view in views if isinstance(view.buffer, WeightBuffer)])
    return plan.derive(steps, recipe, target, lambda plan: plan.map(program, views, target))


@emit_integer_product.register
def _product(
    node: ir.MatMul | ir.BatchMatMul | ir.FullyConnected | ir.RowwiseQuantizedFullyConnected,
    plan: Builder,
    *operands: View,
) -> View | None:
    if not (parameters := _parameters(node)):
        return None
    lhs, rhs, result = *operands[:2], View.fresh(node.type.dtype, node.dims)
    _requantize(node, plan, _matrix_factors(plan, lhs, rhs, result), lhs.dims[-1], parameters, (-inf, inf))
    return result


@emit.register
def _rowwise(
    node: ir.RowwiseQuantizedFullyConnected, plan: Builder, x: View, steps: View, *rest: View
) -> View | None:
    if result := _product(node, plan, x, flipped(steps)):
        return result
    weights = flipped(_dequantized(plan, steps, *rest[:2]))
    reals = as_real(plan, x, node.input.type), weights, as_real(plan, rest[2], node.bias.type)
    return through_float32(ir.FullyConnected(*map(stand_in, reals)), node.type, plan, reals)


@emit_integer_product.register
def _convolution(
    node: ir.Convolving, plan: Builder, image: View, filter: View, bias: View, *channels: View
) -> View | None:
    activation = own_activation(node)
    parameters = None if is_depthwise(node) or activation["op"] not in _CLIPS else _parameters(node)
    if parameters:
        result = View.fresh(node.type.dtype, node.dims)
        zero = (node.input.type.offset + _shift(image.dtype, _UNSIGNED)) * _EACH_BYTE
        words = _words(plan, image, _UNSIGNED, node.group), _words(plan, filter, _SIGNED)
        factors = convolution_factors(plan, node.window, node.group, *words, result, zero)
        _requantize(node, plan, factors, filter.dims[-1], parameters, activation["arguments"] or (-inf, inf))
        return result
    if can_slide(node) and node.type.kind in ir.BYTE_KINDS and node.input.type.kind in ir.BYTE_KINDS:
        weights = (
            _dequantized(plan, filter, *channels) if channels else as_real(plan, filter, node.filter.type)
        )
        bias = as_real(plan, bias, node.bias.type)
        return slide(node, plan, channels_last(plan, image), weights, bias, activation)
    if not channels:
        return None
    weights = _dequantized(plan, filter, *channels)
    reals = as_real(plan, image, node.input.type), weights, as_real(plan, bias, node.bias.type)
    x, w, b = map(stand_in, reals)
    plain = ir.Convolution(x, w, b, node.window, node.group, node.activation, node.activation_args)
    return through_float32(plain, node.type, plan, reals)
