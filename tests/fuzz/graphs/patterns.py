"""Steps that spell out what a pass looks for. `usually` makes each a near miss now and then."""

import math
from itertools import pairwise

import numpy as np

from tests.fuzz.graphs import operators
from tests.fuzz.graphs.builder import require
from tests.fuzz.graphs.operators import activation, convolve, cut, floating, of_rank, reshaped, step


def same(g, x):
    return g.usually(x, g.peer(x))


def channel_arithmetic(g, x, axis):
    for _ in range(g.below(3)):
        kind = g.pick("Add", "Sub", "Mul", "Div")
        other = g.along(x, g.usually(axis, g.axis(x)), positive=kind == "Div")
        x = g.op(kind, x, other) if kind == "Div" else g.either_way(kind, x, other)
    return x


def epilogue(g, x, axis):
    x = channel_arithmetic(g, x, axis)
    if g.chance(0.3):
        x = g.either_way("Add", x, g.peer(x))
    return activation(g, x) if g.chance(0.6) else x


@step
def convolution_block(g, x):
    x = operators.image(g, x)
    if g.chance(0.4):
        pads = [g.usually(0, 1) if at < 2 else g.pick(0, 1, 2) for at in (*range(x.rank),) * 2]
        x = g.op("Pad", x, pads=pads, mode=g.usually(None, "edge"))
    x = g.usually(convolve, operators.pool)(g, x)
    return epilogue(g, operators.normalize(g, x) if g.chance(0.5) else x, 1)


@step
def winograd(g, x):
    x = floating(g, x)
    channels, width = g.pick(32, 48, 64), g.usually(g.pick(32, 48, 64), 33)
    if x.rank != 4 or x.dims[1] % 16:
        x = g.input(x.dtype, (g.usually(1, 2), channels, 5 + g.below(14), 5 + g.below(14)))
    filter, pads = g.weights(x, width, x.dims[1], 3, 3), [g.usually(1, 0, 2) for _ in range(4)]
    return epilogue(g, g.op("Conv", x, filter, g.weights(x, width), pads=pads), 1)


@step
def inverted_residual(g, x):
    x = floating(g, x)
    if x.rank != 4:
        x = g.input(x.dtype, (g.usually(1, 2), g.size(), 3 + g.below(14), 5 + g.below(14)))
    width, taps = g.pick(5, 16, 24, 72), g.usually(g.pick(3, 5, 7), 4)
    wide = g.op("Conv", x, g.weights(x, width, x.dims[1], 1, 1), g.weights(x, width))
    wide = g.usually(activation(g, wide), epilogue(g, wide, 1))
    window = {"pads": [taps // 2] * 4, "strides": [g.usually(1, 2, 3) for _ in range(2)]}
    return epilogue(g, g.op("Conv", wide, g.weights(x, width, 1, taps, taps), group=width, **window), 1)


@step
def joined_branches(g, x):
    x = floating(g, x)
    if x.rank != 4:
        x = g.input(x.dtype, (g.usually(1, 2), g.size(), 1 + g.below(9), 1 + g.below(12)))
    parts = [x]
    for _ in range(2 + g.below(2)):
        source, taps = g.pick(*parts), g.pick(1, 3, 5)
        window, channels = {"kernel_shape": [taps] * 2, "pads": [taps // 2] * 4}, source.dims[1]
        if g.chance(0.2):
            parts.append(g.op(g.pick("MaxPool", "AveragePool"), source, **window))
            continue
        group, width = g.pick((1, g.size()), (channels, channels))
        require(group)
        filter = g.weights(x, width, channels // group, taps, taps)
        parts.append(epilogue(g, g.op("Conv", source, filter, group=group, **window), 1))
    return g.op("Concat", *parts[g.below(2) :], axis=1)


@step
def layer_from_bfloat16(g, x):
    x = floating(g, x)
    require(x.dtype == np.float32 and x.rank)
    depth, width = g.pick(260, 2100), g.pick(256, 285, 260)
    width = width if depth < 1000 else width - 224
    bits = (g.numbers.standard_normal((depth, width), np.float32) / 16).view(np.uint32)
    weights = (bits & np.uint32(g.usually(0xFFFF0000, 0xFFFF8000))).view(np.float32)
    wide = g.op("MatMul", x, g.weights(x, x.dims[-1], depth))
    if wide.rank == 2 and g.chance(0.5):
        return epilogue(
            g, g.op("Gemm", wide, g.constant(weights.T.copy()), g.weights(x, width), transB=1), -1
        )
    return epilogue(g, g.op("MatMul", wide, g.constant(weights)), -1)


@step
def rows_from_a_cache(g, x):
    require(x.rank and x.size)
    rows = g.op("Concat", g.input(x.dtype, (g.size(), *x.dims[1:])), x, *[x] * g.below(2), axis=0)
    require(count := rows.dims[0])
    return g.op("Gather", rows, g.constant(g.numbers.integers(-count, count, g.size())), axis=0)


@step
def dense_layer(g, x):
    if g.chance(0.3) and x.rank > 2:
        order = [0, *g.random.sample(range(1, x.rank), x.rank - 1)]
        x = g.op("Flatten", g.op("Transpose", x, perm=order), axis=g.usually(1, 2))
    x = operators.product(g, x)
    return epilogue(g, operators.reshape(g, x) if g.chance(0.2) else x, -1)


@step
def sibling_products(g, x):
    x = of_rank(g, x, g.usually(2, 3))
    shared = g.weights(x, x.dims[-1], x.dims[-1] if g.chance(0.5) else g.size())
    parts = [g.op("MatMul", x, shared)]
    for _ in range(1 + g.below(3)):
        factors = g.pick((g.peer(x), shared), (x, g.weights(x, *shared.dims)))
        parts.append(g.op("MatMul", *factors))
    return g.op("Concat", *parts, axis=g.axis(x)) if g.chance(0.5) else g.op("Sum", *parts)


@step
def normalization_chain(g, x):
    return channel_arithmetic(g, operators.normalize(g, x), g.pick(1, -1))


@step
def spelt_layer_normalization(g, x):
    axes = g.usually(g.pick([-1], [x.rank - 1], [x.rank - 2, x.rank - 1]), g.axes(x))
    centred = g.op("Sub", x, g.op("ReduceMean", same(g, x), axes=axes, keepdims=g.usually(1, 0)))
    square = g.op("Pow", centred, g.number(x, g.usually(2, 4))) if g.chance(0.6) else None
    variance = g.op("ReduceMean", square or g.op("Mul", centred, centred), axes=g.usually(axes, g.axes(x)))
    deviation = g.op("Sqrt", g.either_way("Add", variance, g.number(variance, g.pick(1e-3, 0.5))))
    return channel_arithmetic(g, g.op("Div", same(g, centred), deviation), -1)


@step
def spelt_gelu(g, x):
    if g.chance(0.5):
        curve = g.op("Erf", g.op("Div", same(g, x), g.number(x, g.usually(math.sqrt(2), 1.5))))
    else:
        cubic = g.either_way("Mul", g.op("Pow", x, g.number(x, g.usually(3, 2))), g.number(x, 0.044715))
        scale = g.number(x, g.usually(math.sqrt(2 / math.pi), 0.7))
        curve = g.op("Tanh", g.either_way("Mul", g.either_way("Add", same(g, x), cubic), scale))
    gate = g.either_way("Add", curve, g.number(x, g.usually(1, 2)))
    first, second, third = g.random.sample([x, gate, g.number(x, g.usually(0.5, 0.25))], 3)
    return g.either_way("Mul", g.op("Mul", first, second), third)


@step
def spelt_activation(g, x):
    match g.below(4):
        case 0:
            return g.either_way("Mul", x, g.op("Sigmoid", same(g, x)))
        case 1:
            slope = g.number(x, g.usually(0.25, 0, 1, 2, -1))
            return g.either_way(g.usually("Max", "Min"), x, g.either_way("Mul", same(g, x), slope))
        case 2:
            for kind in g.random.sample(["Min", "Max"], 2):
                x = g.either_way(kind, x, g.number(x, g.usually(int(kind == "Min"), 2, -1, np.inf, -np.inf)))
            return x
    powers = g.op("Exp", g.op("Tanh", x))  # bounded, as the pass is documented to avoid an overflow
    return g.op("Div", powers, g.op("ReduceSum", powers, axes=[g.axis(x)], keepdims=g.usually(1, 0)))


@step
def attention(g, x):
    queries = of_rank(g, floating(g, x), g.pick(3, 4))
    *batch, rows, depth = queries.dims
    count, shared = g.pick(rows, g.size()), g.usually(batch, [*batch[:-1], 1])
    keys, values = (g.input(queries.dtype, (*shared, count, size)) for size in (depth, g.size()))
    swap = [*range(len(batch)), len(batch) + 1, len(batch)]
    scores = g.op("MatMul", queries, g.op("Transpose", keys, perm=swap))
    if g.chance(0.8):
        scores = g.op(g.pick("Mul", "Div"), scores, g.number(scores, g.usually(2, 0.125, -1)))
    if g.chance(0.6):
        hidden = g.numbers.random([g.pick(1, size) for size in scores.dims]) < 0.3
        mask = np.where(hidden, g.pick(-np.inf, -100, np.finfo(scores.dtype).min), 0).astype(scores.dtype)
        scores = g.either_way("Add", scores, g.pick(g.given(mask), g.constant(mask), g.operand(scores)))
    return g.op("MatMul", g.op("Softmax", scores, axis=g.usually(-1, -2)), values)


@step
def channel_shuffle(g, x):
    axis = g.below(x.rank)
    group = g.pick(*(each for each in (1, 2, 2, 3, 4) if x.dims[axis] % each == 0))
    split = reshaped(g, x, *x.dims[:axis], group, x.dims[axis] // group, *x.dims[axis + 1 :])
    at = g.usually(axis, g.below(x.rank))
    swapped = g.op("Transpose", split, perm=[*range(at), at + 1, at, *range(at + 2, split.rank)])
    return reshaped(g, swapped, *x.dims)


@step
def split_and_join(g, x):
    axis = g.below(x.rank)
    size = x.dims[axis]
    edges = range(size + 1) if size < 6 and g.chance(0.5) else sorted([0, g.below(size), size])
    if g.chance(0.5) and len(edges) > 2:
        lengths = [end - start for start, end in pairwise(edges)]
        parts = g.op("Split", x, split=lengths, axis=axis, results=len(lengths))
    else:
        parts = [cut(g, x, axis, start, end) for start, end in pairwise(edges)]
    require(parts)
    parts = on_each(g, g.usually(parts, parts[::-1], parts[1:] or parts))
    return g.op("Concat", *parts, axis=g.pick(axis, axis, g.axis(x)))


def on_each(g, parts):
    first = parts[0]
    order, row = g.random.sample(range(first.rank), first.rank), g.weights(first, 1, *first.dims[1:])
    treat = g.pick(
        lambda x: x,
        lambda x: x,
        lambda x: g.op("Relu", x),
        lambda x: g.op("Tanh", x),
        lambda x: g.op("Cast", x, to=10),
        lambda x: g.op("Transpose", x, perm=order),
        lambda x: g.op("Unsqueeze", x, axes=[order[0]]),
        lambda x: g.op("Add", x, g.op("Tile", row, repeats=[x.dims[0], *[1] * (x.rank - 1)])),
        lambda x: rounded(g, x),
    )
    return [treat(part) for part in parts]


@step
def join_and_split(g, x):
    require(x.rank)
    parts = on_each(g, [x, *(g.peer(x) for _ in range(1 + g.below(2)))])
    axis = g.below(parts[0].rank)
    joined, size = g.op("Concat", *parts, axis=axis), parts[0].dims[axis]
    return cut(g, joined, axis, g.usually(size, 1), 2 * size) if g.chance(0.4) else joined


@step
def embedding_bag(g, x):
    table = g.weights(floating(g, x), g.pick(5, 300), g.size())
    rows = g.op("Gather", table, operators.indices(g, table.dims[0], (g.size(), g.size())))
    return g.op(g.pick("ReduceSum", "ReduceMean"), rows, axes=[g.usually(1, 0, 2)], keepdims=g.below(2))


def quantization(g):
    zero = g.pick(np.int8(0), np.int8(-128), np.int8(5), np.uint8(0), np.uint8(128), np.uint8(100))
    return g.constant(g.pick(0.011, 0.0313, 0.0313, 0.107), np.float32), g.constant(zero)


def rounded(g, x, between=lambda g, x: x):
    parameters = quantization(g)
    return g.op("DequantizeLinear", between(g, g.op("QuantizeLinear", x, *parameters)), *parameters)


def quantized_weights(g, axis, *dims):
    per_channel = (dims[axis],) if g.opset >= 13 and g.chance(0.5) else ()
    scale = g.constant(g.numbers.uniform(0.001, 0.004, per_channel), np.float32)
    steps = g.constant(g.numbers.integers(-63, 64, dims), np.int8)
    zero = g.constant(np.full(per_channel, g.usually(0, 3)), np.int8)
    return g.op("DequantizeLinear", steps, scale, zero, axis=axis if per_channel else None)


@step
def quantized(g, x):
    """As ONNX Runtime's quantizer writes it."""
    require(x.dtype == np.float32)
    moves = (operators.transpose, operators.reshape, operators.slice_)
    x = rounded(g, x, g.pick(*moves)) if g.chance(0.2) else rounded(g, x)
    match g.below(6):
        case 0:
            x = operators.image(g, x)
            (kernel, attributes), width = operators.window(g, x), g.size()
            group = g.usually(1, x.dims[1])
            dims = (width if group == 1 else group, x.dims[1] // group, *kernel)
            filter, bias = quantized_weights(g, 0, *dims), g.pick(None, g.weights(x, dims[0]))
            x = g.op("Conv", x, filter, B=bias, group=group, **attributes)
        case 1 if x.rank == 2:
            width = g.size()
            x = g.op("Gemm", x, quantized_weights(g, 0, width, x.dims[1]), g.weights(x, width), transB=1)
        case 1 | 2 if x.rank:
            x = g.op("MatMul", x, quantized_weights(g, 1, x.dims[-1], g.size()))
        case 3:
            x = g.either_way(g.pick("Add", "Sub", "Mul", "Max"), x, rounded(g, g.operand(x)))
        case 4:
            x = g.pick(operators.pool, operators.reduce, join_and_split, *moves)(g, x)
    x = rounded(g, activation(g, x) if g.chance(0.4) else x)
    return g.pick(operators.clip, activation)(g, x) if g.chance(0.3) else x


@step
def integer_product(g, x):
    """As the quantizer's dynamic and QOperator forms."""
    require(x.dtype == np.float32 and x.rank and x.size)
    width, is_convolution = g.size(), x.rank == 4 and g.chance(0.7)
    kernel, attributes = operators.window(g, x) if is_convolution else ((), {})
    dims = (width, x.dims[1], *kernel) if is_convolution else (x.dims[-1], width)
    weights, offset = g.constant(g.numbers.integers(-63, 64, dims), np.int8), g.constant(0, np.int8)
    kind, step = "Conv" if is_convolution else "MatMul", g.constant(0.003, np.float32)
    if g.chance(0.5):
        steps, scale, zero = g.op("DynamicQuantizeLinear", x, results=3)
        sums = g.op(f"{kind}Integer", steps, weights, zero, offset, **attributes)
        return epilogue(g, g.op("Mul", floating(g, sums), g.op("Mul", scale, step)), -1)
    before, after = quantization(g), quantization(g)
    require(before[1].dtype == after[1].dtype)
    steps = g.op("QuantizeLinear", x, *before)
    result = g.op(f"QLinear{kind}", steps, *before, weights, step, offset, *after, **attributes)
    return g.op("DequantizeLinear", result, *after)
