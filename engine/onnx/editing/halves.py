"""Writing a model in float16, with casts where a node stays in float32.

Each float value is first given in both types. The casts that nothing reads are then dropped.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, defs

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.editing.editor import ModelEditor, attribute, given_to
from glowcfg.engine.onnx.node_order import subgraphs
from glowcfg.engine.onnx.schemas import find_schema, opsets_of
from glowcfg.engine.onnx.storage.weights import Weight

_SINGLE, _HALF = int(TensorProto.FLOAT), int(TensorProto.FLOAT16)
_OTHER = {_SINGLE: _HALF, _HALF: _SINGLE}
_TYPE_NAMES = {_SINGLE: "tensor(float)", _HALF: "tensor(float16)"}
_LIMIT = float(np.finfo(np.float16).max)
_CLIP_OPSET = 11
_MOVES = frozenset(
    {"Concat", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather", "GatherElements", "GatherND"}
    | {"Identity", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
_MEASURES = ("Shape", "Size")
#: Their floats are scales, which are part of a quantized type.
_QUANTIZING = ("QuantizeLinear", "DequantizeLinear", "QLinearMatMul")
_BOUNDED = ("Sigmoid", "Softmax", "Tanh")


class Halving(NamedTuple):
    wide: Collection[str]  # the nodes that compute in float32
    clips_results: bool
    clips_constants: bool
    clips_inputs: bool
    rounds_inputs: bool  # the model's, also for the nodes that compute in float32


def write_halves(editor: ModelEditor, halving: Halving) -> None:
    if halving.clips_results:
        editor.require_opset(_CLIP_OPSET, "clipping")
    converter = _HalfConverter(editor, halving)
    editor.rewrite(converter.visit, converter.enter)
    converter.store_weights()


class _HalfConverter:
    def __init__(self, editor: ModelEditor, halving: Halving) -> None:
        self._editor, self._halving = editor, halving
        self._declared = editor.element_types()
        self._forms: dict[tuple[str, int], str] = {}
        self._made_in: dict[str, int] = {}
        self._has_begun = False
        #: What depends on no input's values. The engine works that out in float32, and rounds the result.
        self._fixed = set(editor.weights)
        self._weights = [name for name in editor.weights if self._declared[name] in _OTHER]
        self._limits = {
            type: [
                editor.weight(f"float16_{end}", value, dtype)
                for end, value in (("min", -_LIMIT), ("max", _LIMIT))
            ]
            for type, dtype in ((_SINGLE, np.float32), (_HALF, np.float16))
        }

    def enter(self, graph: GraphProto) -> None:
        is_main = not self._has_begun
        self._has_begun = True
        inputs = [name for name in given_to(graph) if name not in self._fixed]
        for name in self._floats([*inputs, *self._weights] if is_main else inputs):
            self._offer(name, name, self._declared[name])
            if is_main and self._halving.rounds_inputs and name in inputs and self._declared[name] == _SINGLE:
                self._forms[name, _SINGLE] = self._editor.op("Cast", self._forms[name, _HALF], to=_SINGLE)

    def visit(self, node: NodeProto) -> None:
        is_fixed = not subgraphs(node) and self._fixed.issuperset(filter(None, node.input))
        if node.op_type in _MEASURES or (is_fixed and not node.op_type.startswith("Random")):
            self._fixed.update(node.output)
        if node.op_type in _MEASURES and self._floats(node.input):
            source = node.input[0]
            node.input[0] = self._forms[source, _HALF if source in self._fixed else self._made_in[source]]
            self._editor.put(node)
        elif is_fixed:
            self._work_out(node)
        elif node.op_type == "Cast" and self._floats(node.input):
            self._cast(node)
        else:
            self._compute(node, self._type_for(node))

    def _type_for(self, node: NodeProto) -> int | None:
        """None for the types that the model declares."""
        if node.domain or node.op_type in _QUANTIZING or subgraphs(node):
            return None
        if node.name in self._halving.wide:
            return _SINGLE
        varying = [name for name in self._floats(node.input) if name not in self._fixed]
        if node.op_type in _MOVES and any(self._made_in[name] == _SINGLE for name in varying):
            return _SINGLE  # nothing is gained by rounding here, and the next node may be kept as well
        return _HALF

    def _compute(self, node: NodeProto, type: int | None) -> None:
        changed = self._retyped(node, type) if type else set()
        is_narrow = node.name not in self._halving.wide and node.op_type not in _QUANTIZING
        for index, name in enumerate(node.input):
            if type and name in changed:
                node.input[index] = self._forms[name, type]
            elif node.domain and is_narrow and name in self._weights and self._declared[name] == _SINGLE:
                node.input[index] = self._editor.op("Cast", self._forms[name, _HALF], to=_SINGLE)
            elif self._floats([name]):
                node.input[index] = self._forms[name, self._declared[name]]
        results = list(node.output)
        node.output[:] = [self._renamed(name) if name in changed else name for name in results]
        self._editor.put(node)
        clips = self._halving.clips_results and type == _HALF and node.op_type not in (*_MOVES, *_BOUNDED)
        for name, made in zip(results, list(node.output), strict=True):
            if type and name in changed:
                self._offer(name, self._clipped(made, type) if clips else made, type)
            elif self._floats([name]):
                self._offer(name, name, self._declared[name])

    def _cast(self, node: NodeProto) -> None:
        """It reads the form that was computed. One from float32 to float32 changes nothing, and stays so."""
        source, result = node.input[0], node.output[0]
        made = self._made_in[source]
        node.input[0] = self._forms[source, made]
        if self._is_idle_cast(node, source) and made == _HALF:
            node.output[0] = self._renamed(result)
            _set_target(node, _HALF)
        self._editor.put(node)
        if self._floats([result]):
            self._offer(result, node.output[0], attribute(node, "to", None))

    def _work_out(self, node: NodeProto) -> None:
        """A weight that is only rearranged can be rounded first, and so be stored in float16."""
        self._editor.put(node)
        moves = node.op_type in _MOVES or self._is_idle_cast(node, *node.input[:1])
        changed = self._retyped(node, _HALF) if moves else set()
        if changed:
            twin = NodeProto()
            twin.CopyFrom(node)
            twin.input[:] = [self._forms[name, _HALF] if name in changed else name for name in node.input]
            twin.output[:] = [name and self._renamed(name) for name in node.output]
            _set_target(twin, _HALF)
            self._editor.put(twin)
        for index, name in enumerate(node.output):
            if name in changed:
                self._forms |= {(name, _SINGLE): name, (name, _HALF): twin.output[index]}
                self._made_in[name] = _SINGLE
            elif self._floats([name]):
                self._offer(name, name, self._declared[name])

    def _is_idle_cast(self, node: NodeProto, source: str = "") -> bool:
        return node.op_type == "Cast" and self._declared.get(source) == attribute(node, "to", None) == _SINGLE

    def _retyped(self, node: NodeProto, type: int) -> set[str]:
        """The inputs and outputs that change if the node computes in `type`. None does if it cannot."""
        schema = find_schema(node.domain, node.op_type, opsets_of(self._editor.proto))
        if schema is None or node.op_type == "Cast":
            return {node.input[0], node.output[0]} if self._is_idle_cast(node, *node.input[:1]) else set()
        allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
        inputs, outputs = _parameters(node.input, schema.inputs), _parameters(node.output, schema.outputs)
        changing = {
            parameter
            for name, parameter in inputs
            if self._declared.get(name) == _OTHER[type] and _TYPE_NAMES[type] in allowed.get(parameter, ())
        }
        # Such a result takes its type from the operands in a way that the schema does not state.
        follows = False
        if outputs and outputs[0][1] not in changing:
            follows = self._declared.get(outputs[0][0], 0) in (TensorProto.UNDEFINED, _OTHER[type])
        is_shared = any(
            parameter not in changing and (name, other) in inputs
            for name, parameter in inputs
            for other in changing
        )
        if follows or is_shared:
            return set()
        return {name for name, parameter in (*inputs, *outputs) if parameter in changing}

    def _offer(self, name: str, made: str, type: int) -> None:
        """Gives the model's value `name`, which is held as `made`, in the other type too."""
        halving, source = self._halving, made
        if type == _SINGLE and self._declared[name] == _SINGLE:
            clips = halving.clips_constants if name in self._fixed else halving.clips_inputs
            source = self._clipped(made, type) if clips else made
        output = name if made != name else self._renamed(name)
        self._made_in[name], self._forms[name, type] = type, made
        self._forms[name, _OTHER[type]] = self._editor.op("Cast", source, output=output, to=_OTHER[type])

    def _clipped(self, value: str, type: int) -> str:
        return self._editor.op("Clip", value, *self._limits[type])

    def _renamed(self, name: str) -> str:
        return self._editor.fresh(f"{name}_{'fp32' if self._declared.get(name) == _HALF else 'fp16'}")

    def _floats(self, names: Collection[str]) -> list[str]:
        return [name for name in names if self._declared.get(name) in _OTHER]

    def store_weights(self) -> None:
        """A weight that is read only in float16 is stored so, under its own name."""
        editor = self._editor
        readers, overridable, names = editor.readers(), editor.overridable, {}
        rounded: Callable[[Array], Array] = partial(_rounded, self._halving.clips_constants)
        for name in self._weights:
            half = self._forms[name, _HALF]
            if half != name and readers[half] and readers[name] == 1 and name not in overridable:
                type, payload = editor.weights[name]
                type = type.with_kind(ir.ElemKind.FLOAT16)
                editor.weights[name] = Weight(
                    type, ir.Payload.derive("float16", rounded, [payload], type.nbytes)
                )
                names[half] = name
        for node in editor.nodes:
            node.input[:] = [names.get(name, name) for name in node.input]
        editor.prune()


def _parameters(
    names: Collection[str], formals: Sequence[defs.OpSchema.FormalParameter]
) -> list[tuple[str, str]]:
    """Each value with its type's parameter. The last formal stands for any number of values."""
    return [
        (name, formals[min(index, len(formals) - 1)].type_str) for index, name in enumerate(names) if name
    ]


def _set_target(node: NodeProto, type: int) -> None:
    for each in node.attribute:
        if each.name == "to":
            each.i = type


def _rounded(clips: bool, values: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(values.clip(-_LIMIT, _LIMIT) if clips else values, np.float16)
