from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, FusedActivation
from tests.engine.passes.cases.table import Cases
from tests.engine.passes.graphs import (
    R,
    T,
    cat,
    conv,
    cut,
    i8,
    q,
    quantized_weights,
    splat,
    weights,
    with_splat,
    x,
)

a, v = x(64), q(64)
Q, DQ = ir.Quantize, ir.Dequantize
KEEP_SCALES = {"generic.enable_quant_param_changes": False}
DUMMY = {"generic.use_tracked_dummy_quant_params": True}


def RS(node, scale, offset=0):
    return ir.RescaleQuantized(node, quantization=i8(scale, offset))


def cast(node, *kinds):
    for kind in kinds:
        node = ir.ConvertTo(node, ElemKind[kind])
    return node


casts = Cases("OptimizeConversions")
half, brain = x(64, kind=ElemKind.FLOAT16), x(64, kind=ElemKind.BFLOAT16)
counts = x(64, kind=ElemKind.INT32)
casts.fires("to the same type", cast(a, "FLOAT"), "x")
casts.fires("a Constant", cast(weights(3), "FLOAT16"), "C")
casts.fires("wider and back", cast(half, "FLOAT", "FLOAT16"), "x")
casts.fires("wider and on", cast(counts, "INT64", "FLOAT"), "ConvertTo(x)")
casts.fires("from bool", cast(x(64, kind=ElemKind.BOOL), "FLOAT16", "INT32"), "ConvertTo(x)")
casts.stays("narrower and back", cast(a, "FLOAT16", "FLOAT"))
casts.stays("through integers", cast(a, "INT64", "FLOAT"))
casts.stays("trap: more digits but less range", cast(brain, "FLOAT16", "FLOAT"))
casts.stays("int32 through float32", cast(counts, "FLOAT", "INT32"))
casts.stays("signed through unsigned", cast(counts, "UINT64", "FLOAT"))

between = Cases("OptimizeOutIntermediateConversions")
between.fires("before Quantize", Q(cast(half, "FLOAT"), i8(0.125)), "Quantize(x)")
between.stays("trap: a cast that rounds", Q(cast(a, "FLOAT16"), i8(0.125)))
between.stays("trap: a Dequantize that rounds", cast(DQ(q(64, scale=0.1), ElemKind.FLOAT16), "FLOAT"))
between.fires("after Dequantize", cast(DQ(v), "FLOAT16"), "Dequantize(q)")
between.stays("from integers", Q(cast(counts, "FLOAT"), i8(0.125)))
between.stays("a range that overflows", cast(DQ(q(64, scale=1000), ElemKind.FLOAT16), "FLOAT"))

inputs = Cases("FoldElemKindConversionIntoInputs")
inputs.fires("a cast", ir.Neg(cast(a, "FLOAT16")), "Neg(x)")
inputs.fires("one conversion only", DQ(Q(a, i8(0.1))), "Dequantize(x)")
inputs.stays("another reader", cast(a, "FLOAT16"), ir.Neg(a))

outputs = Cases("FoldElemKindConversionIntoOutputs")
outputs.fires("a cast", cast(ir.Neg(half), "FLOAT"), "Neg(x)")
outputs.fires("one conversion only", cast(DQ(v), "FLOAT16"), "Dequantize(q)")
outputs.fires("Dequantize", DQ(ir.Neg(v)), "Neg(q)")
outputs.stays("Quantize", Q(a, i8(0.1)))

steps = Cases("OptimizeQuantization")
r = q(64, name="r")
steps.fires("there and back", Q(DQ(v), i8(0.125)), "q")
steps.fires("to another scale", Q(DQ(v), i8(0.25, 3)), "RescaleQuantized(q)")
steps.stays("trap: by way of bfloat16", Q(DQ(q(64, scale=0.1), ElemKind.BFLOAT16), i8(0.1)))
steps.fires("Splats", DQ(RS(Q(splat(a, 100), i8(0.125)), 0.5)), "Splat")
steps.fires("a rescale to the same type", RS(v, 0.125), "q")
finer = ir.RescaleQuantized(v, quantization=ir.Quantization(ElemKind.INT16Q, 0.01, 0))
steps.fires("Dequantize of a rescale", DQ(finer), "Dequantize(q)", error=0.01)
steps.stays("trap: Dequantize of a coarser rescale", DQ(RS(v, 1)))
steps.fires("a rescale of Quantize", RS(Q(a, i8(0.125)), 0.0625), "Quantize(x)", error=0.0625)
steps.fires("a rescale of a rescale", RS(RS(v, 0.25), 0.0625), "RescaleQuantized(q)", error=0.125)
for kind in (ir.Add, ir.Sub, ir.Mul, ir.Min):
    steps.fires(
        f"a rescale of {kind.__name__}", RS(kind(v, r), 0.0625), f"{kind.__name__}(q, r)", error=0.0625
    )
steps.fires(
    "a rescale of a convolution", RS(conv(q(1, 3, 3, 2)), 0.0625), "Convolution(q, C, C)", error=0.0625
)
steps.fires("a rescale of Max", RS(ir.Max(v, r), 0.0625), "Max(RescaleQuantized(q), RescaleQuantized(r))")
steps.fires("a rescaled operand", ir.Add(RS(v, 0.25), r), "Add(q, r)", error=0.25)
pixels = RS(q(1, 4, 4, 2), 0.25)
steps.fires(
    "below moves", T(R(cut(RS(v, 0.0625), 0, 0, 6), 2, 3)), "RescaleQuantized(Transpose(Reshape(Slice(q))))"
)
steps.fires("below MaxPool", ir.MaxPool(pixels, ir.Window.of((2, 2))), "RescaleQuantized(MaxPool(q))")
steps.fires("into AvgPool", ir.AvgPool(pixels, ir.Window.of((2, 2))), "AvgPool(q)", error=0.25)
unsigned = q(64, offset=-128)
steps.fires("a Relu of no negatives", ir.Relu(unsigned), "q")
steps.fires("a Max with the lowest value", with_splat(ir.Max, v, -20), "q")
steps.stays("trap: Dequantize of Quantize rounds and saturates", DQ(Q(a, i8(0.01, -128))))
steps.stays("trap: AvgPool keeps its scales", ir.AvgPool(pixels, ir.Window.of((2, 2))), flags=KEEP_SCALES)
steps.stays("a rescale that saturates", DQ(RS(v, 0.01)))
steps.stays("a producer that saturates", RS(ir.Add(v, r), 1))
steps.stays("scales must be kept", RS(ir.Add(v, r), 0.0625), DQ(finer), flags=KEEP_SCALES)
steps.stays("a Relu of negatives", ir.Relu(v))
steps.stays("dummy scales", ir.Relu(unsigned), flags=DUMMY)

wide = Cases(
    "EliminateClipsOutsideFP16Range", {"fp16.clip_quant_range_to_fp16": True, "fp16.convert_to_fp16": True}
)
wide.fires("after Dequantize", ir.Clip(DQ(v), -65504, 65504), "Dequantize(q)")
wide.fires("before Quantize", Q(ir.Clip(a, -65504, 65504), i8(0.1)), "Quantize(x)")
wide.stays("a narrower Clip", ir.Clip(DQ(v), -100, 100))
wide.stays("a range that was not clipped", ir.Clip(DQ(q(64, scale=1000)), -65504, 65504))
wide.stays("without its flag", ir.Clip(DQ(v), -65504, 65504), flags={"fp16.clip_quant_range_to_fp16": False})

clipped = Cases("OptimizeQuantizeClip")
narrow = Q(ir.Clip(a, -1, 2), i8(0.125))
clipped.fires("beyond Dequantize", ir.Clip(DQ(v), -20, 20), "Dequantize(q)", flags=KEEP_SCALES)
clipped.fires("beyond Quantize", Q(ir.Clip(a, -20, 20), i8(0.125)), "Quantize(x)", flags=KEEP_SCALES)
clipped.fires("within Dequantize", ir.Clip(DQ(ir.Add(v, r)), 0, 6), "Dequantize(Add(q, r))", error=0.0125)
clipped.fires(
    "within Quantize", (DQ(narrow), ir.Neg(narrow)), "Dequantize(Quantize(x)); Neg(Quantize(x))", error=0.125
)
clipped.fires("part of a step", ir.Clip(DQ(v), -20, 15.85), "Dequantize(q)", error=0.0625)
clipped.stays("trap: part of a step is a change", ir.Clip(DQ(v), -20, 15.85), flags=KEEP_SCALES)
clipped.stays("a range without 0", ir.Clip(DQ(ir.Add(v, r)), 1, 6))
clipped.stays("an input's type", ir.Clip(DQ(v), 0, 6))
clipped.stays("an output's type", narrow)
clipped.stays("a Concat's type", cat(0, narrow, v))
clipped.stays("scales must be kept", DQ(narrow), ir.Clip(DQ(ir.Add(v, r)), 0, 6), flags=KEEP_SCALES)
clipped.stays("dummy scales", ir.Clip(DQ(v), -20, 20), flags=DUMMY)

rectified = Cases("OptimizeQuantFCFloatRelu")
one, two = (
    ir.FullyConnected(q(8, 3, name=name), quantized_weights(3, 4), quantized_weights(4)) for name in "qr"
)
RECTIFIED = "Dequantize(Relu(FullyConnected({}, C, C)))"
rectified.fires("one", ir.Relu(DQ(one)), RECTIFIED.format("q"), error=0.0625)
rectified.fires(
    "joined",
    ir.Relu(cat(1, DQ(one), DQ(two))),
    f"Concat({', '.join(map(RECTIFIED.format, 'qr'))})",
    error=0.0625,
)
rectified.fires("dummy scales", ir.Relu(DQ(one)), RECTIFIED.format("q"), flags=DUMMY)
rectified.fires(
    "trap: a miss does not end the search",
    (ir.Relu(DQ(ir.Neg(q(4, name="s")))), ir.Relu(DQ(one))),
    "Relu(Dequantize(Neg(s))); " + RECTIFIED.format("q"),
    error=0.0625,
)
rectified.stays("another reader", ir.Relu(DQ(one)), one)
rectified.stays("another input", ir.Relu(cat(1, DQ(one), x(8, 1))))
rectified.fires("with its scale kept", ir.Relu(DQ(one)), RECTIFIED.format("q"), flags=KEEP_SCALES)

joined = Cases("OptimizeConcatQuantization")
both = cat(0, DQ(v), DQ(q(8, scale=0.5, name="r")))
joined.fires("two scales", Q(both, i8(0.125)), "Concat(q, RescaleQuantized(r))")
joined.stays("a float input", Q(cat(0, DQ(v), a), i8(0.125)))
joined.stays("another reader", Q(both, i8(0.125)), both)

image, CONV = q(1, 4, 4, 2), "Convolution(q, C, C)"
relus = Cases("RemoveIdentityRelu")
relus.fires("no negatives", ir.Relu(unsigned), "q")
relus.fires("fused", conv(image, activation=FusedActivation.RELU, quantization=i8(0.1, -128)), CONV)
relus.stays("trap: another type is no change", ir.Relu(v, quantization=i8(0.1, -128)))
relus.stays("negatives", ir.Relu(v), conv(image, activation=FusedActivation.RELU))
relus.stays("floats", ir.Relu(a))

clips = Cases("RemoveIdentityClip")
clips.fires("its own range", ir.Clip(v, -16, 15.875), "q")
clips.fires("fused", conv(image, activation=FusedActivation.CLIP, activation_args=(-20, 20)), CONV)
clips.stays("trap: another type is no change", ir.Clip(v, -2, 2, quantization=i8(0.01)))
clips.stays("one step short", ir.Clip(v, -16, 15.75))
clips.stays("fused and narrow", conv(image, activation=FusedActivation.CLIP, activation_args=(0, 6)))

swish = Cases("QuantizeSwish")
swish.fires("between conversions", Q(ir.Swish(DQ(v)), i8(0.1)), "Swish(q)")
swish.stays("of floats", Q(ir.Swish(a), i8(0.1)))
swish.stays("trap: in float16", Q(ir.Swish(DQ(v, ElemKind.FLOAT16)), i8(0.1)))

table = Cases("ReplaceQuantizedHardSwishWithLookupTable")
table.fires("8 bits", ir.HardSwish(q(999, offset=5), quantization=i8(0.05, -100)), "LookupTable(q, C)")
table.stays("floats", ir.HardSwish(a))
