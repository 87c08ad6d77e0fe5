"""The names of the passes."""

from collections.abc import Iterable

#: Glow's passes, which are those that a pipeline file may name.
GLOW_PASSES = (
    "CSE",
    "ConstantFold",
    "ConvTransposeBiasAddFold",
    "ConvertBroadcastedBatchMatMul",
    "ConvertFullyConnectedToConvolution",
    "ConvertMatMulToFullyConnected",
    "DCE",
    "EliminateClipsOutsideFP16Range",
    "EliminateConcatSlice",
    "EliminateNoop",
    "EliminateSliceConcat",
    "EmptyPass",
    "FoldArithmeticChainUnderConvIntoBN",
    "FoldBatchNormalizationWithArithmeticChain",
    "FoldChannelShuffle",
    "FoldDilatedConv",
    "FoldElemKindConversionIntoInputs",
    "FoldElemKindConversionIntoOutputs",
    "FoldExpSumDivIntoSoftmax",
    "FoldLayerNormArithmetic",
    "FoldLeakyRelu",
    "FoldMatMulAddIntoFullyConnected",
    "FoldMinMaxToClip",
    "FoldSlicesIntoConstants",
    "FoldTileAddIntoBatchedAdd",
    "GatherToSlice",
    "HoistCode",
    "MergeBatchedAdd",
    "MergeMatMulOnLHS",
    "MergeMatMulOnRHS",
    "MergePadIntoConvolution",
    "MergeTransposeIntoMatMulOrFC",
    "OptimizeArithmeticNodes",
    "OptimizeBatchNorm",
    "OptimizeClips",
    "OptimizeConcatNodes",
    "OptimizeConcatQuantization",
    "OptimizeConversions",
    "OptimizeInsert",
    "OptimizeOutIntermediateConversions",
    "OptimizeQuantFCFloatRelu",
    "OptimizeQuantization",
    "OptimizeQuantizeClip",
    "OptimizeReduceMean",
    "OptimizeReshape",
    "OptimizeResize",
    "OptimizeSmallConv",
    "OptimizeSplat",
    "OptimizeTransposeIntoReshape",
    "QuantizeSwish",
    "RaiseClipsAboveShapeNodes",
    "RemoveIdentityClip",
    "RemoveIdentityRelu",
    "ReplaceQuantizedHardSwishWithLookupTable",
    "ReplaceZeroScaleFP16QuantNodes",
    "SinkCode",
    "SinkConcatBelowQuantize",
    "SinkConversions",
    "SinkReshapes",
    "TransposeConstants",
)

DCE = "DCE"

# Steps that Glow takes between its pipelines. Here they are passes, so that the same flags reach them.
LOWER = "Lower"
FUSE_ACTIVATIONS = "FuseActivations"
QUANTIZE_CONSTANTS = "QuantizeConstants"

#: Stands for every pass, in a flag that lists some.
ALL = "all"


def spelling_in(known: Iterable[str], written: str) -> str | None:
    """The known word that was written, in whatever letter case."""
    return next((word for word in known if word.lower() == written.strip().lower()), None)
