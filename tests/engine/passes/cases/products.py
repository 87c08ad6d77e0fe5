from dataclasses import replace

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, FusedActivation
from tests.engine.passes.cases.table import Cases
from tests.engine.passes.graphs import (
    R,
    T,
    batch_norm,
    const,
    conv,
    cut,
    i8,
    layer_norm,
    q,
    quantized_weights,
    splat,
    weights,
    with_broadcast,
    with_splat,
    x,
    y,
)

a, w = x(2, 3), weights(3, 4)
product = ir.MatMul(a, w)
FC = "FullyConnected(x, C, C)"

bias = Cases("FoldMatMulAddIntoFullyConnected")
bias.fires("a row", with_broadcast(ir.Add, product, weights(4)), FC)
bias.fires("on the left", ir.Add(ir.Tile(weights(1, 4), 2, 0), product), FC)
bias.fires("identical rows", ir.Add(product, const([[1, 2, 3, 4]] * 2)), FC)
bias.fires("an input", with_broadcast(ir.Add, product, y(4)), "FullyConnected(x, C, y)")
bias.fires("across a Reshape", with_broadcast(ir.Add, R(product, 1, 2, 4), weights(4)), f"Reshape({FC})")
bias.stays("rows that differ", ir.Add(product, weights(2, 4)))
bias.stays("a column", with_broadcast(ir.Add, product, weights(2, 1)))
bias.stays("a column as long as a row", with_broadcast(ir.Add, ir.MatMul(x(4, 3), w), weights(4, 1)))
bias.stays("a Reshape that cuts rows", with_broadcast(ir.Add, R(product, 4, 2), weights(2)))
bias.stays("a shared product", with_broadcast(ir.Add, product, weights(4)), product)

connected = ir.FullyConnected(a, w, weights(4))
zero_bias = Cases("ConvertMatMulToFullyConnected")
zero_bias.fires("a MatMul", product, "FullyConnected(x, C, Splat)")
quantized_product = ir.MatMul(q(2, 3), quantized_weights(3, 4), quantization=i8(0.5, 3))
zero_bias.fires("a quantized one", quantized_product, "FullyConnected(q, C, Splat)")
zero_bias.stays("a BatchMatMul", ir.BatchMatMul(x(2, 2, 3), y(2, 3, 4)))

pixels = Cases("ConvertFullyConnectedToConvolution")
pixels.fires("a FullyConnected", connected, "Reshape(Convolution(Reshape(x), C, C))")
pixels.stays("a MatMul", product)

batch = Cases("ConvertBroadcastedBatchMatMul")
stack, TALL = x(5, 2, 3), "Reshape(MatMul(Reshape(x), {}))"
batch.fires("Tile", ir.BatchMatMul(stack, ir.Tile(y(1, 3, 4), 5, 0)), TALL.format("Reshape(y)"))
batch.fires("Broadcast", ir.BatchMatMul(stack, ir.Broadcast(w, (5, 3, 4))), TALL.format("C"))
batch.fires(
    "more axes", ir.BatchMatMul(stack, ir.Broadcast(weights(3, 1), (5, 3, 4))), TALL.format("Broadcast(C)")
)
batch.stays("a Tile of two", ir.BatchMatMul(x(4, 2, 3), ir.Tile(y(2, 3, 4), 2, 0)))
batch.stays("another axis", ir.BatchMatMul(stack, ir.Broadcast(y(5, 1, 4), (5, 3, 4))))

reordered = Cases("MergeTransposeIntoMatMulOrFC")
rows = R(T(x(2, 3, 4, 5), 0, 3, 1, 2), 2, 60)
reordered.fires("MatMul", ir.MatMul(rows, weights(60, 2)), "MatMul(Reshape(x), C)")
reordered.fires("FC", ir.FullyConnected(rows, weights(60, 2), weights(2)), "FullyConnected(Reshape(x), C, C)")
reordered.stays("the first axis moves", ir.MatMul(R(T(x(2, 2, 3), 1, 0, 2), 2, 6), weights(6, 2)))
reordered.stays("rows are cut", ir.MatMul(R(rows.input, 4, 30), weights(30, 2)))
reordered.stays("variable weights", ir.MatMul(rows, y(60, 2)))

square = weights(3, 3)
left = Cases("MergeMatMulOnLHS")
STACKED = "Slice(MatMul(Concat(x, Relu(y)), C))"
left.fires("two", (product, ir.MatMul(ir.Relu(y(5, 3)), w)), f"{STACKED}; {STACKED}")
deep = ir.MatMul(a, square)
for _ in range(10):
    deep = ir.Tanh(deep)
left.stays("one depends on the other, far back", ir.MatMul(deep, square))
left.stays("other weights", product, ir.MatMul(y(5, 3), square))
left.stays("quantized", quantized_product, ir.MatMul(q(5, 3, name="r"), quantized_product.rhs))

right = Cases("MergeMatMulOnRHS")
right.fires("two", (product, ir.MatMul(a, square)), "Slice(MatMul(x, C)); Slice(MatMul(x, C))")
grid = x(3, 3)
right.stays("one depends on the other", ir.MatMul(grid, ir.Relu(ir.MatMul(grid, square))))

adds = Cases("MergeBatchedAdd")
tall, row = x(5, 3), y(3)


def parts(*ranges):
    return tuple(ir.BatchedAdd(cut(tall, 0, start, size), row) for start, size in ranges)


adds.fires("all the Slices", parts((2, 3), (0, 2)), "Slice(BatchedAdd(x, y)); Slice(BatchedAdd(x, y))")
adds.stays("a gap", *parts((0, 2), (3, 2)))
adds.stays("other rows", *parts((0, 2)), ir.BatchedAdd(cut(tall, 0, 2, 3), weights(3)))

image, CONV = x(1, 4, 4, 2), "Convolution(x, C, C)"
RELU = {"activation": FusedActivation.RELU}
margin = (0, 1, 2, 0, 0, 0, 1, 0)

padding = Cases("MergePadIntoConvolution")
padding.fires("zeros", conv(ir.Pad(image, margin), pads=(1, 0, 0, 1), **RELU), CONV)
volume = ir.Pad(x(1, 2, 2, 2, 1), (0, 1, 0, 2, 0, 0, 0, 1, 0, 0))
padding.fires("a volume", conv(volume, kind=ir.Convolution3D), "Convolution3D(x, C, C)")
padding.stays("ones", conv(ir.Pad(image, margin, value=1)))
padding.stays("edges", conv(ir.Pad(image, margin, ir.PaddingMode.EDGE)))
padding.stays("channels", conv(ir.Pad(image, (0, 0, 0, 1, 0, 0, 0, 0))))
padding.stays(
    "a crop that the convolution pads again",
    conv(ir.Pad(image, (0, -1, 0, 0, 0, 0, 0, 0)), pads=(1, 0, 0, 0)),
)
padding.stays("a MaxPool", ir.MaxPool(ir.Pad(image, margin), ir.Window.of((2, 2))))

channelwise = ir.ChannelwiseQuantizedConvolution(
    ir.Pad(q(1, 4, 4, 2, offset=9), margin),
    ir.Constant(q(3, 2, 2, 2, scale=1).type, quantized_weights(3, 2, 2, 2).payload),
    weights(3),
    ir.Window.of((2, 2)),
    scales=const([0.01, 0.002, 0.003]),
    offsets=const([1, 2, 3], np.int32),
)
padding.fires("quantized by channel", channelwise, "ChannelwiseQuantizedConvolution(q, C, C, C, C)")

small = Cases("OptimizeSmallConv")
small.fires("strides", conv(image, kernel=4, strides=(2, 3)), CONV)
small.fires("pads", conv(x(2, 1, 2, 2), kernel=3, pads=(1, 0, 1, 1)), CONV)
small.fires("trap: a fused activation", conv(x(4, 1, 1, 2), kernel=3, pads=(1, 1, 1, 1), **RELU), CONV)
small.stays("a stride that hides positions", conv(image, kernel=3, strides=(2, 2)))
small.stays("dilation", conv(x(1, 3, 3, 2), strides=(2, 2), dilations=(2, 2)))

dilated = Cases("FoldDilatedConv")
DILATED = "Reshape(Transpose(Convolution(Transpose(x), C, C)))"


def through_batch(blocks=(2, 2), **options):
    spread = T(conv(T(ir.SpaceToDepth(x(2, 6, 8, 3), 2), 3, 1, 2, 0), **options), 3, 1, 2, 0)
    return T(R(spread, *spread.dims[:3], *blocks, 3), 0, 1, 3, 2, 4, 5)


dilated.fires("the pattern", through_batch(), DILATED)
dilated.fires("trap: a fused activation", through_batch(**RELU), DILATED)
dilated.stays("other blocks", through_batch(blocks=(4, 1)))
dilated.stays("pads", through_batch(pads=(1, 1, 1, 1)))

upsampled = conv(image, kind=ir.ConvTranspose)
late_bias = Cases("ConvTransposeBiasAddFold")
late_bias.fires("a row", with_broadcast(ir.Add, upsampled, weights(3)), "ConvTranspose(x, C, C)")
late_bias.fires(
    "on the left", ir.Add(const(np.tile([1, 2, 3], (1, 5, 5, 1))), upsampled), "ConvTranspose(x, C, C)"
)
late_bias.stays("trap: another reader", with_broadcast(ir.Add, upsampled, weights(3)), upsampled)
late_bias.stays("trap: values that vary within a channel", ir.Add(upsampled, weights(1, 5, 5, 3)))

plain = conv(image)
fuse = Cases("FuseActivations")
for activated in (ir.Relu(plain), ir.Clip(plain, -1, 2), ir.Tanh(plain), ir.Sigmoid(plain)):
    fuse.fires(activated.kind, activated, CONV)
fuse.fires("LeakyRelu", ir.LeakyRelu(plain, 0.1), CONV)
fuse.fires("a uniform PRelu", with_splat(ir.PRelu, plain, 0.25), CONV)
fuse.fires("only one", ir.Tanh(ir.Relu(plain)), f"Tanh({CONV})")
fuse.fires("quantized", ir.Relu(conv(q(1, 4, 4, 2))), "Convolution(q, C, C)")
fuse.stays("a convolution that saturates first", ir.Relu(conv(q(1, 4, 4, 2)), quantization=i8(1)))
fuse.stays("another reader", ir.Relu(plain), plain)
fuse.stays("the backend declines", ir.Relu(conv(image, outputs=4, group=2)))


def chain(node, operand):
    """Each kind of link, and a subtraction either way."""
    for kind in (ir.Mul, ir.Add, ir.Div, ir.Sub):
        node = with_broadcast(kind, node, operand())
    return ir.Sub(ir.Broadcast(operand(), node.dims), node)


NORM = "BatchNormalization({}, C, C, {})"
under = Cases("FoldArithmeticChainUnderConvIntoBN")
for kind in (ir.Add, ir.Sub, ir.Mul, ir.Div):
    under.fires(kind.__name__, with_broadcast(kind, plain, weights(3)), NORM.format(CONV, "Splat, Splat"))
under.fires("c - x", ir.Sub(splat(plain, 2), plain), NORM.format(CONV, "Splat, Splat"))
under.stays("trap: c / x", ir.Div(splat(plain, 2), plain))
under.stays("trap: values that vary within a channel", ir.Mul(plain, weights(*plain.dims)))
under.stays("division by zero", with_splat(ir.Div, plain, 0))
under.stays("a fused activation", with_splat(ir.Add, conv(image, **RELU), 1))
under.stays("another reader", with_splat(ir.Add, plain, 1), plain)

norm = batch_norm(x(2, 3, 3), 1)
after = Cases("FoldBatchNormalizationWithArithmeticChain")
after.fires("a chain", chain(norm, lambda: weights(3, 1)), NORM.format("x", "C, C"))
twin = replace(norm, input=y(2, 3, 3))
after.fires(
    "shared parameters", (with_splat(ir.Mul, norm, 2), twin), "; ".join(NORM.format(n, "C, C") for n in "xy")
)
after.stays("trap: c / x", ir.Div(splat(norm, 2), norm))
after.stays("trap: values that vary within a channel", with_broadcast(ir.Mul, norm, weights(3)))
after.stays("infinity", with_splat(ir.Mul, norm, np.inf))

folding = Cases("OptimizeBatchNorm")
identity = ir.BatchNormalization(a, *(const([value] * 3) for value in (2, 5, 5, 3)), 1, 1.0)
folding.fires("a convolution", batch_norm(batch_norm(plain)), CONV)
folding.fires("a ConvTranspose", batch_norm(upsampled), "ConvTranspose(x, C, C)")
other = replace(plain, input=y(1, 4, 4, 2))
folding.fires("a shared filter", (batch_norm(plain), other), f"{CONV}; Convolution(y, C, C)")
folding.fires("float16", batch_norm(conv(x(1, 4, 4, 2, kind=ElemKind.FLOAT16))), CONV, error=0.1)
wide_bias = replace(conv(x(1, 4, 4, 2, kind=ElemKind.FLOAT16)), bias=weights(3))
folding.fires("float16 with a float32 bias", batch_norm(wide_bias), CONV, error=0.1)
folding.fires("trap: float64", batch_norm(conv(x(1, 4, 4, 2, kind=ElemKind.FLOAT64))), CONV)
folding.fires("an identity", identity, "x")
folding.stays("nearly an identity", replace(identity, epsilon=0.5))
folding.stays("trap: a parameter that is an input", batch_norm(plain, mean=y(3)))
folding.stays("trap: a quantized convolution", batch_norm(conv(q(1, 4, 4, 2))))
folding.stays("a fused activation", batch_norm(conv(image, **RELU)))
folding.stays("another axis", batch_norm(plain, 1))
folding.stays("another reader", batch_norm(plain), plain)
folding.stays("no variance", batch_norm(plain, variance=const([0, 1, 1]), epsilon=0))
heavy = replace(conv(x(1, 1, 1, 1, kind=ElemKind.FLOAT16), 1, 1), filter=const([[[[1000]]]], np.float16))
folding.stays("a float16 weight that would overflow", batch_norm(heavy, scale=const([1000])))

normal, LAYER = layer_norm(x(4, 4)), "LayerNormalization({}, C, C)"
layer = Cases("FoldLayerNormArithmetic")
layer.fires("a chain", chain(normal, lambda: weights(4)), LAYER.format("x"))
layer.fires("two axes", chain(layer_norm(x(2, 3, 4), 2), lambda: weights(3, 1)), LAYER.format("x"))
twin = replace(normal, input=y(4, 4))
layer.fires(
    "trap: shared parameters", (with_splat(ir.Mul, normal, 2), twin), "; ".join(map(LAYER.format, "xy"))
)
layer.stays("trap: another reader", with_splat(ir.Mul, normal, 2), normal)
layer.stays("a value for each row", with_broadcast(ir.Add, normal, weights(4, 1)))
layer.stays("an input", with_broadcast(ir.Add, normal, y(4)))
