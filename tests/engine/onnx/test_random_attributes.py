"""Seeded draws from each intricate operator's attributes, against ONNX Runtime.

Each draw also runs wholly in C, and exports in both forms.
"""

import random

import numpy as np
import onnx
import pytest

from glowcfg.engine import ir
from tests.engine.onnx.support import (
    assert_close,
    assert_matches_oracle,
    exported,
    floats,
    imported,
    ints,
    normal,
    one_node,
    oracle,
)

DRAWS = 16


def some(rng, count, low, high):
    return [rng.randint(low, high) for _ in range(count)]


def window(rng, dilated=True):
    """An input's spatial sizes, a kernel that fits, and the other attributes."""
    rank = rng.randint(1, 3)
    kernel = some(rng, rank, 1, 3)
    attributes = {"strides": some(rng, rank, 1, 3)}
    if rng.random() < 0.3:
        attributes["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    else:
        attributes["pads"] = [rng.randrange(size) for size in kernel * 2]
        if dilated:
            attributes["dilations"] = some(rng, rank, 1, 2)
    return some(rng, rank, 5, 8), kernel, attributes


def conv(rng):
    sizes, kernel, attributes = window(rng)
    group, inputs, outputs = some(rng, 3, 1, 3)
    bias = rng.choice([None, normal(group * outputs)])
    operands = normal(2, group * inputs, *sizes), normal(group * outputs, inputs, *kernel), bias
    return one_node("Conv", *operands, group=group, fed=rng.choice([1, 3]), **attributes)


def conv_transpose(rng):
    sizes, kernel, attributes = window(rng)
    group, inputs, outputs = some(rng, 3, 1, 3)
    if "pads" in attributes and rng.random() < 0.4:
        del attributes["pads"]
        axes = zip(sizes, attributes["strides"], kernel, attributes["dilations"], strict=True)
        whole = ((size - 1) * stride + (taps - 1) * gap + 1 for size, stride, taps, gap in axes)
        attributes["output_shape"] = [size - rng.randint(0, 2) for size in whole]
    elif "pads" in attributes:
        attributes["output_padding"] = [rng.randrange(stride) for stride in attributes["strides"]]
    operands = (
        normal(2, group * inputs, *sizes),
        normal(group * inputs, outputs, *kernel),
        normal(group * outputs),
    )
    return one_node("ConvTranspose", *operands, group=group, **attributes)


def pool(op_type, rng, dilated=True, **extra):
    sizes, kernel, attributes = window(rng, dilated)
    ceil_mode = rng.randint(0, "pads" in attributes)
    return one_node(
        op_type, normal(2, 3, *sizes), kernel_shape=kernel, ceil_mode=ceil_mode, **attributes, **extra
    )


def max_pool(rng):
    return pool("MaxPool", rng, outputs=rng.randint(1, 2), storage_order=rng.randint(0, 1))


def average_pool(rng):
    counts_pads = rng.randint(0, 1)
    return pool("AveragePool", rng, dilated=not counts_pads, count_include_pad=counts_pads)


def lp_pool(rng):
    return pool("LpPool", rng, p=rng.randint(1, 3))


def resize(rng):
    mode = rng.choice(["nearest", "linear", "cubic"])
    transformations = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    ]
    attributes = {"mode": mode, "coordinate_transformation_mode": rng.choice(transformations)}
    if mode == "nearest":
        attributes["nearest_mode"] = rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    elif mode == "cubic":
        attributes |= {"cubic_coeff_a": rng.choice([-0.5, -0.75]), "exclude_outside": rng.randint(0, 1)}
    x = normal(2, 3, *some(rng, 2, 4, 14))
    if rng.random() < 0.5:
        return one_node("Resize", x, None, None, ints(2, 3, *some(rng, 2, 1, 30)), **attributes)
    return one_node(
        "Resize", x, None, floats(1, 1, *rng.choices([0.3, 0.5, 0.7, 1.5, 2, 3], k=2)), **attributes
    )


def old_resize(rng):
    mode, opset = rng.choice(["nearest", "linear"]), rng.choice([7, 9, 10])
    scales = [1.0, 1.0, *rng.choices([1.5, 2.0, 3.0] + [0.5, 0.6] * (opset == 10), k=2)]
    if opset == 7:
        return one_node("Upsample", normal(1, 2, 5, 7), scales=scales, mode=mode, opset=7)
    return one_node(
        "Upsample" if opset == 9 else "Resize", normal(1, 2, 5, 7), floats(*scales), mode=mode, opset=opset
    )


def grid_sample(rng):
    mode = rng.choice(["nearest", "linear", "cubic"])
    rank = 2 if mode == "cubic" else rng.randint(2, 3)
    operands = normal(2, 3, *some(rng, rank, 2, 6)), normal(2, *some(rng, rank, 1, 5), rank)
    padding = rng.choice(["zeros", "border", "reflection"])
    return one_node(
        "GridSample", *operands, fed=2, mode=mode, padding_mode=padding, align_corners=rng.randint(0, 1)
    )


def recurrent(rng):
    op_type, gates, functions = rng.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    ways, (steps, batch, width, hidden) = 1 + (direction == "bidirectional"), some(rng, 4, 1, 4)
    optional = [
        normal(ways, 2 * gates * hidden),
        np.int32(some(rng, batch, 1, steps)),
        normal(ways, batch, hidden),
    ]
    attributes = {"direction": direction, "hidden_size": hidden}
    if op_type == "LSTM":
        optional += [normal(ways, batch, hidden, seed=1), normal(ways, 3 * hidden)]
        attributes["input_forget"] = rng.randint(0, 1)
    if op_type == "GRU":
        attributes["linear_before_reset"] = rng.randint(0, 1)
    if rng.random() < 0.3:
        attributes["clip"] = 0.7
    if rng.random() < 0.3:
        attributes["activations"] = rng.choices(["Sigmoid", "Tanh", "Relu", "Softsign"], k=functions * ways)
    operands = [
        normal(steps, batch, width),
        *(normal(ways, gates * hidden, size, seed=2) for size in (width, hidden)),
    ]
    operands += [rng.choice([None, each]) for each in optional]
    return one_node(op_type, *operands, fed=rng.choice([1, 8]), outputs=2 + (op_type == "LSTM"), **attributes)


def slice_(rng):
    axes = rng.sample(range(-3, 0), rng.randint(1, 3))
    starts, ends = (rng.choices([-(2**63), -9, -3, -1, 0, 1, 2, 4, 9], k=len(axes)) for _ in range(2))
    steps = rng.choices([1, 1, 2, 3, -1, -2], k=len(axes))
    return one_node("Slice", normal(4, 5, 6), ints(*starts), ints(*ends), ints(*axes), ints(*steps))


def pad(rng):
    mode = rng.choice(["constant", "reflect", "edge", "wrap"])
    pads = ints(*some(rng, 6, 0 if mode == "wrap" else -1, 2))
    return one_node("Pad", normal(5, 6, 7), pads, np.float32(1.5), mode=mode)


def einsum(rng):
    sizes = dict(zip("abcde", some(rng, 5, 1, 4), strict=True))
    terms = ["".join(rng.choices("abcde", k=rng.randint(1, 3))) for _ in range(rng.randint(1, 3))]
    labels = sorted(set("".join(terms)))
    prefix = rng.choice(["", "..."])
    result = rng.choice(["", f"->{prefix}" + "".join(rng.sample(labels, rng.randint(0, len(labels))))])
    operands = [
        normal(*[2] * bool(prefix), *map(sizes.get, term), seed=seed) for seed, term in enumerate(terms)
    ]
    return one_node("Einsum", *operands, fed=3, equation=", ".join(prefix + term for term in terms) + result)


def matmul(rng):
    rows, depth, columns = some(rng, 3, 1, 4)
    lhs = rng.choice([(depth,), (rows, depth), (3, rows, depth), (2, 1, rows, depth), (1, rows, depth)])
    rhs = rng.choice([(depth,), (depth, columns), (3, depth, columns), (1, 1, depth, columns)])
    return one_node("MatMul", normal(*lhs), normal(*rhs, seed=1), fed=rng.randint(1, 2))


def reduction(rng):
    op_type = "Reduce" + rng.choice(
        ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]
    )
    axes, keepdims = rng.sample(range(-4, 0), rng.randint(1, 3)), rng.randint(0, 1)
    if rng.random() < 0.5:
        return one_node(op_type, normal(2, 3, 1, 5), axes=axes, keepdims=keepdims, opset=11)
    return one_node(op_type, normal(2, 3, 1, 5), rng.choice([None, ints(*axes)]), keepdims=keepdims)


def softmax(rng):
    op_type = rng.choice(["Softmax", "LogSoftmax", "Hardmax"])
    return one_node(op_type, normal(2, 3, 4), axis=rng.randint(-3, 2), opset=rng.choice([11, 13]))


def gather_or_scatter(rng):
    axis, data = rng.randint(-3, 2), normal(3, 4, 5)
    shape = some(rng, 3, 1, 3)
    indices = (
        ints(*some(rng, int(np.prod(shape)), -3, 2)).reshape(shape).astype(rng.choice([np.int32, np.int64]))
    )
    op_type = rng.choice(["Gather", "GatherElements", "ScatterElements"])
    if op_type != "ScatterElements":
        return one_node(op_type, data, indices, axis=axis, fed=rng.randint(1, 2))
    mode = rng.choice(["none", "add", "mul", "max", "min"])
    return one_node(op_type, data, indices, normal(*shape), axis=axis, reduction=mode, fed=3)


def ranking(rng):
    x, axis = normal(3, 4, 5).round(), rng.randint(-3, 2)  # with many ties
    if rng.random() < 0.5:
        return one_node("TopK", x, ints(rng.randint(1, 3)), axis=axis, largest=rng.randint(0, 1), outputs=2)
    options = {"keepdims": rng.randint(0, 1), "select_last_index": rng.randint(0, 1)}
    return one_node(rng.choice(["ArgMax", "ArgMin"]), x, axis=axis, **options)


FAMILIES = [
    *(conv, conv_transpose, max_pool, average_pool, lp_pool, resize, old_resize, grid_sample, recurrent),
    *(slice_, pad, einsum, matmul, reduction, softmax, gather_or_scatter, ranking),
]


def check(model, inputs):
    assert_matches_oracle(model, inputs)
    function = imported(model, inputs).function
    standard = exported(function, custom_ops=False)
    onnx.checker.check_model(standard, full_check=True)
    assert_close(oracle(standard, inputs), oracle(model, inputs))
    reloaded = imported(exported(function, custom_ops=True), inputs).function
    assert ir.graph_hash(reloaded) == ir.graph_hash(function)


@pytest.mark.parametrize("draw", FAMILIES)
def test_random_attributes(draw):
    for seed in range(DRAWS):
        model, inputs = draw(random.Random(seed))
        try:
            check(model, inputs)
        except Exception as error:
            error.add_note(f"seed {seed}: {onnx.printer.to_text(model.graph.node[0])}")
            raise
