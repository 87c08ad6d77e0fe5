"""Graphs that are full of their own roundings, and otherwise well conditioned, for `steps` to judge."""

from contextlib import suppress

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.fuzz.graphs.builder import Unfit, code, require

NAME = "quantized"
_ZEROS = (np.int8(0), np.int8(-128), np.int8(5), np.uint8(0), np.uint8(128), np.uint8(101))


def _parameters(g, kind=None):
    """Scales come from a short list, so that neighbours are often equal, and often far apart."""
    zero = g.pick(*(each for each in _ZEROS if kind in (None, each.dtype)))
    return g.constant(g.pick(0.01103, 0.02356, 0.03137, 0.03137, 0.1071, 0.4373, 1), np.float32), g.constant(
        zero
    )


def _rounded(g, x):
    parameters = _parameters(g)
    steps = g.op("QuantizeLinear", x, *parameters)
    if x.rank == 4 and g.chance(0.15):
        steps = g.pick(_move, _max_pool)(g, steps)
    return g.op("DequantizeLinear", steps, *(parameters if g.chance(0.95) else _parameters(g, steps.dtype)))


def _rounded_otherwise(g, x):
    """By channel, or to 16 bits."""
    if g.chance(0.5):
        parameters = g.constant(0.00731, np.float32), g.constant(g.pick(np.int16(3), np.uint16(30001)))
    else:
        scales, zeros = g.numbers.uniform(0.02, 0.5, x.dims[1]), g.numbers.integers(-9, 9, x.dims[1])
        parameters = g.constant(scales, np.float32), g.constant(zeros, np.int8)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *parameters), *parameters)


def _cast_and_back(g, x):
    narrow = g.pick(TensorProto.FLOAT16, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.INT32)
    x = g.op("Cast", x, to=narrow)
    return g.op("Cast", _move(g, x) if g.chance(0.3) else x, to=TensorProto.FLOAT)


def _weights(g, axis, *dims):
    channels = (dims[axis],) if g.chance(0.4) else ()
    # Without VNNI, ONNX Runtime's QLinear kernels saturate on weights of more than seven bits.
    steps = g.constant(g.numbers.integers(-63, 64, dims), np.int8)
    scale = g.constant(g.numbers.uniform(0.002, 0.008, channels), np.float32)
    return steps, scale, g.constant(np.full(channels, g.usually(0, 3)), np.int8)


def _real_weights(g, axis, *dims):
    return g.op("DequantizeLinear", *_weights(g, axis, *dims), axis=axis)


def _bias(g, width):
    return g.constant(g.numbers.standard_normal(width), np.float32)


def _convolution(g, x):
    size, width = g.pick(1, 3), g.pick(2, 5, 17)
    group = g.usually(1, x.dims[1])
    dims = (width if group == 1 else group, x.dims[1] // group, size, size)
    filter, bias = _real_weights(g, 0, *dims), g.pick(None, _bias(g, dims[0]))
    return g.op("Conv", x, filter, B=bias, group=group, pads=[size // 2] * 4)


def _product(g, x):
    width = g.pick(2, 4, 17)
    if g.chance(0.5):
        return g.op("MatMul", x, _real_weights(g, 1, x.dims[-1], width))
    rows = g.op("Flatten", x, axis=3)
    y = g.op("Gemm", rows, _real_weights(g, 0, width, x.dims[-1]), _bias(g, width), transB=1)
    return g.op("Reshape", _rounded(g, y) if g.chance(0.5) else y, shape=[*x.dims[:3], width])


def _linear_operator(g, x):
    given, width = _parameters(g), g.pick(2, 5, 17)
    steps = g.op("QuantizeLinear", x, *given)
    wanted = _parameters(g, steps.dtype)
    if g.chance(0.5):
        y = g.op("QLinearMatMul", steps, *given, *_weights(g, 1, x.dims[-1], width), *wanted)
    else:
        bias = g.constant(g.numbers.integers(-999, 999, width), np.int32)
        y = g.op("QLinearConv", steps, *given, *_weights(g, 0, width, x.dims[1], 1, 1), *wanted, bias)
    return g.op("DequantizeLinear", y, *wanted)


def _arithmetic(g, x):
    return g.either_way(g.pick("Add", "Add", "Sub", "Mul", "Max", "Min"), x, _other(g, x))


def _other(g, x):
    other = g.pick(x, g.input(x.dtype, x.dims), g.constant(np.full(x.dims, g.pick(0, 1, 0.37)), x.dtype))
    parameters = _parameters(g)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", other, *parameters), *parameters)


def _join(g, x):
    return g.op("Concat", x, _other(g, x), axis=g.below(4))


def _clip(g, x):
    low, high = g.pick((0, 6), (-4, 3), (-1, 1), (0.3, 2), (-3.99, 3.98), (-200, 200))
    return g.op("Clip", x, g.constant(low, x.dtype), g.constant(high, x.dtype))


def _activation(g, x):
    if g.chance(0.15):
        return g.op("Mul", x, g.op("Sigmoid", x))
    return g.op(g.pick("Relu", "Relu", "Relu", "LeakyRelu", "Tanh", "Sigmoid", "HardSwish"), x)


def _max_pool(g, x):
    return g.op("MaxPool", x, kernel_shape=[min(2, size) for size in x.dims[2:]])


def _average(g, x):
    match g.below(3):
        case 0:
            return g.op("GlobalAveragePool", x)
        case 1:
            return g.op("ReduceMean", x, axes=g.pick([2, 3], [1]))
    return g.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=g.below(2))


def _move(g, x):
    match g.below(3):
        case 0:
            return g.op("Transpose", x, perm=g.random.sample(range(4), 4))
        case 1:
            return g.op("Reshape", x, shape=g.random.sample(x.dims, 4))
    axis = g.below(4)
    return g.op("Slice", x, starts=[g.below(x.dims[axis])], ends=[99], axes=[axis])


_STEPS = (
    *(_rounded, _clip, _activation, _arithmetic, _convolution) * 2,
    *(_rounded_otherwise, _cast_and_back, _product, _linear_operator, _join, _max_pool, _average, _move),
)


def quantized_model(g):
    """A model, and a batch for it. Every value in it is an image."""
    g.opset = g.pick(14, 17, 19, 21, 21)
    made = [g.given(g.numbers.normal(0, 2, [g.pick(1, 2), *(g.pick(2, 3, 5) for _ in range(3))]).astype("f"))]
    while len(g.nodes) < 4 or g.chance(0.8):
        with suppress(Unfit):
            require(made[-1].size < 5000)
            made.append(g.pick(*_STEPS)(g, made[-1]))
            if g.chance(0.7):
                made.append(_rounded(g, made[-1]))
    outputs = dict.fromkeys([made[-1], *(g.pick(*made[1:]) for _ in range(g.usually(0, 1)))])
    inputs = [g.values[name] for name in g.inputs]
    graph = helper.make_graph(
        g.nodes,
        NAME,
        *(
            [helper.make_tensor_value_info(x.name, code(x.dtype), x.dims) for x in xs]
            for xs in (inputs, outputs)
        ),
        [numpy_helper.from_array(array, name) for name, array in g.constants.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", g.opset)]), g.inputs
