"""Writing int8 as QuantizeLinear and DequantizeLinear around the model's own nodes.

The integers are unsigned. On x86 without VNNI, ONNX Runtime's sums saturate where a factor is signed.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto

from glowcfg.engine.ir import Array, Quantization
from glowcfg.engine.onnx.editing.editor import ModelEditor, attribute

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_OPSET = 13  # the first with a scale for each channel
_UNSIGNED = 128
_BIAS_STEPS = 2**29


class Rounding(NamedTuple):
    results: Mapping[str, Quantization]  # by `NODE:INDEX`
    factors: Mapping[str, tuple[Quantization | None, ...]]  # of each product; None for a weight
    channelwise: bool
    rowwise: bool
    #: The scales of weights, from their lowest and highest values.
    scales: Callable[[Array, Array], Array]


class _Factor(NamedTuple):
    name: str
    scales: Array | None  # None if it stays float


def write_integers(editor: ModelEditor, rounding: Rounding) -> None:
    editor.require_opset(_OPSET, "int8")
    quantizer = _IntegerConverter(editor, rounding)
    editor.rewrite(quantizer.visit, quantizer.enter)


class _IntegerConverter:
    def __init__(self, editor: ModelEditor, rounding: Rounding) -> None:
        self._editor, self._rounding = editor, rounding
        self._types = editor.element_types()
        self._rounded: dict[tuple[str, Quantization], str] = {}
        self._stored: dict[tuple[str, int | None], tuple[list[str], Array]] = {}

    def enter(self, graph: GraphProto) -> None:
        self._rounded.clear()

    def visit(self, node: NodeProto) -> None:
        if any(each.HasField("g") for each in node.attribute):  # what its body made is out of reach here
            self._rounded.clear()
        if node.op_type in PRODUCTS and node.name in self._rounding.factors:
            self._product(node)
        results = list(node.output)
        found = [self._rounding.results.get(f"{node.name}:{index}") for index in range(len(results))]
        for index, name in enumerate(results):
            if found[index] and self._types.get(name) in (TensorProto.FLOAT, TensorProto.FLOAT16):
                node.output[index] = self._editor.fresh(f"{name}_unrounded")
        self._editor.put(node)
        for name, made, quantization in zip(results, node.output, found, strict=True):
            if quantization and made != name:
                self._rounded[name, quantization] = self._round(made, name, quantization, output=name)

    def _product(self, node: NodeProto) -> None:
        given = self._rounding.factors[node.name]
        lhs, rhs = (self._factor(node, index, given[index]) for index in (0, 1))
        node.input[0], node.input[1] = lhs.name, rhs.name
        is_plain = attribute(node, "alpha", 1) == attribute(node, "beta", 1) == 1
        if any(node.input[2:]) and is_plain and lhs.scales is not None and rhs.scales is not None:
            node.input[2] = self._bias(node.input[2], lhs.scales * rhs.scales)

    def _factor(self, node: NodeProto, index: int, quantization: Quantization | None) -> _Factor:
        name = node.input[index]
        if quantization:
            if (name, quantization) not in self._rounded:
                self._rounded[name, quantization] = self._round(name, name, quantization)
            return _Factor(self._rounded[name, quantization], np.array(quantization.scale, np.float32))
        weight = self._editor.constant(name)
        if weight is None:  # it follows the inputs' shapes, so no one scale is known to suit it
            return _Factor(name, None)
        axis = self._channel_axis(node, weight.type.rank) if index else None
        if (name, axis) not in self._stored:
            self._stored[name, axis] = self._store(name, weight.payload.array.astype(np.float32), axis)
        stored, scales = self._stored[name, axis]
        return _Factor(self._real(name, stored, axis=axis), scales)

    def _channel_axis(self, node: NodeProto, rank: int) -> int | None:
        if node.op_type == "Conv":
            return 0 if self._rounding.channelwise else None
        if node.op_type == "ConvTranspose":
            return 1 if self._rounding.channelwise else None
        return 1 - attribute(node, "transB", 0) if self._rounding.rowwise and rank == 2 else None

    def _store(self, name: str, values: Array, axis: int | None) -> tuple[list[str], Array]:
        others = tuple(each for each in range(values.ndim) if each != axis)
        scales = self._rounding.scales(np.asarray(values.min(others)), np.asarray(values.max(others)))
        steps = np.rint(values / np.expand_dims(scales, others)).clip(-128, 127) + _UNSIGNED
        return [
            self._editor.weight(f"{name}_quantized", steps, np.uint8),
            self._editor.weight(f"{name}_scale", scales),
            self._editor.weight(f"{name}_zero_point", np.full(scales.shape, _UNSIGNED), np.uint8),
        ], scales

    def _bias(self, name: str, scales: Array) -> str:
        """In the steps of the products that it joins, as integer kernels want it, unless it is too large."""
        bias = self._editor.constant(name)
        if bias is None or bias.type.rank != 1 or scales.size not in (1, bias.type.size):
            return name
        with np.errstate(all="ignore"):
            steps = np.rint(bias.payload.array / scales.astype(np.float64))
        if not (np.abs(steps) < _BIAS_STEPS).all():
            return name
        stored = [self._editor.weight(f"{name}_quantized", steps, np.int32)]
        stored.append(self._editor.weight(f"{name}_scale", scales))
        return self._real(name, stored, axis=0)

    def _round(self, value: str, like: str, quantization: Quantization, output: str = "") -> str:
        editor = self._editor
        scale = editor.weight(f"{like}_scale", quantization.scale, np.float32)
        zero = editor.weight(f"{like}_zero_point", quantization.offset + _UNSIGNED, np.uint8)
        if self._types[like] != TensorProto.FLOAT:
            value = editor.op("Cast", value, to=TensorProto.FLOAT)
        return self._real(like, [editor.op("QuantizeLinear", value, scale, zero), scale, zero], output)

    def _real(self, like: str, operands: list[str], output: str = "", axis: int | None = None) -> str:
        """The numbers that integers stand for, in the type of the model's value `like`."""
        if self._types[like] == TensorProto.FLOAT:
            return self._editor.op("DequantizeLinear", *operands, output=output, axis=axis)
        single = self._editor.op("DequantizeLinear", *operands, axis=axis)
        return self._editor.op("Cast", single, output=output, to=self._types[like])
