"""The device's own rewrites, and the pipeline that follows them."""

from dataclasses import replace

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import folded, reshaped
from glowcfg.engine.passes.driver import Context, new_pass, pass_names, rewrite
from glowcfg.engine.passes.pipeline import Convergence, DceMode, Entry, Pipeline
from glowcfg.engine.passes.stages import BOUNDARY_PASSES

TRANSFORMS = new_pass("NnpiTransforms")
_FLOAT16_MAX = 65504
_LONG_COLUMN = 4096

_REPEATED = Entry("OptimizeQuantization", Convergence.UNTIL_FIXED_POINT)
_AFTER_MAIN = (
    Entry("QuantizeSwish"),
    Entry("RaiseClipsAboveShapeNodes"),
    Entry("OptimizeOutIntermediateConversions"),
    Entry("OptimizeQuantizeClip"),
    Entry("EliminateClipsOutsideFP16Range"),
    Entry("OptimizeClips"),
    Entry("OptimizeQuantFCFloatRelu"),
    Entry("OptimizeConcatQuantization"),
    _REPEATED,
    Entry("SinkConversions"),
    Entry("OptimizeConcatNodes"),
    Entry("EliminateSliceConcat"),
    Entry("OptimizeQuantFCFloatRelu"),
    Entry("OptimizeConcatQuantization"),
    Entry("SinkConcatBelowQuantize"),
    _REPEATED,
    Entry("OptimizeQuantizeClip"),
    Entry("EliminateClipsOutsideFP16Range"),
    Entry("SinkConversions"),
    Entry("DCE", dce=DceMode.NONE),
)
_LEFT_OUT = pass_names("SinkCode", *BOUNDARY_PASSES)
#: The passes that would put split nodes together again.
JOINING_PASSES = pass_names(
    "MergeMatMulOnLHS",
    "MergeMatMulOnRHS",
    "MergeBatchedAdd",
    "SinkConversions",
    "SinkConcatBelowQuantize",
    "OptimizeConcatNodes",
    "OptimizeConcatQuantization",
    "HoistCode",
)


def device_pipeline(main: Pipeline) -> Pipeline:
    return Pipeline((*main.without(*_LEFT_OUT), *_AFTER_MAIN))


@rewrite(TRANSFORMS)
def drop_clip_that_blocks_fusion(node: ir.Clip, context: Context) -> Node | None:
    """In FullyConnected, Clip, activation, Clip, the second Clip does the work of both."""
    activation = node.input
    if not (isinstance(activation, ir.Relu | ir.Sigmoid | ir.Tanh) and node.type.kind.is_float):
        return None
    match activation.input:
        case ir.Clip(ir.FullyConnected() as product, low, high) if (low, high) == (node.low, node.high):
            # Sigmoid and Tanh are flat only far out: narrower bounds decide their results.
            if isinstance(activation, ir.Relu) or min(-low, high) >= _FLOAT16_MAX:
                return node.with_operands(activation.with_operands(product))
    return None


@rewrite(TRANSFORMS)
def pad_kernel_to_stride(node: ir.ChannelwiseQuantizedConvolution, context: Context) -> Node | None:
    """A kernel that is smaller than its stride gains taps of zero, and the image as much padding."""
    window = node.window
    extra = [max(stride - size, 0) for size, stride in zip(window.kernels, window.strides, strict=True)]
    if not any(extra) or max(window.dilations) > 1 or not isinstance(node.filter, ir.Constant):
        return None
    if not (isinstance(node.offsets, ir.Constant) and not node.offsets.array.any()):
        return None
    filter = folded(ir.Pad(node.filter, (0, 0, 0, 0, 0, *extra, 0)))
    pads = (*window.pads[:2], window.pads[2] + extra[0], window.pads[3] + extra[1])
    return replace(node, filter=filter, window=replace(window, kernels=filter.dims[1:3], pads=pads))


@rewrite(TRANSFORMS)
def embedding_as_gather(node: ir.Embedding, context: Context) -> Node | None:
    """Without a padding index, an Embedding is a Gather."""
    return ir.Gather(node.data, node.indices) if node.pad_index < 0 else None


@rewrite(TRANSFORMS)
def join_long_columns_as_rows(node: ir.Concat, context: Context) -> Node | None:
    """Long columns are joined as rows and then transposed, so that each copy is of one block."""
    length = node.dims[0]
    are_columns = node.axis == 1 and all(each.dims == (length, 1) for each in node.inputs)
    if not are_columns or length < _LONG_COLUMN or len(node.inputs) < 2:
        return None
    return ir.Transpose(ir.Concat(tuple(reshaped(each, (1, length)) for each in node.inputs), 0), (1, 0))
