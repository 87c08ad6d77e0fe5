"""Short ways to build a graph, run it, and say what it looks like."""

from dataclasses import replace

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.reference.quantization import real, stored

_rng = np.random.default_rng(0)


def x(*dims, kind=ElemKind.FLOAT, name="x"):
    return ir.Placeholder(ir.Type(kind, dims)).named(name)


def y(*dims, kind=ElemKind.FLOAT):
    return x(*dims, kind=kind, name="y")


def i8(scale, offset=0):
    return ir.Quantization(ElemKind.INT8Q, scale, offset)


def q(*dims, scale=0.125, offset=0, name="q"):
    """A quantized input. By default it spans -16 to 15.875."""
    return ir.Placeholder(ir.Type(ElemKind.INT8Q, dims, scale, offset)).named(name)


def weights(*dims, dtype=np.float32):
    return ir.Constant.of(_rng.uniform(0.5, 1.5, dims) * _rng.choice([-1, 1], dims), dtype)


def quantized_weights(*dims):
    return reference.fold(ir.Quantize(weights(*dims), i8(1 / 64)))


def const(values, dtype=np.float32):
    return ir.Constant.of(values, dtype)


def splat(like, value):
    return ir.Splat(like.type, value)


def with_splat(kind, node, value):
    return kind(node, splat(node, value))


def with_broadcast(kind, node, other):
    return kind(node, ir.Broadcast(other, node.dims))


def T(node, *shuffle):
    return ir.Transpose(node, shuffle or tuple(reversed(range(node.type.rank))))


def R(node, *dims):
    return ir.Reshape(node, dims)


def cut(node, axis, start, size):
    starts = ir.with_axis((0,) * node.type.rank, axis, start)
    return ir.Slice(node, starts, ir.with_axis(node.dims, axis, size))


def cat(axis, *nodes):
    return ir.Concat(nodes, axis)


def conv(image, outputs=3, kernel=2, kind=ir.Convolution, strides=(), pads=(), dilations=(), **options):
    window = ir.Window.of((kernel,) * (image.type.rank - 2), strides, pads, dilations)
    shape = (outputs, *window.kernels, image.dims[-1] // options.get("group", 1))
    if image.type.kind.is_quantized:
        return kind(image, quantized_weights(*shape), quantized_weights(outputs), window, **options)
    dtype = image.type.dtype
    return kind(image, weights(*shape, dtype=dtype), weights(outputs, dtype=dtype), window, **options)


def batch_norm(node, axis=-1, **changes):
    axis %= node.type.rank
    scale, bias, mean, deviation = (weights(node.dims[axis]) for _ in range(4))
    return replace(
        ir.BatchNormalization(node, scale, bias, mean, const(deviation.array**2), axis, 1e-3), **changes
    )


def layer_norm(node, axes=1):
    scale, bias = (weights(*node.dims[-axes:], dtype=node.type.dtype) for _ in range(2))
    return ir.LayerNormalization(node, scale, bias, 1e-5)


def function_of(*outputs, name="f"):
    """A function of its own nodes, so that editing it leaves `outputs` as they are."""
    function, copies = ir.Module().create_function(name), {}
    for node in ir.post_order(outputs):
        copies[node] = node.with_operands(*map(copies.get, node.operands)).named(node.name)
    for number, output in enumerate(outputs):
        function.save(copies[output], f"out{number}")
    return function


def shape_of(function):
    """The outputs as nested kinds: `Add(x, C)`, with inputs by name and C for a Constant."""

    def spelt(node):
        if isinstance(node, ir.Storage):
            return "C" if isinstance(node, ir.Constant) else node.name
        return f"{node.kind}({', '.join(map(spelt, node.operands))})" if node.operands else node.kind

    return "; ".join(spelt(save.input) for save in sorted(function.saves, key=lambda save: save.output.name))


def random_inputs(function, seed=0, with_nan=False):
    rng, inputs = np.random.default_rng(seed), {}
    for node in function.inputs:
        type = node.type
        if type.kind.is_float:
            values = rng.normal(0, 3, type.dims)
            if with_nan and type.size:
                values.flat[rng.integers(type.size)] = np.nan
        elif type.kind.is_quantized:
            values = real(rng.integers(-128, 128, type.dims), type)
        else:
            values = rng.integers(-9, 10, type.dims)
        inputs[node.name] = stored(values, type)
    return inputs


def run(function, inputs):
    """The outputs by name, as the real numbers that the caller gets."""
    bound = {node: reference.from_host(node, inputs[node.name]) for node in function.inputs}
    outputs = [save.output for save in function.saves]
    results = zip(outputs, reference.evaluate_graph(function.saves, bound), strict=True)
    return {
        out.name: real(reference.to_host(out, array), out.host_type or out.type) for out, array in results
    }


def assert_same_outputs(original, edited, error=0.0, seed=0):
    """They agree to float32 rounding, or to within `error`, and keep each NaN."""
    for with_nan in (False, True):
        inputs = random_inputs(original, seed, with_nan)
        expected, found = run(original, inputs), run(edited, inputs)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape)
            if values.dtype.kind != "f":
                np.testing.assert_array_equal(found[name], values)
                continue
            largest = np.abs(values[np.isfinite(values)]).max(initial=1)
            np.testing.assert_allclose(found[name], values, rtol=0, atol=error + 1e-5 * largest)
