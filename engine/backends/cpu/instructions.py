"""Element-wise nodes as programs of `gc_instruction`s.

C computes in float32, int64 and bool. A narrower integer is widened for each operation, and then wraps back.
A short float or a quantized value is carried as a float32, and rounded after each operation as if stored.
"""

from collections.abc import Sequence
from math import inf
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import ElemKind

Instruction: TypeAlias = dict[str, Any]

C_TYPES = {
    ElemKind.FLOAT: lib.GC_FLOAT32,
    ElemKind.FLOAT16: lib.GC_FLOAT16,
    ElemKind.BFLOAT16: lib.GC_BFLOAT16,
    ElemKind.INT64: lib.GC_INT64,
    ElemKind.BOOL: lib.GC_BOOL,
    ElemKind.INT8: lib.GC_INT8,
    ElemKind.UINT8: lib.GC_UINT8,
    ElemKind.INT16: lib.GC_INT16,
    ElemKind.UINT16: lib.GC_UINT16,
    ElemKind.INT32: lib.GC_INT32,
    ElemKind.UINT32: lib.GC_UINT32,
}

_ON_NUMBERS: dict[type[ir.Node], int] = {
    ir.Add: lib.GC_OP_ADD,
    ir.Sub: lib.GC_OP_SUB,
    ir.Mul: lib.GC_OP_MUL,
    ir.Div: lib.GC_OP_DIV,
    ir.FloorDiv: lib.GC_OP_FLOOR_DIV,
    ir.Fmod: lib.GC_OP_FMOD,
    ir.Modulo: lib.GC_OP_MODULO,
    ir.Pow: lib.GC_OP_POW,
    ir.Max: lib.GC_OP_MAX,
    ir.Min: lib.GC_OP_MIN,
    ir.Neg: lib.GC_OP_NEG,
    ir.Abs: lib.GC_OP_ABS,
    ir.Sign: lib.GC_OP_SIGN,
    ir.CmpEQ: lib.GC_OP_EQUAL,
    ir.CmpNEQ: lib.GC_OP_NOT_EQUAL,
    ir.CmpLT: lib.GC_OP_LESS,
    ir.CmpLTE: lib.GC_OP_LESS_EQUAL,
    ir.Select: lib.GC_OP_SELECT,
}
_ON_FLOATS = _ON_NUMBERS | {
    ir.PRelu: lib.GC_OP_PRELU,
    ir.Floor: lib.GC_OP_FLOOR,
    ir.Ceil: lib.GC_OP_CEIL,
    ir.Round: lib.GC_OP_ROUND,
    ir.Sqrt: lib.GC_OP_SQRT,
    ir.Reciprocal: lib.GC_OP_RECIPROCAL,
    ir.Exp: lib.GC_OP_EXP,
    ir.Log: lib.GC_OP_LOG,
    ir.Sin: lib.GC_OP_SIN,
    ir.Cos: lib.GC_OP_COS,
    ir.Atan: lib.GC_OP_ATAN,
    ir.Erf: lib.GC_OP_ERF,
    ir.Tanh: lib.GC_OP_TANH,
    ir.Sigmoid: lib.GC_OP_SIGMOID,
    ir.SoftPlus: lib.GC_OP_SOFT_PLUS,
    ir.Swish: lib.GC_OP_SWISH,
    ir.HardSwish: lib.GC_OP_HARD_SWISH,
}
_ON_BITS: dict[type[ir.Node], int] = {
    ir.And: lib.GC_OP_AND,
    ir.Or: lib.GC_OP_OR,
    ir.Xor: lib.GC_OP_XOR,
    ir.Not: lib.GC_OP_NOT,
}
_FUSED_ACTIVATIONS = {
    ir.FusedActivation.NONE: lib.GC_OP_NONE,
    ir.FusedActivation.RELU: lib.GC_OP_CLIP,
    ir.FusedActivation.CLIP: lib.GC_OP_CLIP,
    ir.FusedActivation.TANH: lib.GC_OP_TANH,
    ir.FusedActivation.SIGMOID: lib.GC_OP_SIGMOID,
    ir.FusedActivation.LEAKY_RELU: lib.GC_OP_LEAKY_RELU,
}
_RELU_BOUNDS = (0, inf)
_ROUNDINGS = {ElemKind.FLOAT16: lib.GC_OP_ROUND_FLOAT16, ElemKind.BFLOAT16: lib.GC_OP_ROUND_BFLOAT16}
_CARRIED = {*_ROUNDINGS, ElemKind.INT8Q, ElemKind.UINT8Q, ElemKind.INT16Q}
_RETYPINGS = (ir.Quantize, ir.Dequantize, ir.RescaleQuantized)  # the same real numbers, held another way


def float_instruction(node: ir.Node) -> Instruction | None:
    """What a node does to float32 operands. That of a unary node also serves as a kernel's activation."""
    match node:
        case ir.Relu():
            return {"op": lib.GC_OP_CLIP, "arguments": _RELU_BOUNDS}
        case ir.Clip():
            return {"op": lib.GC_OP_CLIP, "arguments": (node.low, node.high)}
        case ir.LeakyRelu():
            return {"op": lib.GC_OP_LEAKY_RELU, "arguments": (node.alpha,)}
        case ir.Gelu():
            return {"op": lib.GC_OP_GELU_TANH if node.approximate else lib.GC_OP_GELU}
    return {"op": _ON_FLOATS[type(node)]} if type(node) in _ON_FLOATS else None


def own_activation(node: ir.Convolving) -> Instruction:
    arguments = _RELU_BOUNDS if node.activation is ir.FusedActivation.RELU else node.activation_args
    return {"op": _FUSED_ACTIVATIONS[node.activation], "arguments": arguments}


def _integer_instruction(node: ir.Node) -> Instruction | None:
    if isinstance(node, ir.Relu):
        return float_instruction(node)
    if isinstance(node, ir.Clip):
        limits = np.iinfo(node.type.dtype)
        bounds = [min(max(bound, limits.min), limits.max) for bound in (node.low, node.high)]
        is_exact = all(float(bound) == bound or bound == limits.max for bound in bounds)
        return {"op": lib.GC_OP_CLIP, "arguments": bounds} if is_exact else None
    op = _ON_NUMBERS.get(type(node)) or _ON_BITS.get(type(node))
    return {"op": op} if op else None


def is_carried(of_type: ir.Type) -> bool:
    """Whether C computes with this type's values as float32."""
    return of_type.kind in _CARRIED


class InstructionList:
    """Instructions in the making. Slots hold the inputs, and then each instruction's result."""

    def __init__(self, *inputs: ir.Type) -> None:
        self._kinds = [ElemKind.of(each.dtype) for each in inputs]
        self._input_count = len(inputs)
        self._instructions: list[Instruction] = []
        self._slots: dict[str, int] = {}  # so that a value is widened once, however many read it

    def add(self, node: ir.Node, operands: Sequence[int]) -> int | None:
        """Computes `node` from the given slots, and gives its own; None if C has no such operation."""
        if isinstance(node, ir.Reshape):
            return operands[0]
        types = [each.type for each in node.operands]
        if not all(each.kind in C_TYPES or is_carried(each) for each in (node.type, *types)):
            return None
        slots = [self.real(slot, each) for slot, each in zip(operands, types, strict=True)]
        if isinstance(node, (ir.ConvertTo, *_RETYPINGS)):
            return self.rounded(slots[0], node.type)
        kind = self._kinds[slots[-1]]
        if kind is ElemKind.FLOAT:
            instruction = float_instruction(node)
        elif kind is ElemKind.BOOL and type(node) in _ON_BITS:
            instruction = {"op": _ON_BITS[type(node)]}
        else:
            kind, instruction = ElemKind.INT64, _integer_instruction(node)
        if instruction is None:
            return None
        conditions = slots[: isinstance(node, ir.Select)]
        values = [self._convert(slot, kind) for slot in slots[len(conditions) :]]
        result = ElemKind.BOOL if isinstance(node, ir.Comparison) else kind
        return self.rounded(self._append(instruction, kind, result, [*conditions, *values]), node.type)

    def real(self, slot: int, of_type: ir.Type) -> int:
        """The number that a value of this type stands for."""
        if not (is_carried(of_type) or of_type.kind.is_quantized):
            return slot
        slot = self._convert(slot, ElemKind.FLOAT)
        if not of_type.kind.is_quantized:
            return slot
        return self._on_float(slot, lib.GC_OP_DEQUANTIZE, of_type.scale, of_type.offset)

    def rounded(self, slot: int, of_type: ir.Type) -> int:
        """A number, as a value of this type."""
        if not is_carried(of_type):
            return self._convert(slot, of_type.kind)
        slot = self._convert(slot, ElemKind.FLOAT)
        if not of_type.kind.is_quantized:
            return self._on_float(slot, _ROUNDINGS[of_type.kind])
        limits = np.iinfo(of_type.dtype)
        steps = self._on_float(slot, lib.GC_OP_QUANTIZE, of_type.scale, of_type.offset)
        return self._on_float(steps, lib.GC_OP_CLIP, limits.min, limits.max)

    def storing(self, slot: int, of_type: ir.Type) -> list[Instruction]:
        """The program whose output is this slot, in the type's own elements."""
        stored = self._convert(slot, ElemKind.of(of_type.dtype))
        program = self._instructions[: stored + 1 - self._input_count]
        match program:
            case [*rest, last, narrowing] if stored == slot + 1 and last["op"] == _ROUNDINGS.get(
                of_type.kind
            ):
                return [*rest, narrowing | {"operands": last["operands"]}]  # narrowing rounds too
        return program

    def _convert(self, slot: int, kind: ElemKind) -> int:
        source = self._kinds[slot]
        if source is kind:
            return slot
        if source is ElemKind.FLOAT:
            is_direct = kind.is_float or kind.dtype.itemsize in (1, 8)
        else:
            is_direct = kind in (ElemKind.FLOAT, ElemKind.INT64) or source is ElemKind.INT64
        if not is_direct:
            return self._convert(self._convert(slot, ElemKind.INT64), kind)
        return self._append({"op": lib.GC_OP_CONVERT}, source, kind, [slot])

    def _on_float(self, slot: int, op: int, *arguments: float) -> int:
        return self._append({"op": op, "arguments": arguments}, ElemKind.FLOAT, ElemKind.FLOAT, [slot])

    def _append(self, operation: Instruction, kind: ElemKind, result: ElemKind, operands: list[int]) -> int:
        types = {"type": C_TYPES[kind], "result": C_TYPES[result]}
        instruction = operation | types | {"operands": (operands * 3)[:3]}
        key = repr(instruction)
        if key not in self._slots:
            self._slots[key] = len(self._kinds)
            self._instructions.append(instruction)
            self._kinds.append(result)
        return self._slots[key]


def program_for(nodes: Sequence[ir.Node], inputs: Sequence[ir.Node]) -> list[Instruction] | None:
    """The program that gives the last of `nodes`, if C has their operations and room for them."""
    program = InstructionList(*(each.type for each in inputs))
    slots = {each: slot for slot, each in enumerate(inputs)}
    for node in nodes:
        slot = program.add(node, [slots[operand] for operand in node.operands])
        if slot is None:
            return None
        slots[node] = slot
    instructions = program.storing(slots[nodes[-1]], nodes[-1].type)
    return instructions if len(inputs) + len(instructions) <= lib.GC_MAX_SLOTS else None


def conversion(source: ir.Type, target: ir.Type) -> list[Instruction]:
    """The program that holds the same numbers in another type."""
    program = InstructionList(source)
    return program.storing(program.rounded(program.real(0, source), target), target)


def on_each(op: int, kind: ElemKind) -> list[Instruction]:
    """The program of one unary operation."""
    return [{"op": op, "type": C_TYPES[kind], "result": C_TYPES[kind]}]
