"""What the precision settings make of a model: which nodes become narrow, and how much work that is."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import isnan
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends import DeviceBackend
from glowcfg.engine.diagnosis.baseline import imported, model_name
from glowcfg.engine.ir import Array, ElemKind, Node, Quantization
from glowcfg.engine.onnx import Model
from glowcfg.engine.partition.cost import operations
from glowcfg.engine.passes import optimize
from glowcfg.engine.precision import Precision
from glowcfg.engine.precision.fp16 import FLOAT16_MAX
from glowcfg.engine.precision.rebuilder import VIEWS
from glowcfg.engine.precision.tensor_names import TensorNames

_WIDE = (ElemKind.FLOAT, ElemKind.FLOAT64)
_PLUMBING = (*VIEWS, ir.Storage, ir.Save, ir.Result, ir.ConvertTo, ir.Quantize, ir.Dequantize)


class Narrow(NamedTuple):
    """A node of the configured graph that has given up precision."""

    name: str  # the model's node that speaks for it
    origins: tuple[str, ...]  # all those that passes have merged into it
    is_quantized: bool  # if not, it is in float16


class Shares(NamedTuple):
    """How much is narrow. A share is None if the model has no products, or no weights."""

    arithmetic: float | None  # of the products' and convolutions' operations
    weights: float | None  # of the weights' bytes, as the model has them
    weight_bytes: int  # what all the weights then take, which is most of an exported file


class ClippedConstant(NamedTuple):
    node: str  # that reads it
    value: float  # the furthest from 0


class _SettledError(Exception):
    """The passes that come later are of no interest here."""


class Choices:
    """The graph for one batch, at the moment when its precision has just been settled."""

    def __init__(self, model: Model, inputs: Mapping[str, Array], backend: DeviceBackend) -> None:
        self.function = function = imported(model, inputs)
        #: The model's nodes that do arithmetic on what the inputs hold.
        self.computing = {
            name for node in _varying(function) if isinstance(node, ir.Computation) for name in node.origins
        }
        #: The int8 types that a profile gave to results, by the profile's names, and to products' factors.
        self.results: dict[str, Quantization] = {}
        self.factors: dict[str, tuple[Quantization | None, ...]] = {}
        #: The quantized tables, by the data of the weights that they stand for.
        self.tables: dict[ir.Payload, ir.Constant] = {}
        self._products = {model_name(node) for node in function if operations(node)}
        self._names = TensorNames(function)
        config, journal = backend.config, backend.journal
        self._flags = config.fp16
        conversion = Precision(model, config, journal).begin(function, backend.target)

        def settle() -> bool:
            self._before = list(function.in_order())
            function.listeners += [self._note_rounding, self._note_table]
            conversion.settle()
            raise _SettledError

        with suppress(_SettledError):
            optimize(function, config, backend.target, journal, precision=settle)
        conversion.finish()
        self._working = [node for node in _varying(function) if not isinstance(node, _PLUMBING)]

    @property
    def narrow(self) -> list[Narrow]:
        """In the graph's order. What only follows a quantized product, and the model's own, are left out."""
        own = {model_name(node) for node in self._before if _reads_integers(node)}
        own -= _rounding_inputs(self._working) - _rounding_inputs(self._before)
        found: dict[str, Narrow] = {}
        for node in filter(self._rounds, _varying(self.function)):
            name, is_quantized = self._chief(node), _reads_integers(node)
            if model_name(node) not in own if is_quantized else _is_half(node):
                earlier = found.get(name, Narrow(name, (), False))
                origins = tuple(dict.fromkeys(earlier.origins + node.origins))
                found[name] = Narrow(name, origins, is_quantized or earlier.is_quantized)
        for node in filter(operations, self._before):  # some are rounded to int8, and summed in float32
            if (name := self._chief(node)) in self.factors:
                found[name] = Narrow(name, node.origins, True)
        return list(found.values())

    @property
    def wide(self) -> set[str]:
        """The model's nodes that are not known to be rounded to float16, each by itself.

        Of several that passes made one, only the result is rounded. Beside a product that hardly matters.
        """
        halved, wide, in_products = set[str](), set[str](), self.merged_into_products
        for node in self._working:
            is_merged = len(self.computing.intersection(node.origins)) > 1 and in_products.isdisjoint(
                node.origins
            )
            if _is_half(node) and not is_merged:
                halved.update(node.origins)
            elif any(_is_real(each) for each in (node, *node.operands)):
                wide.update(self.computing.intersection(node.origins) if _is_half(node) else node.origins)
        return wide | (self.computing - halved)

    @property
    def merged_into_products(self) -> set[str]:
        return {name for node in self._before if operations(node) for name in node.origins}

    @property
    def blocked(self) -> set[str]:
        """The model's nodes that went into products whose weights the settings put in blocks."""
        own = {name for node in self._before if _reads_integers(node) for name in node.origins}
        return {
            name for node in self.function.of_kind(ir.BlockQuantizedMatMul) for name in node.origins
        } - own

    @property
    def shares(self) -> Shares:
        work = sum(map(operations, self._before))
        wide_work = sum(operations(node) for node in self.function if _is_wide_product(node))
        weights = [node for node in self._before if isinstance(node, ir.Constant) and node.type.kind.is_float]
        held = sum(node.type.nbytes for node in weights)
        wide_held = sum(node.type.nbytes for node in weights if self._stays_wide(node))
        stored = sum(node.type.nbytes for node in self.function.of_kind(ir.Constant))
        return Shares(1 - wide_work / work if work else None, 1 - wide_held / held if held else None, stored)

    @property
    def clipped_constants(self) -> list[ClippedConstant]:
        """Under clipping: those beyond float16's range that a converted node reads."""
        halved = {model_name(node) for node in self._working if _is_half(node)}
        flags = self._flags
        clips_weights = flags.convert_constants_to_fp16 or not flags.skip_inputs_on_clip_to_fp16
        found: dict[ClippedConstant, None] = {}
        for node in self._before:
            if model_name(node) not in halved or isinstance(node, VIEWS):
                continue
            for operand in map(_beneath_views, node.operands):
                if isinstance(operand, ir.Constant) and not clips_weights:
                    continue
                if operand.type.kind is ElemKind.FLOAT and abs(value := _extreme(operand)) > FLOAT16_MAX:
                    found[ClippedConstant(self._chief(node), value)] = None
        return list(found)

    def _rounds(self, node: Node) -> bool:
        """A view or a cast rounds only where it is a node of the model's own."""
        if isinstance(node, ir.ConvertTo):
            return not node.input.type.kind.is_float
        if isinstance(node, VIEWS):
            return self.computing.isdisjoint(node.origins)
        return not isinstance(node, _PLUMBING)

    def _chief(self, node: Node) -> str:
        """Of the nodes that passes have merged, the product or else the first that computes."""
        for names in self._products, self.computing:
            if found := [name for name in node.origins if name in names]:
                return found[0]
        return model_name(node)

    def _stays_wide(self, weight: Node) -> bool:
        if weight not in self.function:
            return False
        widenings = (each for each in self.function.users(weight) if isinstance(each, ir.ConvertTo))
        return any(each.type.kind in _WIDE for each in (weight, *widenings))

    def _note_table(self, old: Node, new: Node) -> None:
        lookup = _beneath_views(new)
        if not isinstance(lookup, ir.RowwiseBags) or not isinstance(fused := lookup.operands[0], ir.Constant):
            return
        if isinstance(table := old.operands[0], ir.Constant) and table is not fused:
            # The type of its scales may change afterwards, which makes yet another table.
            sources = [payload for payload, each in self.tables.items() if each is table]
            self.tables |= dict.fromkeys(sources or [table.payload], fused)

    def _note_rounding(self, old: Node, new: Node) -> None:
        if isinstance(old, ir.Dequantize) or not isinstance(new, ir.Dequantize):
            return
        integers = new.input
        if (name := self._names.of(old)) and integers.type.quantization:
            self.results[name] = integers.type.quantization
        if operations(old):
            # A product without an integer kernel stands between conversions.
            product = integers.input if isinstance(integers, ir.Quantize) else integers
            factors = (
                each.input if isinstance(each, ir.Dequantize) else each for each in product.operands[:2]
            )
            found = tuple(
                None if isinstance(each, ir.Constant) else each.type.quantization for each in factors
            )
            self.factors |= dict.fromkeys(self.computing.intersection(old.origins), found)


def _varying(function: ir.Function) -> list[Node]:
    varying: dict[Node, None] = dict.fromkeys(function.inputs)
    for node in function.in_order():
        if any(operand in varying for operand in node.operands):
            varying[node] = None
    return list(varying)


def _rounding_inputs(nodes: Iterable[Node]) -> set[str]:
    products = (node for node in nodes if isinstance(node, ir.BlockQuantizedMatMul))
    return {model_name(node) for node in products if node.rounds_input}


def _is_half(node: Node) -> bool:
    return any(each.type.kind is ElemKind.FLOAT16 for each in (node, *node.operands))


def _is_real(node: Node) -> bool:
    return node.type.kind.is_float or node.type.kind.is_quantized


def _is_wide_product(node: Node) -> bool:
    return bool(operations(node)) and node.operands[1].type.kind in _WIDE


def _reads_integers(node: Node) -> bool:
    """Whether it is a product or a lookup on quantized values."""
    if isinstance(node, ir.BlockQuantizedMatMul) or any(
        each.type.kind in ir.FUSED_ROWS for each in node.operands
    ):
        return True
    return bool(operations(node)) and not node.operands[1].type.kind.is_float


def _beneath_views(node: Node) -> Node:
    while isinstance(node, VIEWS):
        node = node.input
    return node


def _extreme(node: Node) -> float:
    """A constant's value that is furthest from 0."""
    if isinstance(node, ir.Splat):
        return 0.0 if isnan(node.value) else float(node.value)
    if not isinstance(node, ir.Constant):
        return 0.0
    ends = (reduce.reduce(node.array, None, initial=0) for reduce in (np.fmin, np.fmax))
    return float(max(ends, key=abs))
