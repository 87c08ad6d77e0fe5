"""Element-wise nodes as programs of `gc_instruction`s.

C computes in float32, int64 and bool. A narrower integer is widened for each operation, and then wraps back.
"""

from collections.abc import Sequence
from math import inf
from typing import Any, TypeAlias

from glowcfg._native import lib
from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind

Instruction: TypeAlias = dict[str, Any]

C_TYPES = {
    ElemKind.FLOAT: lib.GC_FLOAT32,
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


class Program:
    """Instructions in the making. Slots hold the inputs, and then each instruction's result."""

    def __init__(self, input_kinds: Sequence[ElemKind]) -> None:
        self.kinds = list(input_kinds)
        self.instructions: list[Instruction] = []

    def add(self, node: ir.Node, operands: Sequence[int]) -> int | None:
        """Computes `node` from the given slots, and gives its own; None if C has no such operation."""
        if not all(each.type.kind in C_TYPES for each in (node, *node.operands)):
            return None
        if isinstance(node, ir.ConvertTo):
            return self.convert(operands[0], node.to)
        kind = node.operands[-1].type.kind
        if kind is ElemKind.FLOAT:
            instruction = float_instruction(node)
        elif kind is ElemKind.BOOL and type(node) in _ON_BITS:
            instruction = {"op": _ON_BITS[type(node)]}
        else:
            op = _ON_NUMBERS.get(type(node)) or _ON_BITS.get(type(node))
            kind, instruction = ElemKind.INT64, {"op": op} if op else None
        if instruction is None:
            return None
        conditions = operands[: isinstance(node, ir.Select)]
        values = [self.convert(slot, kind) for slot in operands[len(conditions) :]]
        result = ElemKind.BOOL if isinstance(node, ir.Comparison) else kind
        return self.convert(self._append(instruction, kind, result, [*conditions, *values]), node.type.kind)

    def convert(self, slot: int, kind: ElemKind) -> int:
        source = self.kinds[slot]
        if source is kind:
            return slot
        is_direct = kind in (ElemKind.FLOAT, ElemKind.INT64) or source is ElemKind.INT64
        if not is_direct and (source, kind) != (ElemKind.FLOAT, ElemKind.BOOL):
            return self.convert(self.convert(slot, ElemKind.INT64), kind)
        return self._append({"op": lib.GC_OP_CONVERT}, source, kind, [slot])

    def _append(self, instruction: Instruction, kind: ElemKind, result: ElemKind, operands: list[int]) -> int:
        types = {"type": C_TYPES[kind], "result": C_TYPES[result]}
        self.instructions.append(instruction | types | {"operands": (operands * 3)[:3]})
        self.kinds.append(result)
        return len(self.kinds) - 1


def program_for(nodes: Sequence[ir.Node], inputs: Sequence[ir.Node]) -> list[Instruction] | None:
    """The program that gives the last of `nodes`, if C has their operations and room for them."""
    program = Program([each.type.kind for each in inputs])
    slots = {each: slot for slot, each in enumerate(inputs)}
    for node in nodes:
        slot = program.add(node, [slots[operand] for operand in node.operands])
        if slot is None:
            return None
        slots[node] = slot
    return program.instructions if len(program.kinds) <= lib.GC_MAX_SLOTS else None
