"""Steps that add one operator, with any attributes. Each takes the builder and a value to build on."""

from math import prod

import numpy as np
from onnx import numpy_helper

from tests.fuzz.graphs.builder import BOOL, FLOATS, INTEGERS, code, require

STEPS = []


def step(function):
    STEPS.append(function)
    return function


def floating(g, x):
    return x if x.dtype in FLOATS else g.op("Cast", x, to=code("float32"))


def reshaped(g, x, *dims):
    """The first size is left open where it can be, so that the graph also takes other batches."""
    if x.size and dims and g.chance(0.7):
        dims = (g.pick(-1, 0) if dims[:1] == x.dims[:1] else -1, *dims[1:])
    return g.op("Reshape", x, shape=dims, allowzero=1 if not x.size else None)


def of_rank(g, x, rank):
    if x.rank == rank:
        return x
    return reshaped(g, x, *(*x.dims[: rank - 1], prod(x.dims[rank - 1 :]), *[1] * rank)[:rank])


def cut(g, x, axis, start, end):
    return g.op("Slice", x, starts=[start], ends=[end], axes=[axis])


@step
def activation(g, x):
    match g.below(5):
        case 0:
            return clip(g, x)
        case 1:
            kind = g.pick("LeakyRelu", "Elu", "HardSigmoid", "Celu", "Selu", "ThresholdedRelu")
            return g.op(kind, x, alpha=g.pick(None, 0.25, 2.0))
        case 2:
            return g.op(g.pick("HardSwish", "Gelu", "Swish", "Softplus", "Softsign", "Mish", "Erf"), x)
    return g.op(g.pick("Relu", "Relu", "Tanh", "Sigmoid"), x)


@step
def clip(g, x):
    require(x.dtype in FLOATS or g.opset >= 12)
    bounds = (g.pick(None, -1, 0, 0, 1), g.pick(None, 0, 1, 2, 6))
    low, high = (None if each is None else np.array(each).astype(x.dtype) for each in bounds)
    return g.op("Clip", x, min=low, max=high)


@step
def unary(g, x):
    if x.dtype == BOOL:
        return g.op("Not", x)
    kinds = "Abs Neg Sign Floor Ceil Round Exp Sin Cos Atan Sinh Identity Dropout IsNaN IsInf BitwiseNot"
    if g.chance(0.25):
        return g.op(g.pick("Sqrt", "Log", "Reciprocal"), g.usually(g.op("Abs", x), x))
    return g.op(g.pick(*kinds.split()), x)


@step
def arithmetic(g, x):
    if x.dtype == BOOL:
        return g.either_way(g.pick("And", "Or", "Xor"), x, g.operand(x))
    return g.either_way(g.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"), x, g.operand(x))


@step
def other_arithmetic(g, x):
    match g.below(6):
        case 0:
            return g.op("Pow", x, g.number(x, g.pick(2, 2, 3, 1, 0, 4, *[0.5, -1] * (x.dtype in FLOATS))))
        case 1:
            return g.op(g.pick("Sum", "Mean", "Max", "Min"), x, *(g.operand(x) for _ in range(g.below(3))))
        case 2:
            return g.op("PRelu", x, g.pick(g.along(x, g.axis(x)), g.number(x, g.pick(0.25, 0, 2))))
        case 3 if x.dtype in INTEGERS:
            return g.either_way(g.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, g.operand(x))
    divisor = g.number(x, g.pick(1, 2, 3, -3, 7)) if g.chance(0.5) else g.along(x, g.axis(x), positive=True)
    if g.chance(0.3):
        return g.op("Mod", x, divisor, fmod=int(x.dtype in FLOATS or g.chance(0.5)))
    return g.op("Div", x, g.operand(x) if x.dtype in FLOATS and g.chance(0.3) else divisor)


@step
def select(g, x):
    kind = g.pick("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual")
    condition = g.op(kind, x, g.operand(x)) if g.chance(0.7) else g.operand(g.input(BOOL, x.dims))
    return g.op("Where", condition, *g.pick((x, g.operand(x)), (g.operand(x), x)))


@step
def cast(g, x):
    to = g.pick(*FLOATS, *FLOATS, *INTEGERS[:2], g.pick(*INTEGERS), BOOL)
    if x.dtype in FLOATS and to in INTEGERS:  # a float beyond the integers' range has no defined cast
        tame = g.op("Where", g.op("IsNaN", x), g.number(x, 0), x)
        x = g.op("Clip", tame, min=x.dtype.type(-100 * (to.kind == "i")), max=x.dtype.type(100))
    cast = g.op("Cast", x, to=code(to))
    return g.op("Cast", cast, to=code(x.dtype)) if x.dtype in FLOATS and g.chance(0.5) else cast


@step
def transpose(g, x):
    return g.op("Transpose", x, perm=g.usually(g.random.sample(range(x.rank), x.rank), None))


@step
def reshape(g, x):
    dims, at = x.dims, g.below(x.rank + 1)
    match g.below(6):
        case 0:
            return g.op("Flatten", x, axis=at)
        case 1:
            return g.op("Unsqueeze", x, axes=[at])
        case 2 if 1 in dims:
            return g.op("Squeeze", x, axes=[dims.index(1)])
        case 3 if at < x.rank:
            factor = g.pick(*(each for each in range(1, 9) if dims[at] % each == 0))
            return reshaped(g, x, *dims[:at], factor, dims[at] // factor, *dims[at + 1 :])
        case 4:
            return reshaped(g, x, *g.random.sample(dims, x.rank))
    return reshaped(g, x, *dims[:at], prod(dims[at : at + 2]), *dims[at + 2 :])


@step
def slice_(g, x):
    axes = g.axes(x)[:2]
    starts, ends, steps = [], [], []
    for size in (x.dims[axis] for axis in axes):
        start, stride = g.below(size + 1) // 2, g.pick(1, 1, 1, 2, -1, -2) if g.opset >= 10 else 1
        ends.append(g.usually(g.pick(size, 2**63 - 1, start + 1), -1, 0) if stride > 0 else g.pick(0, -99))
        starts.append(start if stride > 0 else -1 - start)
        steps.append(stride)
    return g.op("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps if g.opset >= 10 else None)


@step
def concat(g, x):
    axis = g.axis(x)
    dims = [g.below(4) if at == axis % x.rank else size for at, size in enumerate(x.dims)]
    parts = [x, *(g.peer(x) if g.chance(0.7) else g.weights(x, *dims) for _ in range(g.below(4)))]
    return g.op("Concat", *g.random.sample(parts, len(parts)), axis=axis)


@step
def repeat(g, x):
    if g.chance(0.5):
        return g.op("Tile", x, repeats=[g.pick(1, 1, 2, 3) for _ in x.dims])
    dims = [g.pick(1, g.size() if size == 1 else size) for size in x.dims]
    return g.op("Expand", x, shape=g.pick(dims, [2, *dims], dims[1:]))


@step
def pad(g, x):
    require(x.size and x.rank)
    mode = g.pick("constant", "constant", "reflect", "edge", *["wrap"] * (g.opset >= 19))
    widths = (0, 0, 1, 2, -1) if mode == "constant" else (0, 0, 1, 2)
    pads = [max(min(g.pick(*widths), size - 1), -(size > 2)) for size in x.dims * 2]
    value = {"constant_value" if g.opset >= 11 else "value": g.pick(None, np.array(1, x.dtype))}
    return g.op("Pad", x, pads=pads, mode=mode, **value)


def indices(g, size, dims):
    require(size)
    array = np.asarray(g.numbers.integers(-size * (g.opset >= 11), size, dims), g.pick(*INTEGERS[:2]))
    return g.constant(array) if g.chance(0.6) else g.given(array)


@step
def gather(g, x):
    axis = g.axis(x)
    if g.chance(0.25):
        dims = [g.size() if at == axis % x.rank else size for at, size in enumerate(x.dims)]
        return g.op("GatherElements", x, indices(g, x.dims[axis], dims), axis=axis)
    if g.chance(0.15):
        return g.op("GatherND", x, indices(g, min(x.dims), (g.size(), 1 + g.below(x.rank))))
    return g.op("Gather", x, indices(g, x.dims[axis], g.pick((), (1,), (g.size(),), (2, 3))), axis=axis)


@step
def scatter(g, x):
    require(x.size and x.rank)
    rows = g.numbers.permutation(x.dims[0])[: 1 + g.below(x.dims[0])]
    updates, reduction = g.weights(x, len(rows), *x.dims[1:]), g.pick(None, None, "add", "mul", "max")
    if g.chance(0.5):
        return g.op("ScatterND", x, g.constant(rows[:, None]), updates, reduction=reduction)
    places = np.broadcast_to(rows.reshape(-1, *[1] * (x.rank - 1)), updates.dims).copy()
    return g.op("ScatterElements", x, g.given(places), updates, reduction=reduction)


@step
def reduce(g, x):
    kind = g.pick("Sum", "Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp", "Prod")
    require(x.dtype in FLOATS or kind in ("Sum", "Max", "Min", "L1"))
    axes = g.usually([2, 3] if x.rank == 4 and g.chance(0.4) else g.axes(x), None)
    return g.op(f"Reduce{kind}", x, axes=axes, keepdims=g.below(2))


@step
def along_axis(g, x):
    axis = g.axis(x)
    match g.below(6):
        case 0:
            return g.op("CumSum", x, axis=axis, exclusive=g.below(2), reverse=g.below(2))
        case 1 if x.size:
            return g.op(g.pick("ArgMax", "ArgMin"), x, axis=axis, keepdims=g.below(2))
        case 2:
            return g.pick(*g.op("TopK", x, K=[1 + g.below(x.dims[axis])], axis=axis, results=2))
        case 3 if x.rank > 1:
            return g.op("Trilu", x, k=g.below(3) - 1, upper=g.below(2))
    return g.op(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=axis)


@step
def product(g, x):
    require(x.rank)
    depth, width = x.dims[-1], g.pick(g.size(), g.size(), 4200 // max(x.dims[-1], 16))
    match g.below(7):
        case 0 if x.rank > 1:
            return g.op("MatMul", g.weights(x, g.size(), x.dims[-2]), x)
        case 1 if x.rank > 1:
            swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
            return g.op("MatMul", x, g.op("Transpose", g.peer(x), perm=swap))
        case 2:
            batch = [g.pick(1, size) for size in x.dims[:-2]]
            return g.op(
                "MatMul", x, g.weights(x, *g.usually((*batch, depth, width), (depth,), (2, depth, 3)))
            )
        case 3 | 4:
            x, flips = of_rank(g, floating(g, x), 2), (g.usually(0, 1), g.below(2))
            rows, depth = x.dims[::-1] if flips[0] else x.dims
            factor = g.weights(x, *((width, depth) if flips[1] else (depth, width)))
            bias = g.weights(x, *g.usually((width,), (), (rows, 1), (rows, width)))
            scales = {name: g.usually(None, 0.5, -1.0) for name in ("alpha", "beta")}
            return g.op("Gemm", x, factor, bias, transA=flips[0], transB=flips[1], **scales)
    return g.op("MatMul", x, g.weights(x, depth, width))


def image(g, x):
    require(all(x.dims[1:]))
    return of_rank(g, floating(g, x), x.rank if x.rank in (3, 4, 5) and g.chance(0.8) else 4)


def window(g, x, can_dilate=True):
    """A kernel's shape, and attributes with which it fits the image."""
    kernel = [g.pick(1, 2, 3, 3, min(size, 5)) for size in x.dims[2:]]
    strides = [g.pick(1, 1, 1, 2, 3) for _ in kernel]
    if g.chance(0.1):
        strides = list(map(min, strides, kernel))
        return kernel, {"strides": strides, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}
    pads = [g.below(size) for size in kernel * 2]
    room = [size + pads[at] + pads[at + len(kernel)] for at, size in enumerate(x.dims[2:])]
    require(all(size <= most for size, most in zip(kernel, room, strict=True)))
    dilations = [g.pick(1, 1, 2) if 2 * k <= size else 1 for k, size in zip(kernel, x.dims[2:], strict=True)]
    return kernel, {"strides": strides, "pads": pads, "dilations": dilations if can_dilate else None}


@step
def convolve(g, x):
    x = image(g, x)
    channels, (kernel, attributes) = x.dims[1], window(g, x)
    group = g.pick(1, 1, channels, 2 - channels % 2)
    width = g.size() if group < 3 else g.usually(1, 2)
    bias = g.weights(x, group * width) if g.chance(0.7) else None
    if g.chance(0.2) and "pads" in attributes:
        attributes["output_padding"] = [g.below(stride) for stride in attributes["strides"]]
        filter = g.weights(x, channels, width, *kernel)
        result = g.op("ConvTranspose", x, filter, B=bias, group=group, **attributes)
        require(all(result.dims[1:]))
        return result
    filter = g.weights(x, group * width, channels // group, *kernel)
    return g.op("Conv", x, filter, B=bias, group=group, **attributes)


@step
def pool(g, x):
    x, kind = image(g, x), g.pick("MaxPool", "AveragePool", "MaxPool", "AveragePool", "LpPool")
    if g.chance(0.2):
        return g.op(f"Global{kind}", x)
    kernel, attributes = window(g, x, can_dilate=g.chance(0.3))
    if kind == "LpPool":
        attributes["p"] = g.pick(1, 2)
    if kind == "AveragePool":
        attributes["count_include_pad"] = g.below(2)
    if g.opset >= 22 and "pads" in attributes and not attributes["dilations"]:
        attributes["ceil_mode"] = g.below(2)  # earlier opsets infer another shape than runtimes give
    return g.op(kind, x, kernel_shape=kernel, **attributes)


@step
def normalize(g, x):
    require(x.rank > 1 and x.size)
    epsilon = g.pick(None, 0.01, 0.5)
    scale, bias, mean = (g.weights(x, x.dims[1]) for _ in range(3))
    match g.below(7):
        case 0 if x.rank > 2:
            return g.op("InstanceNormalization", x, scale, bias, epsilon=epsilon)
        case 1 | 2:
            axis = g.usually(-1, g.axis(x))
            scale, bias = (g.weights(x, *x.dims[axis:]) for _ in range(2))
            return g.op("LayerNormalization", x, scale, B=g.pick(bias, None), axis=axis, epsilon=epsilon)
        case 3:
            return g.op("RMSNormalization", x, g.weights(x, x.dims[-1]), epsilon=epsilon)
        case 4 if g.chance(0.5):
            return g.op("LpNormalization", x, axis=g.axis(x), p=g.pick(1, 2))
    variance = g.weights(x, x.dims[1], positive=True)
    return g.op("BatchNormalization", x, scale, bias, mean, variance, epsilon=epsilon)


@step
def resize(g, x):
    x = of_rank(g, floating(g, x), 4)
    require(x.size and g.opset >= 13)
    if g.chance(0.3):
        return g.op(g.pick("SpaceToDepth", "DepthToSpace"), x, blocksize=2 - any(d % 2 for d in x.dims[2:]))
    sizes = [*x.dims[:2], *(g.pick(size, 2 * size, 4 * size) for size in x.dims[2:])]
    return g.op(
        "Resize",
        x,
        sizes=sizes,
        mode=g.pick("nearest", "linear", "linear", "cubic"),
        nearest_mode=g.pick(None, "floor"),
        coordinate_transformation_mode=g.pick(None, "asymmetric", "pytorch_half_pixel"),
    )


@step
def known_value(g, x):
    """Arithmetic with a constant that other steps have worked on."""
    if x.rank and g.chance(0.3):
        value = numpy_helper.from_array(np.array([g.pick(0, 1, 2)], x.dtype))
        known = g.op("ConstantOfShape", g.constant(x.dims), value=value)
    else:
        known = g.constant(g.array(x.dtype, x.dims))
    for _ in range(g.below(4)):
        known = g.pick(transpose, reshape, arithmetic, clip, slice_, repeat, concat, activation)(g, known)
    require(known.size >= x.size and known.dtype == x.dtype)
    if known.size > x.size:
        known = cut(g, reshaped(g, known, known.size), 0, 0, x.size)
    return g.either_way(g.pick("Add", "Mul", "Max"), x, reshaped(g, known, *x.dims))


@step
def composite(g, x):
    """Operators that are imported as many nodes."""
    x = of_rank(g, floating(g, x), 3)
    require(x.size)
    match g.below(5):
        case 0:
            equation = g.pick("abc,abd->acd", "abc,adc->abd", "abc,abc->b", "abc,abc->cab")
            return g.op("Einsum", x, g.peer(x), equation=equation)
        case 1 if x.dims[0] < 6:
            (kind, gates), hidden = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)), g.size()
            factors = (g.weights(x, 1, gates * hidden, depth) for depth in (x.dims[2], hidden))
            return g.op(kind, x, *factors, hidden_size=hidden, direction=g.pick("forward", "reverse"))
        case 2:
            return g.op("LRN", of_rank(g, x, 4), size=3, alpha=0.5)
        case 3:
            return g.op("LpNormalization", x, axis=g.axis(x), p=g.pick(1, 2))
    heads = g.op("Unsqueeze", x, axes=[1])
    return g.op("Attention", heads, g.peer(heads), g.peer(heads), is_causal=g.below(2))
