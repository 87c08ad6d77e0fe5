"""What the installed onnx package defines: operators by opset, their defaults and their function bodies."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from onnx import AttributeProto, FunctionProto, ModelProto, TypeProto, defs, helper

from glowcfg.engine import ir, symbolic
from glowcfg.engine.onnx.storage.tensors import element_code


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def opsets_of(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {canonical_domain(each.domain): each.version for each in owner.opset_import}


def find_schema(domain: str, op_type: str, opsets: Mapping[str, int]) -> defs.OpSchema | None:
    return _schema(domain, op_type, opsets[domain]) if domain in opsets else None


@cache
def _schema(domain: str, op_type: str, opset: int) -> defs.OpSchema | None:
    return defs.get_schema(op_type, opset, domain) if defs.has(op_type, opset, domain) else None


@cache
def default_attributes(schema: defs.OpSchema) -> dict[str, AttributeProto]:
    defaults = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    return {name: value for name, value in defaults.items() if value.type != AttributeProto.UNDEFINED}


@cache
def optional_inputs(schema: defs.OpSchema) -> frozenset[int]:
    optional = defs.OpSchema.FormalParameterOption.Optional
    return frozenset(position for position, each in enumerate(schema.inputs) if each.option == optional)


# onnx's stubs lack the members of OpSchema that concern functions.
def has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def function_body(schema: Any, node: bytes, types: Sequence[ir.Type | None]) -> FunctionProto:
    """What the operator stands for, at this node. It is empty if onnx has no body for these operands."""
    if schema.has_context_dependent_function:
        protos = [_declared(each) if each else TypeProto() for each in types]
        version = max(schema.context_dependent_function_opset_versions)
        serialized = [each.SerializeToString() for each in protos]
        body = schema.get_context_dependent_function_with_opset_version(version, node, serialized)
    else:
        body = schema.get_function_with_opset_version(max(schema.function_opset_versions))
    return FunctionProto.FromString(body)


def _declared(of_type: ir.Type) -> TypeProto:
    """A size that varies is left unknown, so that the body suits any."""
    dims = [None if symbolic.varies(size) else int(size) for size in of_type.dims]
    return helper.make_tensor_type_proto(element_code(of_type.kind), dims)
