"""Conversion to float16. Nodes hand float16 straight to each other, so no pass is needed to tidy up."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.flags import FlagKey, flag_key
from glowcfg.engine.flags.fp16 import Fp16Flags
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.journal import Journal
from glowcfg.engine.precision.rebuilder import (
    VIEWS,
    copied,
    rebuild,
    rebuilt_trip,
    serving,
    succeeding,
    survivors,
)
from glowcfg.engine.precision.size_tensors import size_derived
from glowcfg.phrases import counted

_CLIP_TO_FP16 = flag_key("fp16.clip_to_fp16")
_CONVERT_CONSTANTS_TO_FP16 = flag_key("fp16.convert_constants_to_fp16")
_CONVERT_PLACEHOLDERS_TO_FP16 = flag_key("fp16.convert_placeholders_to_fp16")
_CONVERT_TO_FP16 = flag_key("fp16.convert_to_fp16")
_KEEP_FP32 = flag_key("fp16.keep_fp32")
_SKIP_BIAS_FP32_TO_FP16_CONVERT = flag_key("fp16.skip_bias_fp32_to_fp16_convert")
_SKIP_INPUTS_ON_CLIP_TO_FP16 = flag_key("fp16.skip_inputs_on_clip_to_fp16")

FLOAT16_MAX = 65504.0

_MOVES = (
    *VIEWS,
    ir.Concat,
    ir.Gather,
    ir.GatherND,
    ir.Embedding,
    ir.InsertTensor,
    ir.ChannelShuffle,
    ir.SpaceToDepth,
    ir.TopK,
    ir.Result,
)
# For each flag that acts here: what it did, and what is counted.
_EFFECTS = {
    _CONVERT_TO_FP16: ("converted {} to float16", "node"),
    _CLIP_TO_FP16: ("clipped {} to float16's range", "value"),
    _SKIP_INPUTS_ON_CLIP_TO_FP16: ("clipped {} on the way into converted nodes", "value"),
    _SKIP_BIAS_FP32_TO_FP16_CONVERT: ("kept the bias of {} in float32", "FullyConnected node"),
    _CONVERT_PLACEHOLDERS_TO_FP16: ("rounded {} to float16 for every reader", "input"),
    _CONVERT_CONSTANTS_TO_FP16: ("changed the rounding or clipping of {}", "constant"),
    _KEEP_FP32: ("kept {} in float32", "node"),
}


def convert_to_fp16(
    function: ir.Function,
    flags: Fp16Flags,
    kept: Collection[Node],
    computing: Collection[str],
    journal: Journal,
) -> None:
    """Convert all but the `kept` nodes. `computing` names the model's nodes that do arithmetic."""
    converter = _Converter(flags, kept, computing, size_derived(function))
    rebuild(function, converter.convert)
    for key, count in survivors(function, converter.made).items():
        effect, noun = _EFFECTS[key]
        journal.acted(key, effect.format(counted(count, noun)))


def _is_single(node: Node) -> bool:
    return node.type.kind is ElemKind.FLOAT


def _rounded(clips: bool, values: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(values.clip(-FLOAT16_MAX, FLOAT16_MAX) if clips else values, np.float16)


def _rounded_constant(constant: ir.Constant, clips: bool) -> ir.Constant:
    type = constant.type.with_kind(ElemKind.FLOAT16)
    payload = ir.Payload.derive(
        f"float16 {clips=}", partial(_rounded, clips), [constant.payload], type.nbytes
    )
    return succeeding(constant, ir.Constant(type, payload, layout=constant.layout))


class _Converter:
    """Gives each float32 value in two forms, and leaves it to its readers which of them are computed."""

    def __init__(
        self, flags: Fp16Flags, kept: Collection[Node], computing: Collection[str], sized: Collection[Node]
    ) -> None:
        self._flags, self._kept, self._computing, self._sized = flags, kept, computing, sized
        self._clips_inputs = flags.clip_to_fp16 and not flags.skip_inputs_on_clip_to_fp16
        self._halves: dict[Node, Node] = {}  # by the old node
        self._clipped_inputs: dict[Node, Node] = {}
        self._bounded: set[Node] = set()  # the new nodes that cannot be infinite
        self._constants: set[Node] = set()  # the old nodes that are constants, or views of one
        self.made: defaultdict[FlagKey, list[Node]] = defaultdict(list)

    def convert(self, node: Node, operands: Sequence[Node]) -> Node:
        """The form of `node` that has its old type."""
        if isinstance(node, ir.Constant | ir.Splat | ir.Touch | ir.Placeholder):
            return self._source(node) if _is_single(node) else node
        if not any(map(_is_single, (node, *node.operands))):
            return copied(node, operands)
        if isinstance(node, VIEWS) and self._only_serves(node):
            if node.input in self._constants:
                self._constants.add(node)
            self._halves[node] = self._moved(copied(node, [self._halves[node.input]]))
            return copied(node, operands)
        if node in self._sized:
            return self._as_constant(node, copied(node, operands))
        if isinstance(node, ir.Recurrence) and node not in self._kept:
            return self._loop(node, operands)
        if isinstance(node, ir.Result):
            is_converted = not (_is_single(operands[0]) or isinstance(node.source, ir.Recurrence))
        else:
            is_converted = self._is_eligible(node) and node not in self._kept
        return self._converted(node, operands) if is_converted else self._unconverted(node, operands)

    def _loop(self, loop: ir.Recurrence, operands: Sequence[Node]) -> Node:
        """Its body is converted. Between trips, float32 holds the rounded states."""
        states, count = len(loop.initial), len(loop.changing)
        known = dict(zip(loop.captured, operands[count:], strict=True))
        for each in filter(_is_single, loop.changing):
            known[each], self._halves[each] = each, serving(each, ir.ConvertTo(each, ElemKind.FLOAT16))
        results = rebuilt_trip(loop.opened(), known, self.convert)
        new = ir.Recurrence.around(operands[:states], operands[states:count], loop.changing, results)
        self.made[_CONVERT_TO_FP16].append(new)
        return succeeding(loop, new)

    def _only_serves(self, view: Node) -> bool:
        """Whether a view only lays out a constant, or another node's tensors. If so, it rounds nothing."""
        is_part = bool(view.origins) and all(name in self._computing for name in view.origins)
        return is_part or view.operands[0] in self._constants

    @staticmethod
    def _is_eligible(node: Node) -> bool:
        is_quantized = isinstance(node, ir.Computation) and node.operands[0].type.kind.is_quantized
        return not is_quantized and not isinstance(node, ir.Save | ir.BitCast)

    def _source(self, node: ir.Constant | ir.Splat | ir.Touch | ir.Placeholder) -> Node:
        flags, type = self._flags, node.type.with_kind(ElemKind.FLOAT16)
        half: Node
        match node:
            case ir.Placeholder():
                return self._input(node)
            case ir.Touch():
                half, clips = succeeding(node, ir.Touch(type)), False
            case ir.Splat():
                clips = flags.clip_to_fp16
                half = succeeding(node, ir.Splat(type, _rounded(clips, np.array(node.value)).item()))
            case ir.Constant():
                clips = flags.clip_to_fp16 and (flags.convert_constants_to_fp16 or self._clips_inputs)
                half = _rounded_constant(node, clips)
                if flags.clip_to_fp16 and not self._clips_inputs:
                    self.made[_CONVERT_CONSTANTS_TO_FP16].append(half)
        if clips:
            self._bounded.add(half)
            self.made[_CLIP_TO_FP16].append(half)
        self._constants.add(node)
        self._halves[node] = half
        return node

    def _as_constant(self, node: Node, copy: Node) -> Node:
        """It is worked out in float32, as a constant would have been, and only then rounded."""
        if _is_single(node) and not isinstance(node, ir.MultiResult):
            flags = self._flags
            clips = flags.clip_to_fp16 and (flags.convert_constants_to_fp16 or self._clips_inputs)
            exact = serving(node, ir.Clip(copy, -FLOAT16_MAX, FLOAT16_MAX)) if clips else copy
            self._halves[node] = serving(node, ir.ConvertTo(exact, ElemKind.FLOAT16))
            if clips:
                self._bounded.add(self._halves[node])
            self._constants.add(node)
        return copy

    def _input(self, node: ir.Placeholder) -> Node:
        half: Node = serving(node, ir.ConvertTo(node, ElemKind.FLOAT16))
        self._halves[node] = half
        if not self._flags.convert_placeholders_to_fp16:
            return node
        if self._clips_inputs:
            half = self._halves[node] = self._clipped_input(node)
        widened = serving(node, ir.ConvertTo(half, ElemKind.FLOAT))
        self.made[_CONVERT_PLACEHOLDERS_TO_FP16].append(half if self._clips_inputs else widened)
        return widened

    def _unconverted(self, node: Node, operands: Sequence[Node]) -> Node:
        if node not in self._kept:
            operands = [self._weight(node, *pair) for pair in zip(node.operands, operands, strict=True)]
        result = copied(node, operands)
        if node in self._kept and self._is_eligible(node):
            self.made[_KEEP_FP32].append(result)
        if _is_single(node) and not isinstance(node, ir.Save | ir.MultiResult):
            self._halves[node] = serving(node, ir.ConvertTo(result, ElemKind.FLOAT16))
        return result

    def _weight(self, reader: Node, old: Node, new: Node) -> Node:
        """What a node that cannot be converted reads: a constant has float16's precision all the same."""
        is_scale = old is getattr(reader, "scales", None)  # these are part of a type
        if not isinstance(old, ir.Constant) or not _is_single(old) or is_scale or old in self._kept:
            return new
        if self._flags.skip_bias_fp32_to_fp16_convert and isinstance(reader, ir.FullyConnected):
            self.made[_SKIP_BIAS_FP32_TO_FP16_CONVERT].append(new)
            return new
        if self._flags.convert_constants_to_fp16:
            new = serving(old, reference.fold(ir.ConvertTo(self._halves[old], ElemKind.FLOAT)))
        self.made[_CONVERT_CONSTANTS_TO_FP16].append(new)
        return new

    def _converted(self, node: Node, operands: Sequence[Node]) -> Node:
        moves = isinstance(node, _MOVES)
        narrow = self._clipped_input if self._clips_inputs and not moves else self._halves.__getitem__
        inputs = [
            narrow(old) if _is_single(old) and not isinstance(old, ir.MultiResult) else new
            for old, new in zip(node.operands, operands, strict=True)
        ]
        keeps_bias = self._flags.skip_bias_fp32_to_fp16_convert and isinstance(node, ir.FullyConnected)
        half = _in_float16(node, [*inputs[:2], operands[2]] if keeps_bias else inputs)
        self.made[_CONVERT_TO_FP16].append(half)
        if keeps_bias:
            self.made[_SKIP_BIAS_FP32_TO_FP16_CONVERT].append(half)
        if moves:
            self._moved(half)
        if not _is_single(node) or isinstance(node, ir.MultiResult):
            return half
        if isinstance(node, ir.Sigmoid | ir.Tanh):
            self._bounded.add(half)
        elif self._flags.clip_to_fp16 and not moves:
            half = self._clip(node, half)
        self._halves[node] = half
        return serving(node, ir.ConvertTo(half, ElemKind.FLOAT))

    def _moved(self, half: Node) -> Node:
        if all(each in self._bounded for each in half.operands if each.type.kind.is_float):
            self._bounded.add(half)
        return half

    def _clipped_input(self, old: Node) -> Node:
        half = self._halves[old]
        if half not in self._bounded and old not in self._clipped_inputs:
            self._clipped_inputs[old] = self._clip(old, half)
            self.made[_SKIP_INPUTS_ON_CLIP_TO_FP16].append(self._clipped_inputs[old])
        return self._clipped_inputs.get(old, half)

    def _clip(self, old: Node, half: Node) -> Node:
        clip = serving(old, ir.Clip(half, -FLOAT16_MAX, FLOAT16_MAX))
        self._bounded.add(clip)
        self.made[_CLIP_TO_FP16].append(clip)
        return clip


def _in_float16(node: Node, operands: Sequence[Node]) -> Node:
    """`node` on float16 operands, with a float16 result if it had a float32 one."""
    if not _is_single(node):
        return copied(node, operands)
    if isinstance(node, ir.SplitTables):
        return copied(node, operands, output_type=ir.SplitEmbeddingSparseType.EST_FLOAT16)
    if isinstance(node, ir.ScatterData) and node.mode is not ir.ScatterMode.REPLACE:
        # It accumulates in its result, which must therefore be float32 until the end.
        data, slices = (serving(node, ir.ConvertTo(each, ElemKind.FLOAT)) for each in operands[::2])
        return serving(node, ir.ConvertTo(copied(node, [data, operands[1], slices]), ElemKind.FLOAT16))
    changes = {"to": ElemKind.FLOAT16} if "to" in node.attribute_fields else {}
    return copied(node, operands, **changes)
