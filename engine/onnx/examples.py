"""The built-in models. They are small and have seeded weights, so they need no download."""

from collections.abc import Callable, Mapping

import numpy as np
import onnx
import onnx.parser

from glowcfg.engine.ir import Array, Dims

_HEADER = '<ir_version: 8, opset_import: ["" : 17]>'


def _model(text: str, weights: Mapping[str, Array]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(_HEADER + text)
    for node in model.graph.node:
        node.name = node.output[0]
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


def _layers(random: "np.random.Generator", **shapes: Dims) -> dict[str, Array]:
    """Weights of the given shapes, outputs first, scaled to keep activations near 1, and a bias for each."""
    weights = {}
    for name, dims in shapes.items():
        weights[f"{name}_w"] = random.normal(0, np.sqrt(1 / np.prod(dims[1:])), dims).astype(np.float32)
        weights[f"{name}_b"] = random.normal(0, 0.1, dims[0]).astype(np.float32)
    return weights


def cnn() -> onnx.ModelProto:
    """An image classifier with a batch normalisation and a residual block."""
    random = np.random.default_rng(0)
    weights = _layers(random, stem=(32, 3, 3, 3), conv1=(32, 32, 3, 3), conv2=(32, 32, 3, 3), head=(10, 32))
    for name in ("scale", "shift", "mean", "variance"):
        weights[name] = random.uniform(0.5, 1.5, 32).astype(np.float32)
    text = """
    cnn (float[1, 3, 32, 32] image) => (float[1, 10] probabilities) {
        stem = Conv <pads = [1, 1, 1, 1]> (image, stem_w, stem_b)
        norm = BatchNormalization (stem, scale, shift, mean, variance)
        stem_relu = Relu (norm)
        pool = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (stem_relu)
        conv1 = Conv <pads = [1, 1, 1, 1]> (pool, conv1_w, conv1_b)
        conv1_relu = Relu (conv1)
        conv2 = Conv <pads = [1, 1, 1, 1]> (conv1_relu, conv2_w, conv2_b)
        residual = Add (conv2, pool)
        block = Relu (residual)
        average = GlobalAveragePool (block)
        features = Flatten (average)
        head = Gemm <transB = 1> (features, head_w, head_b)
        probabilities = Softmax (head)
    }"""
    return _model(text, weights)


def dlrm() -> onnx.ModelProto:
    """A recommender: dense layers, four embedding tables with bags of ten rows, and their interactions."""
    random = np.random.default_rng(0)
    weights = _layers(random, bottom1=(64, 13), bottom2=(16, 64), top1=(64, 16 + 5 * 5), top2=(1, 64))
    weights |= {f"table{index}": random.normal(0, 0.1, (2000, 16)).astype(np.float32) for index in range(4)}
    weights |= {"bag_axis": np.array([1]), "stacked_shape": np.array([16, 5, 16])}
    bags = "".join(
        f"""
        rows{index} = Gather (table{index}, indices{index})
        bag{index} = ReduceSum <keepdims = 0> (rows{index}, bag_axis)"""
        for index in range(4)
    )
    indices = ", ".join(f"int64[16, 10] indices{index}" for index in range(4))
    text = f"""
    dlrm (float[16, 13] dense, {indices}) => (float[16, 1] probability) {{
        bottom1 = Gemm <transB = 1> (dense, bottom1_w, bottom1_b)
        bottom1_relu = Relu (bottom1)
        bottom2 = Gemm <transB = 1> (bottom1_relu, bottom2_w, bottom2_b)
        bottom = Relu (bottom2)
        {bags}
        features = Concat <axis = 1> (bottom, bag0, bag1, bag2, bag3)
        stacked = Reshape (features, stacked_shape)
        flipped = Transpose <perm = [0, 2, 1]> (stacked)
        dots = MatMul (stacked, flipped)
        interactions = Flatten (dots)
        joined = Concat <axis = 1> (bottom, interactions)
        top1 = Gemm <transB = 1> (joined, top1_w, top1_b)
        top1_relu = Relu (top1)
        top2 = Gemm <transB = 1> (top1_relu, top2_w, top2_b)
        probability = Sigmoid (top2)
    }}"""
    return _model(text, weights)


def overflow() -> onnx.ModelProto:
    """A layer with large activations, then an RMS normalisation. Their squares are beyond float16."""
    random = np.random.default_rng(0)
    weights = _layers(random, embed=(32, 16), head=(4, 32))
    weights["embed_w"] *= 200
    text = """
    overflow (float[8, 16] x) => (float[8, 4] scores) {
        embed = Gemm <transB = 1> (x, embed_w, embed_b)
        square = Mul (embed, embed)
        mean = ReduceMean <axes = [1]> (square)
        root = Sqrt (mean)
        norm = Div (embed, root)
        scores = Gemm <transB = 1> (norm, head_w, head_b)
    }"""
    return _model(text, weights)


EXAMPLES: dict[str, Callable[[], onnx.ModelProto]] = {"cnn": cnn, "dlrm": dlrm, "overflow": overflow}
