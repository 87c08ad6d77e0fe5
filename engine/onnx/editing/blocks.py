"""Writing the weights of products in blocks of 4 or 8 bits, behind a DequantizeLinear."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import ml_dtypes
import numpy as np
from onnx import NodeProto, TensorProto

from glowcfg.engine.flags import flag_key
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.editing.editor import ModelEditor, attribute
from glowcfg.engine.reference.quantized import unpack_steps
from glowcfg.errors import SettingsError

_QUANTIZATION_WEIGHTS = flag_key("quantization.weights")

BLOCKED_PRODUCTS = ("Gemm", "MatMul")
_OPSET = 21  # the first with blocks
_STEPS = 127  # on each side of 0, in a block of an input


class Blocking(NamedTuple):
    products: Collection[str]
    bits: int
    size: int
    rounds_inputs: bool
    #: Each takes a matrix with a row for each output.
    scales: Callable[[Array], Array]
    packed_steps: Callable[[Array], Array]


def write_blocks(editor: ModelEditor, blocking: Blocking) -> None:
    editor.require_opset(_OPSET, _QUANTIZATION_WEIGHTS)
    types = editor.element_types()
    stored: dict[tuple[str, int], tuple[str, str, int]] = {}

    def visit(node: NodeProto) -> None:
        if node.op_type in BLOCKED_PRODUCTS and node.name in blocking.products:
            key = node.input[1], attribute(node, "transB", 0)
            if key not in stored:
                stored[key] = _stored(editor, node, blocking)
            steps, scales, depth = stored[key]
            node.input[1] = editor.op("DequantizeLinear", steps, scales, axis=0, block_size=blocking.size)
            if blocking.rounds_inputs:
                rows = (
                    editor.op("Transpose", node.input[0]) if attribute(node, "transA", 0) else node.input[0]
                )
                node.input[0] = _rounded(editor, rows, depth, blocking.size, types[node.input[0]])
            for each in node.attribute:
                if each.name == "transB" or (each.name == "transA" and blocking.rounds_inputs):
                    each.i = 0
        editor.put(node)

    editor.rewrite(visit)


def _stored(editor: ModelEditor, product: NodeProto, blocking: Blocking) -> tuple[str, str, int]:
    """The steps and scales as [inputs, outputs], which runtimes keep packed, and the count of inputs."""
    name = product.input[1]
    weight = editor.constant(name)
    if weight is None or weight.type.rank != 2:
        raise SettingsError(
            f"standard ONNX cannot hold the right factor of node '{product.name}' in blocks, since it is not "
            "one fixed matrix. Add the node to quantization.keep_float."
        )
    rows = weight.payload.array if attribute(product, "transB", 0) else weight.payload.array.T
    count, depth = rows.shape
    unsigned = unpack_steps(blocking.packed_steps(rows).reshape(count, -1), blocking.bits)[:, :depth]
    steps = np.ascontiguousarray(unsigned.T.astype(np.int16) - 2 ** (blocking.bits - 1), np.int8)
    quantized = editor.weight(f"{name}_quantized", steps, ml_dtypes.int4 if blocking.bits == 4 else np.int8)
    return quantized, editor.weight(f"{name}_scale", blocking.scales(rows).T), depth


def _rounded(editor: ModelEditor, rows: str, depth: int, size: int, type: int) -> str:
    """Each block of each row in multiples of its own largest magnitude over 127."""

    def integers(*values: int) -> str:
        return editor.weight(f"{rows}_blocks", values, np.int64)

    def number(value: float) -> str:
        return editor.weight(f"{rows}_steps", value, np.float32)

    whole = rows if type == TensorProto.FLOAT else editor.op("Cast", rows, to=TensorProto.FLOAT)
    if spare := -depth % size:
        whole = editor.op("Pad", whole, integers(0, spare), "", integers(-1))
    blocks = editor.op("Reshape", whole, integers(-1, size))
    step = editor.op("Div", editor.op("ReduceMax", editor.op("Abs", blocks), integers(1)), number(_STEPS))
    divisor = editor.op("Max", step, number(float(np.finfo(np.float32).tiny)))
    blocks = editor.op("Mul", editor.op("Round", editor.op("Div", blocks, divisor)), step)
    whole = editor.op("Reshape", blocks, editor.op("Shape", whole), allowzero=1)
    if spare:
        whole = editor.op("Slice", whole, integers(0), integers(depth), integers(-1))
    return whole if type == TensorProto.FLOAT else editor.op("Cast", whole, to=type)
