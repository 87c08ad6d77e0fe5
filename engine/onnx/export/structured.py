"""Nodes that work across elements, in standard operators."""

from math import prod
from typing import Any

import numpy as np
from onnx import numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.ir import Dims, FusedActivation
from glowcfg.engine.onnx.export.elementwise import clip
from glowcfg.engine.onnx.export.standard import OnnxWriter, emit, no_standard_form, working_kind
from glowcfg.engine.onnx.operators.indexing import SCATTER_MODES
from glowcfg.engine.onnx.operators.reductions import REDUCTIONS
from glowcfg.engine.reference.movement import sample_positions
from glowcfg.engine.reference.quantization import stored
from glowcfg.engine.reference.reductions import extremes
from glowcfg.engine.reference.windows import averaged_counts

_REDUCTION_NAMES = {kind: name for name, kind in REDUCTIONS.items()}
_SCATTER_NAMES = {mode: name for name, mode in SCATTER_MODES.items()}


@emit.register
def _fill(node: ir.Splat | ir.Touch, out: OnnxWriter) -> str:
    value = stored([node.value if isinstance(node, ir.Splat) else 0], node.type)
    return out.op("ConstantOfShape", out.constant(node.dims), value=numpy_helper.from_array(value))


@emit.register
def _reshape(node: ir.Reshape, out: OnnxWriter, x: str) -> str:
    return out.reshape(x, *node.dims)


@emit.register
def _transpose(node: ir.Transpose, out: OnnxWriter, x: str) -> str:
    return out.op("Transpose", x, perm=node.shuffle) if node.shuffle else x


@emit.register
def _broadcast(node: ir.Broadcast, out: OnnxWriter, x: str) -> str:
    if node.type.kind is ir.ElemKind.BFLOAT16:  # which ONNX Runtime cannot expand
        return out.from_real(out.op("Expand", out.to_real(x, node.type), out.constant(node.dims)), node.type)
    return out.op("Expand", x, out.constant(node.dims))


def _tiled(out: OnnxWriter, x: str, rank: int, axis: int, count: int) -> str:
    return out.op("Tile", x, out.constant(ir.with_axis((1,) * rank, axis, count)))


@emit.register
def _tile(node: ir.Tile, out: OnnxWriter, x: str) -> str:
    return _tiled(out, x, node.type.rank, node.axis, node.count)


@emit.register
def _slice(node: ir.Slice | ir.StridedSlice, out: OnnxWriter, x: str) -> str:
    if not node.dims:
        return x
    steps = node.steps if isinstance(node, ir.StridedSlice) else (1,) * node.type.rank
    ends = np.add(node.starts, np.multiply(steps, node.dims))
    ends[ends < 0] = np.iinfo(np.int64).min  # before the first element, not counted from the last
    return out.op(
        "Slice", x, *(out.constant(each) for each in (node.starts, ends.tolist(), range(len(steps)), steps))
    )


@emit.register
def _concat(node: ir.Concat, out: OnnxWriter, *inputs: str) -> str:
    return out.op("Concat", *inputs, axis=node.axis)


@emit.register
def _insert(node: ir.InsertTensor, out: OnnxWriter, big: str, small: str) -> str:
    box = ir.with_axis(node.small.dims, node.axis, node.small.dims[node.axis] * node.count)
    coordinates = np.moveaxis(np.indices(box), 0, -1) + node.starts
    copies = _tiled(out, small, len(box), node.axis, node.count)
    return out.op("ScatterND", big, out.constant(coordinates), copies)


@emit.register
def _pad(node: ir.Pad, out: OnnxWriter, x: str) -> str:
    if node.mode is ir.PaddingMode.CONSTANT and node.dims:
        return out.op("Pad", x, out.constant(node.pads), out.constant(stored(node.value, node.type), None))
    # Gathered, since runtimes differ over margins that crop or that are wider than the axis.
    for axis, (size, (before, after)) in enumerate(zip(node.input.dims, node.margins, strict=True)):
        if before or after:
            kept, widths = np.arange(max(-before, 0), size + min(after, 0)), (max(before, 0), max(after, 0))
            sources = np.pad(kept, widths, "edge" if node.mode is ir.PaddingMode.EDGE else "reflect")
            x = out.op("Gather", x, out.constant(sources), axis=axis)
    return x


@emit.register
def _channel_shuffle(node: ir.ChannelShuffle, out: OnnxWriter, x: str) -> str:
    size = node.dims[node.axis]
    order = np.arange(size).reshape(node.group, size // node.group).T.ravel()
    return out.op("Gather", x, out.constant(order), axis=node.axis)


@emit.register
def _space_to_depth(node: ir.SpaceToDepth, out: OnnxWriter, x: str) -> str:
    batch, height, width, _ = node.dims
    blocks = out.reshape(x, batch, height, node.block, width, node.block, node.input.dims[3])
    return out.reshape(out.op("Transpose", blocks, perm=(0, 1, 3, 2, 4, 5)), *node.dims)


@emit.register
def _resize(node: ir.Resize, out: OnnxWriter, x: str) -> str:
    """By gathers: runtimes resize only some axes, and round positions in their own ways."""
    for axis, (size, resized) in enumerate(zip(node.input.dims, node.dims, strict=True)):
        if size == resized:
            continue
        before, past = sample_positions(size, resized)
        y = out.op("Gather", x, out.constant(before), axis=axis)
        if isinstance(node, ir.ResizeBilinear) and size > 1:
            after = out.op("Gather", x, out.constant(np.minimum(before + 1, size - 1)), axis=axis)
            weights = past.reshape(ir.with_axis((1,) * node.type.rank, axis, resized))
            near, far = out.number(1 - weights, node), out.number(weights, node)
            y = out.op("Add", out.op("Mul", y, near), out.op("Mul", after, far))
        x = y
    return x


@emit.register
def _gather(node: ir.Gather, out: OnnxWriter, data: str, indices: str) -> str:
    return out.op("Gather", data, indices, axis=node.axis)


@emit.register
def _gather_nd(node: ir.GatherND, out: OnnxWriter, data: str, indices: str) -> str:
    return out.op("GatherND", data, out.cast(indices, ir.ElemKind.INT64))


@emit.register
def _scatter(node: ir.ScatterData, out: OnnxWriter, data: str, indices: str, slices: str) -> str:
    return out.op(
        "ScatterND", data, out.cast(indices, ir.ElemKind.INT64), slices, reduction=_SCATTER_NAMES[node.mode]
    )


@emit.register
def _range_check(node: ir.RangeCheck, out: OnnxWriter, x: str) -> str:
    return x


@emit.register
def _random(node: ir.Random, out: OnnxWriter, key: str) -> str:
    """Another runtime makes its own draws, and so takes no key."""
    like = out.op("ConstantOfShape", out.constant(node.dims))
    return out.cast(out.op("RandomNormalLike" if node.normal else "RandomUniformLike", like), node.to)


@emit.register
def _arg_extreme(node: ir.ArgExtreme, out: OnnxWriter, x: str) -> str:
    return out.op(node.kind, out.to_real(x, node.input.type), axis=node.axis, keepdims=0)


@emit.register
def _top_k(node: ir.TopK, out: OnnxWriter, x: str) -> list[str]:
    inputs = out.to_real(x, node.type), out.constant([node.k])
    values, positions = out.op_with_outputs(
        "TopK", inputs, [out.fresh(), out.fresh()], largest=int(node.largest)
    )
    return [out.from_real(values, node.type), positions]


@emit.register
def _product(node: ir.MatMul | ir.BatchMatMul, out: OnnxWriter, lhs: str, rhs: str) -> str:
    return out.op("MatMul", lhs, rhs)


@emit.register
def _fully_connected(node: ir.FullyConnected, out: OnnxWriter, x: str, weights: str, bias: str) -> str:
    if node.type.kind.is_integer or not node.input.type.size:
        return out.op("Add", out.op("MatMul", x, weights), bias)
    return out.op("Gemm", x, weights, bias)


@emit.register
def _determinant(node: ir.Determinant, out: OnnxWriter, x: str) -> str:
    return out.op("Det", x)


@emit.register
def _fourier_transform(node: ir.FourierTransform, out: OnnxWriter, x: str) -> str:
    signals = out.reshape(x, -1, *node.input.dims[-2:])
    spectra = out.op(
        "DFT", signals, out.constant(node.length), inverse=int(node.inverse), onesided=int(node.onesided)
    )
    return out.reshape(spectra, *node.dims)


@emit.register
def _reduce(node: ir.Reduction, out: OnnxWriter, x: str) -> str:
    if isinstance(node, ir.BatchedReduceMean) and node.type.kind.is_float and not node.input.type.size:
        return out.op("Expand", out.number(np.nan, node), out.constant(node.dims))  # ONNX leaves it undefined
    return out.op(_REDUCTION_NAMES[type(node)], x, out.constant(node.axes), keepdims=0) if node.axes else x


@emit.register
def _batched_add(node: ir.BatchedAdd, out: OnnxWriter, batch: str, slice: str) -> str:
    return out.op("Add", batch, slice)


@emit.register
def _accumulate(node: ir.CumSum | ir.CumProd, out: OnnxWriter, x: str) -> str:
    if isinstance(node, ir.CumProd):
        out.opset = max(out.opset, 26)
    return out.op(node.kind, x, out.constant(node.axis))


@emit.register
def _softmax(node: ir.SoftMax | ir.LogSoftMax, out: OnnxWriter, x: str) -> str:
    return out.op(node.kind.replace("Max", "max"), x, axis=node.axis)


@emit.register
def _layer_normalization(node: ir.LayerNormalization, out: OnnxWriter, *operands: str) -> str:
    if not node.type.size:
        return operands[0]
    return out.op("LayerNormalization", *operands, axis=-node.scale.type.rank, epsilon=float(node.epsilon))


@emit.register
def _batch_normalization(node: ir.BatchNormalization, out: OnnxWriter, x: str, *parameters: str) -> str:
    kind = working_kind(node.type)
    pairs = zip(parameters, node.operands[1:], strict=True)
    parameters = tuple(
        each if working_kind(operand.type) is kind else out.cast(each, kind) for each, operand in pairs
    )
    if node.axis == 1:
        return out.op("BatchNormalization", x, *parameters, epsilon=float(node.epsilon))
    x = out.reshape(x, prod(node.dims[: node.axis]), node.dims[node.axis], prod(node.dims[node.axis + 1 :]))
    return out.reshape(out.op("BatchNormalization", x, *parameters, epsilon=float(node.epsilon)), *node.dims)


def _channels_first(out: OnnxWriter, x: str, like: ir.Node) -> str:
    return out.op("Transpose", x, perm=(0, like.type.rank - 1, *range(1, like.type.rank - 1)))


def _channels_last(out: OnnxWriter, x: str, like: ir.Node) -> str:
    return out.op("Transpose", x, perm=(0, *range(2, like.type.rank), 1))


def _geometry(window: ir.Window) -> dict[str, Dims]:
    return {"kernel_shape": window.kernels, "strides": window.strides, "dilations": window.dilations}


@emit.register
def _convolution(node: ir.Convolving, out: OnnxWriter, x: str, filter: str, bias: str, *others: str) -> str:
    if others:
        raise no_standard_form(node)
    return convolution(node, out, x, filter, bias)


def convolution(node: ir.Convolving, out: OnnxWriter, x: str, filter: str, bias: str) -> str:
    x, filter = (_channels_first(out, each, node) for each in (x, filter))
    y = out.op("Conv", x, filter, bias, group=node.group, pads=node.window.pads, **_geometry(node.window))
    match node.activation:
        case FusedActivation.RELU | FusedActivation.TANH | FusedActivation.SIGMOID:
            y = out.op(node.activation.name.capitalize(), y)
        case FusedActivation.CLIP:
            y = clip(node, out, y, *node.activation_args)
        case FusedActivation.LEAKY_RELU:
            y = out.op("LeakyRelu", y, alpha=float(node.activation_args[0]))
    return _channels_last(out, y, node)


@emit.register
def _transposed_convolution(node: ir.ConvTranspose, out: OnnxWriter, x: str, filter: str, bias: str) -> str:
    (outputs, *kernels, inputs), group, rank = node.filter.dims, node.group, node.window.rank
    grouped = out.reshape(filter, group, outputs // group, *kernels, inputs)
    moved = out.op("Transpose", grouped, perm=(0, rank + 2, *range(1, rank + 2)))
    filter = out.reshape(moved, group * inputs, outputs // group, *kernels)
    whole = out.op(
        "ConvTranspose", _channels_first(out, x, node), filter, group=group, **_geometry(node.window)
    )
    margins = -np.pad(np.reshape(node.window.pads, (2, rank)), ((0, 0), (1, 1)))
    return out.op("Add", out.op("Pad", _channels_last(out, whole, node), out.constant(margins.ravel())), bias)


@emit.register
def _pool(node: ir.MaxPool | ir.AvgPool, out: OnnxWriter, x: str) -> str:
    window, is_mean = node.window, isinstance(node, ir.AvgPool)
    op_type = "AveragePool" if is_mean else "MaxPool"
    attributes: dict[str, Any] = _geometry(window)
    fits = all(pad < size for pad, size in zip(window.pads, window.kernels * 2, strict=True))
    if fits:
        attributes["pads"] = window.pads
        if isinstance(node, ir.AvgPool):
            attributes["count_include_pad"] = int(node.count_pads)
    else:  # ONNX Runtime refuses padding as wide as the kernel
        margins = out.constant(np.transpose([(0, 0), *window.margins, (0, 0)]).ravel())
        x = out.op(
            "Pad", x, margins, out.number(0 if is_mean else extremes(working_kind(node.type).dtype)[0], node)
        )
    y = _channels_last(out, out.op(op_type, _channels_first(out, x, node), **attributes), node)
    if isinstance(node, ir.AvgPool) and not fits:
        return out.op("Div", y, out.number(averaged_counts(node) / window.taps, node))
    return y


@emit.register
def _roi_align(node: ir.ROIAlign, out: OnnxWriter, x: str, boxes: str, batch_indices: str) -> str:
    y = out.op(
        "RoiAlign",
        _channels_first(out, x, node),
        boxes,
        out.cast(batch_indices, ir.ElemKind.INT64),
        mode=node.mode.name.lower(),
        output_height=node.bins[0],
        output_width=node.bins[1],
        sampling_ratio=node.sampling_ratio,
        spatial_scale=float(node.spatial_scale),
        coordinate_transformation_mode="half_pixel" if node.aligned else "output_half_pixel",
    )
    return _channels_last(out, y, node)
