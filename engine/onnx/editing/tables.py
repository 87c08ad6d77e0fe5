"""Writing embedding tables in 8 or 4 bits. Only the rows that are looked up are turned back into floats."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto

from glowcfg.engine import ir
from glowcfg.engine.onnx.editing.editor import ModelEditor, attribute
from glowcfg.engine.reference.rowwise import unpack_steps
from glowcfg.errors import SettingsError

_OPSET = 11  # the first in which Concat takes a negative axis


class _QuantizedTable(NamedTuple):
    steps: str
    scales: str
    offsets: str
    is_packed: bool  # a byte then holds a value of each half of its row


def write_tables(editor: ModelEditor, fused: Mapping[ir.Payload, ir.Constant]) -> None:
    """`fused` has the engine's own rows, by the data of the weight that they stand for."""
    editor.require_opset(_OPSET, "a quantized table")
    types = editor.element_types()
    payloads = {name: each.payload for name, each in editor.weights.items() if each.payload in fused}
    tables = {name: _stored(editor, name, fused[payload]) for name, payload in payloads.items()}
    unused = dict(fused)

    def visit(node: NodeProto) -> None:
        name = node.input[0] if node.input else ""
        if name in tables and node.op_type == "Gather" and attribute(node, "axis", 0) in (0, -2):
            unused.pop(payloads[name], None)
            _look_up(editor, node, tables[name], types[name])
            return
        if name in tables and node.op_type == "Identity":
            tables[node.output[0]], payloads[node.output[0]] = tables[name], payloads[name]
        editor.put(node)

    editor.rewrite(visit)
    for table in unused.values():
        raise SettingsError(
            f"quantization.tables: the table '{table.name}' is not a weight that a Gather reads as it is, so "
            "standard ONNX cannot look up its quantized rows. List it in quantization.keep_float."
        )


def _stored(editor: ModelEditor, name: str, table: ir.Constant) -> _QuantizedTable:
    bits, pair_kind = ir.FUSED_ROWS[table.type.kind]
    steps, pairs = np.hsplit(table.array, [-2 * pair_kind.dtype.itemsize])
    scales, offsets = np.hsplit(np.ascontiguousarray(pairs).view(pair_kind.dtype), 2)
    if bits == 4:
        first, second = np.hsplit(unpack_steps(steps, bits), 2)
        steps = first | second << 4
    parts = {"quantized": steps, "scale": scales, "offset": offsets}
    names = [editor.weight(f"{name}_{part}", np.ascontiguousarray(array)) for part, array in parts.items()]
    return _QuantizedTable(names[0], names[1], names[2], is_packed=bits == 4)


def _look_up(editor: ModelEditor, gather: NodeProto, table: _QuantizedTable, type: int) -> None:
    def single(value: str) -> str:
        return editor.op("Cast", value, to=TensorProto.FLOAT)

    indices, result = gather.input[1], gather.output[0]
    gather.input[0], gather.output[0] = table.steps, editor.fresh(f"{result}_quantized")
    del gather.attribute[:]
    editor.put(gather)
    steps = single(gather.output[0])
    if table.is_packed:
        sixteen = editor.weight("sixteen", 16, np.float32)
        second = editor.op("Floor", editor.op("Div", steps, sixteen))
        steps = editor.op(
            "Concat", editor.op("Sub", steps, editor.op("Mul", second, sixteen)), second, axis=-1
        )
    scales, offsets = (single(editor.op("Gather", each, indices)) for each in (table.scales, table.offsets))
    editor.op("Cast", editor.op("Add", editor.op("Mul", steps, scales), offsets), output=result, to=type)
