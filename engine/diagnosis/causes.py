"""Says how a node goes wrong, once it is known which one does."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.diagnosis.baseline import model_name
from glowcfg.engine.diagnosis.differences import difference
from glowcfg.engine.diagnosis.trace import Trace
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.precision.fp16 import FLOAT16_MAX
from glowcfg.engine.reference.quantization import real, real_range

Cause: TypeAlias = Literal[
    "overflow", "clipping", "underflow", "NaN", "constant out of range", "rounding", "wrong result"
]

_SMALLEST_NORMAL = float(np.finfo(np.float16).smallest_normal)
_GROSS = 0.02  # a relative error that float16's rounding cannot make within its range
_NOISE = 1e-4  # and one that float32's does not
_CLIPPED_STEPS = 4
_BLOCK = 1 << 18
_LIMIT = f"float16 ends at {FLOAT16_MAX:g}"


class Fault(NamedTuple):
    tensor: Node  # of the model as written
    cause: Cause
    detail: str  # a sentence about "it"

    @property
    def node(self) -> str:
        return model_name(self.tensor)


def peak(values: Array) -> float:
    """The finite value that is furthest from 0."""
    found = 0.0
    flags = ["external_loop", "buffered", "zerosize_ok"]
    for block in np.nditer(values, flags, op_dtypes=[np.float64], buffersize=_BLOCK):  # type: ignore[arg-type]
        finite = np.where(np.isfinite(block), block, 0)
        found = max(found, float(finite.max()), float(finite.min()), key=abs)
    return found


def is_beyond_float16(node: Node, values: Array) -> bool:
    return node.type.kind.is_float and abs(peak(values)) > FLOAT16_MAX


def beyond(values: Array) -> str:
    return f"reaches {_figure(peak(values))}, and {_LIMIT}"


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def _evaluated(nodes: Sequence[Node], known: Mapping[Node, Array]) -> dict[Node, Array]:
    values = dict(known)
    for node in (node for node in nodes if node not in values):
        values[node] = reference.evaluate(node, *(values[operand] for operand in node.operands))
    return {node: value for node, value in values.items() if not isinstance(node, ir.MultiResult)}


class Scene:
    """The few nodes that lead from earlier tensors to this one, as the model has them and as configured.

    Both start from the configured graph's values, so whatever differs at the end was made here.
    """

    def __init__(
        self, trace: Trace, tensor: Node, earlier: Sequence[Node], excess_with: Callable[[Array], float]
    ) -> None:
        """`excess_with` gives the outputs' error, in tolerances, if the tensor has some value."""
        self._tensor, self._excess_with, self._baseline = tensor, excess_with, trace.baseline
        self._flags, self._rounds_products = trace.config.fp16, trace.config.cpu.matmul_precision == "bf16"
        self._rounds_weights = trace.config.quantization.weights != "float"
        self._found = trace.tensors([tensor])[tensor]

        known = set(earlier)
        self._written = ir.post_order([tensor], skip=known.__contains__)
        edge = [each for node in self._written for each in node.operands if each in known]
        inputs = {node: value for node, value in self._baseline.inputs.items() if node in self._written}
        self._exact = _evaluated(self._written, trace.tensors(edge) | inputs)

        before = set(ir.post_order(trace.probes[each].core for each in earlier))
        before = {node for node in before if node.operands and not isinstance(node, ir.MultiResult)}
        self._configured = ir.post_order([trace.probes[tensor].core], skip=before.__contains__)
        edge = [each for node in self._configured for each in node.operands if each in before]
        edge += [node for node in self._configured if isinstance(node, ir.Placeholder)]
        self._actual = _evaluated(self._configured, trace.values(edge))
        # Passes may have merged several of the model's nodes. The first that computes speaks for them.
        computing = (node for node in self._written if isinstance(node, ir.Computation))
        self._chief = next((node for node in computing if node in self._baseline.varying), tensor)
        self._halves = [node for node in self._actual if node.type.kind is ElemKind.FLOAT16]

    def fault(self) -> Fault:
        findings = self._too_large, self._too_small, self._saturated, self._not_a_number, self._flushed
        with np.errstate(all="ignore"):
            return next((fault for finding in findings for fault in finding()), None) or self._inexact()

    def _too_large(self) -> Iterator[Fault]:
        if not any((np.abs(self._actual[node]) >= FLOAT16_MAX).any() for node in self._halves):
            return
        how: Cause = "clipping" if self._flags.clip_to_fp16 else "overflow"
        for node, values in self._exact.items():
            if is_beyond_float16(node, values):
                if node not in self._baseline.varying:
                    if self._reader(node) and any(map(self._is_constant, self._halves)):
                        detail = f"It has the constant {_figure(peak(values))}, and {_LIMIT}."
                        yield Fault(self._reader(node) or node, "constant out of range", detail)
                elif node in self._written and not isinstance(node, ir.Placeholder):
                    yield Fault(node, how, f"Its result {beyond(values)}.")
                else:
                    how = "overflow" if self._flags.skip_inputs_on_clip_to_fp16 else how
                    yield Fault(self._reader(node) or node, how, f"Its input {beyond(values)}.")
        for node, unrounded in self._roundings(self._halves):
            if is_beyond_float16(node, unrounded):
                detail = f"A {node.kind} within it {beyond(unrounded)}."
                yield Fault(self._chief, how, detail)
        for node in filter(self._is_constant, self._halves):
            if (np.abs(self._actual[node]) >= FLOAT16_MAX).any():
                detail = f"Passes folded its constants into one that is too large: {_LIMIT}."
                yield Fault(self._chief, "constant out of range", detail)

    def _too_small(self) -> Iterator[Fault]:
        if any(map(self._is_constant, self._halves)):
            for node, values in self._exact.items():
                reader = node not in self._baseline.varying and node.type.kind.is_float and self._reader(node)
                if reader and (loss := self._loss(values)):
                    yield Fault(reader, "constant out of range", f"It has the constant {loss}.")
        for node, unrounded in self._roundings(self._halves):
            if loss := self._loss(unrounded):
                what = "input" if isinstance(node, ir.ConvertTo) else "result"
                yield Fault(self._chief, "underflow", f"Its {what} is no larger than {loss}.")

    def _saturated(self) -> Iterator[Fault]:
        quantized = [node for node in self._configured if node.type.kind.is_quantized]
        for node, unrounded in self._roundings(quantized):
            low, high = real_range(node.type)
            slack = _CLIPPED_STEPS * node.type.scale
            # A range that starts at 0 stands in for a Relu.
            outside = unrounded[(unrounded > high + slack) | (bool(low) & (unrounded < low - slack))]
            if outside.size:
                what = "input" if isinstance(node, ir.Quantize) else "result"
                span = f"its quantized type holds {_figure(low)} to {_figure(high)}"
                yield Fault(
                    self._chief, "clipping", f"Its {what} reaches {_figure(peak(outside))}, and {span}."
                )

    def _not_a_number(self) -> Iterator[Fault]:
        if count := difference(self._found, self._exact[self._tensor]).not_finite:
            share = f"{count:,} of its {self._found.size:,} values"
            yield Fault(
                self._tensor, "NaN", f"From the same operands, {share} wrongly become NaN or infinite."
            )

    def _flushed(self) -> Iterator[Fault]:
        """Most tensors have a few tiny values. They are to blame only if putting them right helps."""
        exact, found = self._exact[self._tensor], self._found
        if not self._halves or not self._tensor.type.kind.is_float:
            return
        lost = (np.abs(exact) < _SMALLEST_NORMAL) & (np.abs(found - exact) > _GROSS * np.abs(exact))
        if lost.any():
            mended = self._excess_with(np.where(lost, exact, found))
            if mended <= 1 and mended < self._excess_with(found) / 2:
                worst = np.argmax(np.abs(exact) * lost)
                change = f"{_figure(exact.flat[worst])} becomes {_figure(found.flat[worst])}"
                yield Fault(
                    self._tensor, "underflow", f"Its result has values too small for float16: {change}."
                )

    def _inexact(self) -> Fault:
        pair = (real(each, self._tensor.type) for each in (self._found, self._exact[self._tensor]))
        error = difference(*pair).relative
        is_narrow = any(map(self._is_in_integers, self._actual))
        last = model_name(self._tensor)
        merged = f" Passes merged it with the nodes up to {last}." if last != model_name(self._chief) else ""
        if error > _NOISE and not (self._halves or is_narrow or self._rounds_products):
            detail = f"From the same operands, its result has a relative error of {error:.2g}.{merged}"
            return Fault(self._chief, "wrong result", detail)
        detail = f"It adds a relative error of {error:.2g}, which takes the outputs past the tolerance."
        return Fault(self._chief, "rounding", detail + merged)

    def _is_in_integers(self, node: Node) -> bool:
        if isinstance(node, ir.BlockQuantizedMatMul):  # a model's own steps are exact
            return node.rounds_input or self._rounds_weights
        return node.type.kind.is_quantized or node.type.kind in ir.FUSED_ROWS

    def _roundings(self, nodes: Sequence[Node]) -> Iterator[tuple[Node, Array]]:
        """Those of the nodes that round a result here, each with the value that it rounds."""
        for node in nodes:
            rounds = isinstance(node, ir.Computation | ir.ConvertTo | ir.Quantize)
            if rounds and node in self._configured and not isinstance(node, ir.MultiResult):
                operands = [real(self._actual[each], each.type) for each in node.operands]
                is_cast = not isinstance(node, ir.Computation)
                yield node, np.asarray(operands[0] if is_cast else reference.semantics(node, *operands))

    def _reader(self, operand: Node) -> Node | None:
        readers = (node for node in self._written if operand in node.operands)
        return next((node for node in readers if node in self._baseline.varying), None)

    @staticmethod
    def _is_constant(node: Node) -> bool:
        return not any(isinstance(each, ir.Placeholder) for each in ir.post_order([node]))

    @staticmethod
    def _loss(values: Array) -> str:
        """If all the values are too small for float16: the largest, and what becomes of it."""
        largest = peak(values)
        rounded = float(np.float16(largest)) if abs(largest) < _SMALLEST_NORMAL else largest
        is_lost = abs(rounded - largest) > _GROSS * abs(largest)
        return f"{_figure(largest)}, which float16 rounds to {_figure(rounded)}" if is_lost else ""
