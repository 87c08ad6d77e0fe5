"""Everything about a model that can be checked before its inputs' shapes are known."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from google.protobuf.message import Message
from onnx import (
    IR_VERSION,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    checker,
    defs,
    helper,
    shape_inference,
)

from glowcfg.engine import ir
from glowcfg.engine.onnx.node_order import all_nodes, node_name, sort_nodes, subgraphs
from glowcfg.engine.onnx.operators import converter_for, vendor, vendor_converter
from glowcfg.engine.onnx.schemas import canonical_domain, find_schema, has_body, opsets_of
from glowcfg.engine.onnx.storage.tensors import element_code
from glowcfg.engine.onnx.storage.weights import Weight
from glowcfg.errors import ModelError
from glowcfg.phrases import counted

_NAMES_SHOWN = 10
_OPERATOR_LIST = "docs/engine/operators.md lists the operators that run."
_STRAY_OPERATORS = ("LayerNormalization", "SimplifiedLayerNormalization")
ONNX_ERRORS = (checker.ValidationError, shape_inference.InferenceError, ValueError, RuntimeError, IndexError)


def check_outline(model: ModelProto) -> None:
    """A file that is cut between two fields still parses, so see that the main parts are there."""
    parts = {"graph": model.graph.output or model.graph.node, "outputs": model.graph.output}
    for part, present in (parts | {"opset": model.opset_import}).items():
        if not present:
            raise ModelError(f"the model has no {part}: it is truncated, or is not an ONNX model")
    _check_size(model)
    for owner in _opset_owners(model):
        opset, newest = opsets_of(owner).get("", 1), defs.onnx_opset_version()
        if not 1 <= opset <= newest:
            raise ModelError(f"it uses opset {opset}, and the newest known is {newest}; export it for that")
        if not all(0 < each.version < 2**31 for each in owner.opset_import):
            raise ModelError("the version of one of its opsets is out of range")


def _check_size(model: ModelProto) -> None:
    """Each graph is counted before its nodes are visited, which is what takes time."""
    graphs: list[GraphProto | FunctionProto] = [model.graph, *model.functions]
    size = sum(len(graph.node) for graph in graphs)
    for graph in graphs:
        if size > ir.MAX_NODES:
            raise ModelError(f"the graph has more than {ir.MAX_NODES:,} nodes, which is the limit")
        inner = [each for node in graph.node[:] for each in subgraphs(node)]
        size += sum(len(each.node) for each in inner)
        graphs += inner


def check_text(*messages: Message) -> None:
    """Protobuf gives bytes in place of a string that is not UTF-8, which nothing further on expects."""
    pending = list(messages)
    while pending:
        for field, value in pending.pop().ListFields():
            if field.type == field.TYPE_MESSAGE:
                pending += [value] if isinstance(value, Message) else value
            elif field.type == field.TYPE_STRING and field.name != "doc_string":
                for each in [value] if isinstance(value, str | bytes) else value[:]:
                    if isinstance(each, bytes):
                        raise ModelError(f"the {field.name} {each[:80]!r} is not UTF-8: the model is damaged")


def _opset_owners(model: ModelProto) -> list[ModelProto | FunctionProto]:
    return [model, *model.functions]


def normalize(model: ModelProto) -> None:
    """Put right, in place, what onnx's checker would refuse although the meaning is clear."""
    model.ir_version = IR_VERSION
    model.graph.name = model.graph.name or "main"
    del model.graph.value_info[:]  # editing tools leave these stale, and shapes are worked out anew anyway
    for owner in _opset_owners(model):
        for opset in owner.opset_import:
            opset.domain = canonical_domain(opset.domain)
    _mend_vendor_domains(model)
    graphs: list[GraphProto | FunctionProto] = [model.graph, *model.functions]
    for graph in graphs:
        sort_nodes(graph)
        for node in all_nodes(graph.node):
            node.name, node.domain = node_name(node), canonical_domain(node.domain)
            for subgraph in subgraphs(node):
                subgraph.name = subgraph.name or "body"
                del subgraph.value_info[:]
                for output in subgraph.output:
                    if output.type.HasField("tensor_type"):
                        output.type.tensor_type.ClearField("shape")


def _mend_vendor_domains(model: ModelProto) -> None:
    """ONNX Runtime's optimizer may not import its domain, and writes some of its operators into ONNX's."""
    local = local_functions(model)
    for owner in _opset_owners(model):
        opsets, uses_vendor = opsets_of(model) | opsets_of(owner), False
        for node in all_nodes(owner.graph.node if isinstance(owner, ModelProto) else owner.node):
            is_stray = node.op_type in _STRAY_OPERATORS and not canonical_domain(node.domain)
            if is_stray and not (find_schema("", node.op_type, opsets) or ("", node.op_type, "") in local):
                node.domain = vendor.DOMAIN
            uses_vendor |= node.domain == vendor.DOMAIN
        if uses_vendor and vendor.DOMAIN not in opsets_of(owner):
            owner.opset_import.add(domain=vendor.DOMAIN, version=1)


def local_functions(model: ModelProto) -> dict[tuple[str, str, str], FunctionProto]:
    return {(canonical_domain(each.domain), each.name, each.overload): each for each in model.functions}


def check_operators(model: ModelProto) -> None:
    """Refuse all the operators that we cannot import at once, so that nobody finds them one by one."""
    uncalled = local_functions(model)
    local = set(uncalled)
    unsupported: defaultdict[str, list[str]] = defaultdict(list)
    pending = [(model.graph.node, opsets_of(model))]
    for nodes, opsets in pending:
        for node in all_nodes(nodes):
            key = (node.domain, node.op_type, node.overload)
            if function := uncalled.pop(key, None):
                pending.append((function.node, opsets | opsets_of(function)))
            elif key in local or vendor_converter(node.domain, node.op_type):
                continue
            elif not import_route(find_schema(node.domain, node.op_type, opsets)):
                unsupported[_describe(node, opsets)].append(node.name)
    if unsupported:
        lines = [f"  {operator}: {_list_nodes(names)}" for operator, names in sorted(unsupported.items())]
        heading = "it uses operators that are not supported:"
        raise ModelError("\n".join([heading, *lines, _advice(unsupported), _OPERATOR_LIST]))


def _advice(operators: Collection[str]) -> str:
    if any(each.startswith(("com.microsoft.nchwc.", "com.ms.internal.")) for each in operators):
        return (
            "ONNX Runtime laid this file out for one processor. Use the file that it was made from, "
            "or optimize that again at the level ORT_ENABLE_EXTENDED."
        )
    if any(each.startswith(f"{vendor.DOMAIN}.") for each in operators):
        return (
            "Those of com.microsoft come from ONNX Runtime's optimizer and quantizers. If you downloaded "
            "the file, take the plain one that is usually published beside it, such as onnx/model.onnx."
        )
    return (
        "If you downloaded the file, try another of the publisher's, such as one without pre- and "
        "post-processing. If you exported it, leave out the parts that use them."
    )


def import_route(schema: defs.OpSchema | None) -> str | None:
    """How an operator is imported, in the words of the operator table; None if it is refused."""
    if schema is None:
        return None
    if schema.name == "Constant" or converter_for(schema):
        return "converter"
    return "function body" if has_body(schema) else None


def _describe(node: NodeProto, opsets: Mapping[str, int]) -> str:
    if node.domain:
        return f"{node.domain}.{node.op_type}"
    too_new = defs.has(node.op_type) and not find_schema("", node.op_type, opsets)
    return f"{node.op_type} (not part of opset {opsets.get('')})" if too_new else node.op_type


def _list_nodes(names: list[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in names[:_NAMES_SHOWN])
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"{counted(len(names), 'node')} ({shown}{more})"


def check_defaults(model: ModelProto, weights: Mapping[str, Weight]) -> None:
    """Check that an initializer which is also an input is what the input is declared as."""
    for end in model.graph.input:
        if weight := weights.get(end.name):
            held = helper.make_tensor_type_proto(element_code(weight.type.kind), weight.type.dims)
            if _contradict(end.type.tensor_type, held.tensor_type):
                raise ModelError(
                    f"input '{end.name}' is declared as {_type_text(end.type)}, "
                    f"but its initializer is {_type_text(held)}; correct the declaration"
                )


def check_structure(model: ModelProto) -> None:
    """Run onnx's checker, on a copy without what it refuses and runtimes accept."""
    copy = ModelProto()
    copy.CopyFrom(model)
    for end in (*copy.graph.input, *copy.graph.output):  # these may lack a rank or a type
        end.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    if 18 <= opsets_of(copy).get("", 0) < 21:  # ONNX has since withdrawn this version of the operator
        copy.opset_import.add(domain="withdrawn", version=1)
        for node in all_nodes(copy.graph.node):
            node.domain = "withdrawn" if node.op_type == "GroupNormalization" else node.domain
    try:
        checker.check_model(copy, skip_opset_compatibility_check=True)
    except ONNX_ERRORS as error:
        raise ModelError(f"it is not valid ONNX: {plain_words(error)}") from None


def check_types(model: ModelProto) -> None:
    """Check element types. An output's declared shape is a hint, and gives way where it is stale or missing.

    Shapes are left to importing, since onnx's strict rules refuse some of what PyTorch exports.
    """
    declared = [TypeProto.FromString(each.type.SerializeToString()) for each in model.graph.output]
    for output in model.graph.output:
        output.ClearField("type")
    try:
        graph = shape_inference.infer_shapes(model, check_type=True).graph
    except ONNX_ERRORS as error:
        raise ModelError(f"its types do not agree: {plain_words(error)}") from None
    inferred = {each.name: each.type for each in (*graph.output, *graph.value_info, *graph.input)}
    for output, claimed in zip(model.graph.output, declared, strict=True):
        found = inferred[output.name]
        is_sound = claimed.tensor_type.elem_type and not _contradict(claimed.tensor_type, found.tensor_type)
        output.type.CopyFrom(claimed if is_sound else found)
        if claimed.tensor_type.elem_type not in (TensorProto.UNDEFINED, output.type.tensor_type.elem_type):
            makers = (
                f"node '{each.name}' ({each.op_type})" for each in graph.node if output.name in each.output
            )
            raise ModelError(
                f"output '{output.name}' is declared as {_type_text(claimed)}, "
                f"but {next(makers, 'the graph')} gives {_type_text(found)}; correct the declaration"
            )


def _contradict(claimed: TypeProto.Tensor, found: TypeProto.Tensor) -> bool:
    if found.elem_type not in (TensorProto.UNDEFINED, claimed.elem_type):
        return True
    if not claimed.HasField("shape") or not found.HasField("shape"):
        return False
    return len(claimed.shape.dim) != len(found.shape.dim) or any(
        one.HasField("dim_value")
        and other.HasField("dim_value")
        and 0 <= one.dim_value != other.dim_value >= 0
        for one, other in zip(claimed.shape.dim, found.shape.dim, strict=True)
    )


def _type_text(type: TypeProto) -> str:
    tensor = type.tensor_type
    if tensor.elem_type not in helper.get_all_tensor_dtypes():
        return "unknown"
    dims = [
        each.dim_value if each.HasField("dim_value") else each.dim_param or "?" for each in tensor.shape.dim
    ]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return str(ir.TensorSpec("", dtype, tuple(dims) if tensor.HasField("shape") else None))


def plain_words(error: object) -> str:
    """One of onnx's messages, on one line and with nodes named as we name them."""
    text = re.sub(r"\[\w+Error\] |Inference error\(s\): |==> Context: ", "", " ".join(str(error).split()))
    text = re.sub(r"\(op_type:(\w+), node name: (.*?)\):", r"node '\2' (\1):", text)
    return re.sub(r"Bad node spec for node\. Name: (.*) OpType: (\w+)", r"This is node '\1' (\2).", text)
