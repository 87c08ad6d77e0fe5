"""A sample again, as an exporter with dynamic axes would have written it, with inputs of several sizes."""

import random
from dataclasses import replace
from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.fuzz.graphs.builder import AROUND_VECTORS, code

#: The operators whose integer operands, after the first, are sizes.
_SIZED = {"Reshape", "Expand", "Slice", "Tile", "Pad", "Resize", "Split", "TopK", "ConstantOfShape", "Range"}
_MAX_SIZE = 400_000


def opened(sample, seed):
    """None if it has no size to open. Sizes that were equal stay so, as most operators need them to."""
    choose, batch = random.Random(seed), sample.batches[0]
    present = sorted({size for array in batch.values() for size in array.shape if size > 1})
    if not (sample.is_standard and present):
        return None
    varied = choose.sample(present, min(len(present), choose.choice([1, 1, 2, 3])))
    model = onnx.ModelProto.FromString(sample.model.SerializeToString())
    homes = {
        size: (name, axis) for name, x in batch.items() for axis, size in enumerate(x.shape) if size in varied
    }
    if model.opset_import[0].version >= 9:
        _compute_shapes(model.graph, homes, choose)
    batch = batch | (_weights_as_inputs(model.graph, varied) if choose.random() < 0.6 else {})
    is_named = choose.random() < 0.7
    del model.graph.input[:]
    for name, array in batch.items():
        dims = [(f"n{size}" if is_named else None) if size in varied else size for size in array.shape]
        model.graph.input.append(helper.make_tensor_value_info(name, code(array.dtype), dims))
    sizes = [{size: size + 1 for size in varied}, {size: 2 * size for size in varied}]
    odd = (0, 1, 1, 2, 3, *present, *present, *choose.sample(AROUND_VECTORS, 3))
    sizes += [{size: choose.choice(odd) for size in varied} for _ in range(2)]
    others = [each for each in (_resized(batch, each) for each in sizes) if each]
    return replace(sample, model=model, batches=[batch, *others], ill_scaled=[], has_peer=False, varies=True)


def _resized(batch, sizes):
    dims = {name: [sizes.get(size, size) for size in array.shape] for name, array in batch.items()}
    if any(prod(each) > _MAX_SIZE for each in dims.values()):
        return None
    return {name: np.resize(array, dims[name]) for name, array in batch.items()}


def _weights_as_inputs(graph, varied):
    """Those that have to change their size with the inputs."""
    read, arrays = {name for node in graph.node for name in node.input}, {}
    for tensor in list(graph.initializer):
        is_float = tensor.data_type in (
            onnx.TensorProto.FLOAT,
            onnx.TensorProto.FLOAT16,
            onnx.TensorProto.DOUBLE,
        )
        is_scales = any(
            node.op_type in ("Resize", "Upsample") and tensor.name in node.input[1:] for node in graph.node
        )
        if is_float and not is_scales and tensor.name in read and set(tensor.dims) & set(varied):
            arrays[tensor.name] = numpy_helper.to_array(tensor)
            graph.initializer.remove(tensor)
    return arrays


def _compute_shapes(graph, homes, choose):
    """Where a constant looks as if it followed from a size, it is now worked out from that size."""
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    added = []

    def make(kind, *operands, **attributes):
        names = [each if isinstance(each, str) else make("Constant", value=_list(each)) for each in operands]
        added.append(helper.make_node(kind, names, [f"s{len(added)}"], **attributes))
        return added[-1].output[0]

    def formula(value):
        for size, (name, axis) in homes.items():
            if (
                value == size
                or (value and value % size == 0)
                or abs(value - size) == 1
                or value == size // 2 > 1
            ):
                dim = make("Gather", make("Shape", name), axis)
                if value % size == 0:
                    return make("Mul", dim, value // size) if abs(value) < 2**31 else value
                return make("Add", dim, value - size) if abs(value - size) == 1 else make("Div", dim, 2)
        return value

    def margin(value):
        """One that is 0 at some sizes, as when a model pads up to a multiple."""
        size, (name, axis) = choose.choice(sorted(homes.items()))
        remainder = make("Mod", make("Gather", make("Shape", name), axis), 3)
        return make("Add", remainder, value - size % 3)

    for node in (node for node in graph.node if node.op_type in _SIZED):
        for at, name in enumerate(node.input):
            array = constants.get(name)
            is_sizes = array is not None and array.dtype == np.int64 and array.ndim == 1 and array.size
            is_shaping = (at or node.op_type == "ConstantOfShape") and not (
                node.op_type in ("Slice", "Pad") and at > 2
            )
            if is_sizes and is_shaping and choose.random() < 0.9:
                parts = [formula(value) if abs(value) > 1 else value for value in array.tolist()]
                if node.op_type == "Pad" and at == 1:
                    parts = [margin(each) if type(each) is int and each else each for each in parts]
                if any(isinstance(part, str) for part in parts):
                    node.input[at] = make("Concat", *parts, axis=0)
    nodes = [*added, *graph.node]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _list(value):
    return numpy_helper.from_array(np.array([value], np.int64))
