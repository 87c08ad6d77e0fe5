"""Quantizing a function to int8 from a profile.

Products are always worth it. Other nodes follow where their operands are integers already, so a value is
never rounded just to be added or moved.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from glowcfg.engine import ir, reference
from glowcfg.engine.flags import FlagKey, GlowConfig, flag_key
from glowcfg.engine.ir import ElemKind, Node, Quantization
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes.builders import rescaled, transposed
from glowcfg.engine.passes.patterns import is_constant
from glowcfg.engine.precision import parameters
from glowcfg.engine.precision.profiler import Ranges
from glowcfg.engine.precision.rebuilder import VIEWS, copied, rebuild, serving, succeeding
from glowcfg.engine.precision.size_tensors import require_constant, size_derived
from glowcfg.engine.precision.tensor_names import TensorNames
from glowcfg.engine.precision.weights import Weights
from glowcfg.errors import SettingsError
from glowcfg.phrases import counted

_ENABLE_QUANT_PARAM_CHANGES = flag_key("generic.enable_quant_param_changes")
_QUANTIZATION_CHANNELWISE = flag_key("quantization.channelwise")
_KEEP_FLOAT = flag_key("quantization.keep_float")
_LOAD_PROFILE = flag_key("quantization.load_profile")
_QUANTIZATION_ROWWISE = flag_key("quantization.rowwise")
_QUANTIZATION_SCHEMA = flag_key("quantization.schema")

_WITHOUT_KERNEL = (ir.Convolution3D, ir.ConvTranspose)
_PRODUCTS = (ir.Convolution, ir.FullyConnected, ir.MatMul, ir.BatchMatMul, *_WITHOUT_KERNEL)
_KEEP_SCALE = (*VIEWS, ir.MaxPool, ir.ResizeNearest, ir.ChannelShuffle, ir.SpaceToDepth)
_RESCALE = (ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min, ir.Relu, ir.Clip, ir.AvgPool, ir.BatchedReduceMean)
_EFFECTS = {
    _LOAD_PROFILE: ("quantized {} to int8", "node"),
    _QUANTIZATION_CHANNELWISE: ("gave {} a scale for each output channel", "convolution"),
    _QUANTIZATION_ROWWISE: ("gave {} a scale for each output", "matrix product"),
    _KEEP_FLOAT: ("left {} unquantized", "node"),
}


class Quantizer:
    def __init__(
        self, function: ir.Function, names: TensorNames, ranges: Ranges, weights: Weights, config: GlowConfig
    ) -> None:
        self._function, self._names, self._ranges, self._weights = function, names, ranges, weights
        self._flags, self._may_narrow = config.quantization, config.generic.enable_quant_param_changes
        # An output's extremes are often its whole meaning, as with a classifier's, so they are never cut off.
        self._outputs = {names.of(save.input) for save in function.saves}
        self._kept: Collection[Node] = ()
        self._exact: Collection[Node] = ()
        self._sized = size_derived(function)
        self._integers: dict[Node, Node] = {}  # for the old nodes that are now computed in int8
        self._rounded: dict[Node, Node] = {}  # for the old float nodes that a product reads
        self._counts: defaultdict[FlagKey, int] = defaultdict(int)
        self._effects: dict[FlagKey, str] = {}
        self._left_out: list[Node] = []

    def run(self, kept: Collection[Node], exact: Collection[Node], journal: Journal) -> None:
        """The user asks for the `kept` nodes to stay float, and the `exact` ones always do."""
        self._kept, self._exact = kept, exact
        self._function.has_chosen_scales = not any(node.type.kind.is_quantized for node in self._function)
        rebuild(self._function, self._convert)
        for key, count in self._counts.items():
            effect, noun = _EFFECTS[key]
            self._effects[key] = effect.format(counted(count, noun))
        if self._left_out and self._integers:
            products = f"{counted(len(self._left_out), 'product')}, first {self._left_out[0].label},"
            self._effects[_LOAD_PROFILE] += f"; {products} had no finite range and stayed float"
        for key, effect in self._effects.items():
            journal.acted(key, effect)

    def _convert(self, node: Node, operands: Sequence[Node]) -> Node:
        integers = None
        if self._is_candidate(node) and node not in self._exact:
            if node in self._kept:
                self._counts[_KEEP_FLOAT] += 1
            elif isinstance(node, _PRODUCTS):
                integers = self._product(node, operands)
            else:
                integers = self._follower(node, [self._integers[each] for each in node.operands])
        if integers is None:
            return copied(node, operands)
        self._counts[_LOAD_PROFILE] += 1
        self._integers[node] = succeeding(node, integers)
        return serving(node, ir.Dequantize(integers))

    def _is_candidate(self, node: Node) -> bool:
        if node.type.kind is not ElemKind.FLOAT or not all(each.type.size for each in (node, *node.operands)):
            return False
        if isinstance(node, _PRODUCTS):
            return not all(map(is_constant, node.operands[:2]))
        follows = isinstance(node, (*_KEEP_SCALE, *_RESCALE, ir.Concat))
        return follows and all(each in self._integers for each in node.operands)

    def _follower(self, node: Node, operands: Sequence[Node]) -> Node | None:
        if isinstance(node, _KEEP_SCALE):
            return node.with_operands(*operands)
        if not (quantization := self._for_result(node)):
            return None
        if not isinstance(node, ir.Concat):
            return copied(node, operands, quantization=quantization)
        joined = node.type.with_quantization(quantization)
        parts = (
            each if (part := rescaled(each, joined)) is each else serving(node, part) for each in operands
        )
        return node.with_operands(*parts)

    def _product(self, node: Node, operands: Sequence[Node]) -> Node | None:
        # No profile has the range of a tensor that is made of sizes.
        for operand in (each for each in node.operands[:2] if each in self._sized):
            require_constant(operand)
        constants = [_constant(each) for each in node.operands]
        factors = zip(node.operands[:2], operands, constants, strict=False)
        lhs, rhs = (constant or self._factor(node, old, new) for old, new, constant in factors)
        quantization = self._for_result(node)
        if not quantization:
            self._require_entry(node, node)
        if not (lhs and rhs and quantization and all(map(self._weights.are_finite, filter(None, constants)))):
            self._left_out.append(node)
            return None
        lhs = self._weights.whole(constants[0]) if constants[0] else lhs
        bias = (constants[2] or operands[2]) if len(operands) > 2 else None
        if isinstance(node, _WITHOUT_KERNEL):  # its values are rounded all the same, and summed in float32
            rounded = self._rounded_filter(constants[1]) if constants[1] else ir.Dequantize(rhs)
            reals = (serving(node, each) for each in (ir.Dequantize(lhs), rounded))
            return ir.Quantize(serving(node, node.with_operands(*reals, operands[2])), quantization)
        if constants[1] and (product := self._by_channel(node, lhs, constants[1], bias, quantization)):
            return product
        rhs = self._weights.whole(constants[1]) if constants[1] else rhs
        if isinstance(bias, ir.Constant):
            bias = self._weights.bias(bias, lhs.type.scale * rhs.type.scale)
        return copied(node, [lhs, rhs, bias] if bias else [lhs, rhs], quantization=quantization)

    def _by_channel(
        self, node: Node, input: Node, weights: ir.Constant, bias: Node | None, quantization: Quantization
    ) -> Node | None:
        bias = bias or serving(node, reference.fold(ir.Splat(node.type.with_dims(node.dims[-1]), 0)))
        if isinstance(node, ir.Convolution) and self._flags.channelwise:
            self._counts[_QUANTIZATION_CHANNELWISE] += 1
            steps, scales, offsets = self._weights.by_channel(weights)
            attributes: dict[str, Any] = node.attributes | {"quantization": quantization}
            return ir.ChannelwiseQuantizedConvolution(
                input, steps, bias, scales=scales, offsets=offsets, **attributes
            )
        if isinstance(node, ir.FullyConnected | ir.MatMul) and self._flags.rowwise:
            self._counts[_QUANTIZATION_ROWWISE] += 1
            rows = self._weights.by_channel(succeeding(weights, reference.fold(transposed(weights, (1, 0)))))
            return ir.RowwiseQuantizedFullyConnected(input, *rows, bias, quantization=quantization)
        return None

    def _rounded_filter(self, filter: ir.Constant) -> Node:
        if not self._flags.channelwise:
            return reference.fold(ir.Dequantize(self._weights.whole(filter)))
        self._counts[_QUANTIZATION_CHANNELWISE] += 1
        steps, scales, _ = self._weights.by_channel(filter)
        column = ir.Reshape(scales, (*scales.dims, *(1,) * (filter.type.rank - 1)))
        return reference.fold(ir.Mul(ir.Dequantize(steps), ir.Broadcast(column, filter.dims)))

    def _factor(self, reader: Node, old: Node, new: Node) -> Node | None:
        if old not in self._integers and old not in self._rounded:
            if not (bounds := self._range(old)):
                self._require_entry(reader, old)
                return None
            self._rounded[old] = serving(reader, ir.Quantize(new, self._choose(*bounds)))
        return self._integers.get(old) or self._rounded[old]

    def _require_entry(self, product: Node, value: Node) -> None:
        if name := self._names.of(value):
            raise SettingsError(
                f"{self._ranges.path} has no range for '{name}', which {product.label} needs. Profile the "
                "model on inputs that give it finite values, or list the node in quantization.keep_float."
            )

    def _for_result(self, node: Node) -> Quantization | None:
        """A node whose result is only clipped spends no steps on values that would be cut off."""
        bounds, last = self._range(node), node
        while self._function.has_one_use(last):
            (last,) = self._function.users(last)
            if not isinstance(last, ir.Reshape | ir.Transpose):
                break
        is_clipped = last is not node and isinstance(last, ir.Relu | ir.Clip) and last not in self._kept
        if bounds and is_clipped and (narrow := self._range(last)) and narrow != bounds:
            if self._may_narrow:
                return self._choose(*narrow)
            self._effects[_ENABLE_QUANT_PARAM_CHANGES] = "kept the whole range of clipped results"
        return self._choose(*bounds) if bounds else None

    def _choose(self, low: float, high: float) -> Quantization:
        quantization = parameters.choose(self._flags.schema, low, high)
        if quantization != parameters.choose("asymmetric", low, high):
            self._effects[_QUANTIZATION_SCHEMA] = f"chose {self._flags.schema} scales and offsets"
        return quantization

    def _range(self, node: Node) -> tuple[float, float] | None:
        while not (bounds := self._own_range(node)) and isinstance(node, VIEWS):
            node = node.input
        if bounds:
            return bounds
        # A pass has joined several of the model's tensors, or has merged the nodes that made them.
        parts = node.inputs if isinstance(node, ir.Concat) else list(self._function.users(node))
        is_whole = isinstance(node, ir.Concat) or all(isinstance(each, ir.Slice) for each in parts)
        known = [bounds for each in parts if (bounds := self._own_range(each))]
        if not is_whole or len(known) < len(parts):
            return None
        return min(low for low, _ in known), max(high for _, high in known)

    def _own_range(self, node: Node) -> tuple[float, float] | None:
        name = self._names.of(node)
        return self._ranges.of(name, whole=name in self._outputs) if name else None


def _constant(node: Node) -> ir.Constant | None:
    """The value of a weight, even if no pass has folded the nodes that lay it out."""
    if isinstance(node, ir.Constant):
        return node
    return serving(node, reference.fold(node)) if is_constant(node) else None
