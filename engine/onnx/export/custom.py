"""Export in Glow's custom operators: one `Glow_<Kind>` node for each of ours."""

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.onnx import glow_format as glow
from glowcfg.engine.onnx.export.names import Names
from glowcfg.engine.onnx.export.standard import declaration
from glowcfg.errors import ModelError


def custom_model(function: ir.Function, *, with_data: bool = True) -> ModelProto:
    model = ModelProto(producer_name=glow.PRODUCER, ir_version=7, opset_import=[helper.make_opsetid("", 9)])
    helper.set_model_props(model, {glow.VERSION_KEY: str(glow.VERSION), glow.FUNCTION_KEY: function.name})
    graph = model.graph
    graph.name = "glow"
    names = Names(())
    ends = [*function.inputs, *(save.output for save in function.saves)]
    values: dict[ir.Node, list[str]] = {each: [names.fresh(each.name)] for each in ends}
    # Saves come last and in their own order, which is that of the outputs.
    for node in [*(each for each in function.in_order() if not isinstance(each, ir.Save)), *function.saves]:
        match node:
            case ir.Constant():
                values[node] = [names.fresh(node.name)]
                graph.initializer.append(_tensor(node, values[node][0], with_data))
                renamed = {} if values[node] == [node.name] else {"loaderName": node.name}
                graph.initializer[-1].doc_string = glow.doc_string(
                    **glow.kind_facts(node.type), **glow.scale_facts(node.type), layout=node.layout, **renamed
                )
            case ir.Result(source, index):
                values[node] = [values[source][index]]
            case ir.Save(value, output):
                graph.node.append(helper.make_node("Identity", values[value][:1], values[output], node.name))
                graph.output.append(_placeholder(output, *values[output], saveName=node.name))
            case ir.Placeholder():
                pass
            case _:
                count = len(glow.result_types(node))
                values[node] = [
                    names.fresh(f"{node.name}:{index}" if index else node.name) for index in range(count)
                ]
                graph.node.append(_operation(node, [values[each][0] for each in node.operands], values[node]))
    graph.input.extend(_placeholder(each, *values[each]) for each in function.inputs)
    return model


def _tensor(node: ir.Constant, name: str, with_data: bool) -> TensorProto:
    if with_data:
        return numpy_helper.from_array(node.array, name)
    return TensorProto(name=name, dims=node.dims, data_type=helper.np_dtype_to_tensor_dtype(node.type.dtype))


def _placeholder(node: ir.Placeholder, name: str, **last: str) -> ValueInfoProto:
    declared = declaration(name, node.type)
    ours = {"zeroed": "1"} if node.zeroed else {}
    if node.host_type:
        facts = glow.kind_facts(node.host_type) | glow.scale_facts(node.host_type)
        ours |= {f"host_{key}": value for key, value in facts.items()}
    declared.doc_string = glow.doc_string(
        offline=str(int(node.static)),
        trainable=str(int(node.trainable)),
        layout=node.layout,
        **glow.kind_facts(node.type),
        **({} if name == node.name else {"loaderName": node.name}),
        **glow.scale_facts(node.type),
        **ours,
        **last,
    )
    return declared


def _operation(node: ir.Node, inputs: list[str], outputs: list[str]) -> NodeProto:
    if node.kind not in glow.portable_kinds():
        raise ModelError(f"{node.label} belongs to one backend, and cannot be exported")
    attributes = glow.members(node)
    position = 0
    for field in node.operand_fields:
        held = getattr(node, field)
        if isinstance(held, tuple):
            member = glow.member_name(type(node), field)
            attributes |= {member: inputs[position : position + len(held)], f"{member}_Index": position}
            attributes[f"{member}Size"] = len(held)
            for index, each in enumerate(held):
                attributes |= glow.type_attributes(f"{member}_i{index}", each.type)
        else:
            attributes |= glow.type_attributes(f"i{position}", held.type)
        position += len(held) if isinstance(held, tuple) else 1
    for index, result in enumerate(glow.result_types(node)):
        attributes |= glow.type_attributes(f"o{index}", result)
    attributes["Origins"] = list(node.origins)
    proto = NodeProto(name=node.name, op_type=f"Glow_{node.kind}", input=inputs, output=outputs)
    proto.attribute.extend(glow.attribute(name, value) for name, value in attributes.items())
    return proto
