"""Export in standard operators. Each kind registers with `emit` what it becomes."""

from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, ValueInfoProto, defs, helper, numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.onnx.export.names import Names
from glowcfg.engine.onnx.storage.tensors import element_code
from glowcfg.errors import ModelError

OPSET = 21


class OnnxWriter:
    """Appends ONNX nodes to a graph. A value is known by its name."""

    def __init__(self, function: ir.Function) -> None:
        self.model = ModelProto(producer_name="ONNXModelWriter")
        self.opset = OPSET  # rises only for an operator that needs it
        self.node_name = ""
        ends = [*function.inputs, *(save.output for save in function.saves)]
        self._values, self._nodes = Names(each.name for each in ends), Names(())

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.op_with_outputs(op_type, inputs, [self.fresh()], **attributes)[0]

    def op_with_outputs(
        self, op_type: str, inputs: tuple[str, ...], outputs: list[str], **attributes: Any
    ) -> list[str]:
        name = self._nodes.fresh(self.node_name)
        self.model.graph.node.append(helper.make_node(op_type, inputs, outputs, name, **attributes))
        return outputs

    def fresh(self) -> str:
        return self._values.fresh(self.node_name)

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = np.int64) -> str:
        name = self.fresh()
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def number(self, value: ArrayLike, like: ir.Node) -> str:
        """A constant that arithmetic on `like` can take."""
        return self.constant(value, working_kind(like.type).dtype)

    def cast(self, value: str, kind: ir.ElemKind) -> str:
        return self.op("Cast", value, to=element_code(kind))

    def reshape(self, value: str, *dims: int) -> str:
        return self.op("Reshape", value, self.constant(dims), allowzero=1)

    def to_real(self, value: str, type: ir.Type) -> str:
        """The numbers that the elements stand for, in their `working_kind`."""
        if working_kind(type) is type.kind:
            return value
        value = self.cast(value, ir.ElemKind.FLOAT)
        if not type.kind.is_quantized:
            return value
        offset, scale = (self.constant(each, np.float32) for each in (type.offset, type.scale))
        return self.op("Mul", self.op("Sub", value, offset), scale)

    def from_real(self, value: str, type: ir.Type) -> str:
        """Not QuantizeLinear, which adds the offset after rounding and has no wide types."""
        if type.kind.is_quantized:
            limits = np.iinfo(type.dtype)
            top = min(limits.max, np.nextafter(np.float32(limits.max + 1), np.float32(0)).item())
            numbers = (self.constant(each, np.float32) for each in (type.scale, type.offset, limits.min, top))
            scale, offset, low, high = numbers
            value = self.op(
                "Clip", self.op("Round", self.op("Add", self.op("Div", value, scale), offset)), low, high
            )
        return value if working_kind(type) is type.kind else self.cast(value, type.kind)


def working_kind(type: ir.Type) -> ir.ElemKind:
    """What a `Computation` on this type is exported in. Few runtimes compute in bfloat16."""
    return ir.ElemKind.FLOAT if type.kind.is_quantized or type.kind is ir.ElemKind.BFLOAT16 else type.kind


@singledispatch
def emit(node: ir.Node, out: OnnxWriter, *operands: str) -> Any:
    """Write the node, and give its result's name. A `Computation` takes and gives real numbers."""
    raise no_standard_form(node)


def no_standard_form(node: ir.Node) -> ModelError:
    return ModelError(
        f"{node.label} has no form in standard ONNX; export it with generic.use_custom_ops_for_export=true"
    )


@emit.register
def _constant(node: ir.Constant, out: OnnxWriter) -> str:
    return out.constant(node.array, None)


@emit.register
def _placeholder(node: ir.Placeholder, out: OnnxWriter) -> str:
    if node.name == ir.RANDOM_KEY:
        return out.constant(np.zeros(node.dims), node.type.dtype)
    return _converted(out, node.name, node.host_type or node.type, node.type)


@emit.register
def _save(node: ir.Save, out: OnnxWriter, value: str) -> None:
    output = node.output
    value = _converted(out, value, output.type, output.host_type or output.type)
    if value != output.name:  # an input may be an output too
        out.op_with_outputs("Identity", (value,), [output.name])


@emit.register
def _result(node: ir.Result, out: OnnxWriter, results: Any) -> Any:
    return results[node.index]


def _converted(out: OnnxWriter, value: str, source: ir.Type, target: ir.Type) -> str:
    """A conversion that a pass left to the host goes back into the graph."""
    if source == target:
        return value
    return out.from_real(out.cast(out.to_real(value, source), working_kind(target)), target)


def declaration(name: str, type: ir.Type) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_code(type.kind), type.dims)


def standard_model(function: ir.Function) -> ModelProto:
    out = OnnxWriter(function)
    values: dict[ir.Node, Any] = {}
    for node in function.in_order():
        out.node_name = node.name
        if isinstance(node, ir.Computation):
            reals = [out.to_real(values[operand], operand.type) for operand in node.operands]
            values[node] = out.from_real(emit(node, out, *reals), node.type)
        else:
            values[node] = emit(node, out, *(values[operand] for operand in node.operands))
    model, graph = out.model, out.model.graph
    graph.name = function.name
    read = {name for each in graph.node for name in each.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in read:  # such as a weight that was written in another form
            del graph.initializer[index]
    for ends, placeholders in (
        (graph.input, [each for each in function.inputs if each.name != ir.RANDOM_KEY]),
        (graph.output, [save.output for save in function.saves]),
    ):
        ends.extend(declaration(each.name, each.host_type or each.type) for each in placeholders)
    if out.opset > defs.onnx_opset_version():
        raise ModelError(f"this model needs opset {out.opset}, which the installed onnx lacks. Upgrade onnx.")
    model.opset_import.add(version=out.opset)
    model.ir_version = helper.find_min_ir_version_for(model.opset_import)
    return model
