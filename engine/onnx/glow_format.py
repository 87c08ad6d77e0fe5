"""The spellings of Glow's custom-operator format, which its writer and its reader share.

A node's attributes are found from its kind's fields, so a new kind needs nothing here.
"""

import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import numpy as np
from onnx import AttributeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.engine.onnx.storage.tensors import StoredTensor, read_tensor

PRODUCER = "GlowONNXModelWriter"
VERSION_KEY, VERSION = "glowcfg_format", 1
FUNCTION_KEY = "glowcfg_function"

# Glow's names for members, where they are not ours in CamelCase.
_MEMBER_NAMES = {
    "activation": "FusedActivation",
    "activation_args": "FusedActivationArgs",
    "count_pads": "CountIncludePads",
    "average_length": "AvgLength",
    "fp16_accumulation": "UseFP16Accumulation",
    "pad_index": "PadIdx",
    "pooling": "PoolingMode",
    "output_type": "OutputDType",
    "low": "Min",
    "high": "Max",
    "starts": "Start",
    "block": "BlockSize",
    "Reshape.shape": "Dims",
    "Broadcast.shape": "TargetDim",
}
_NUMBERED_ENUMS = (ir.PaddingMode, ir.PoolingMode)
_SIGNIFIER = re.compile(r"\$(\w+):([^$]*)")


@cache
def portable_kinds() -> dict[str, type[ir.Node]]:
    """The operations of the typed graph itself, without their base classes or a backend's own."""
    kinds = [kind for kind in ir.KINDS.values() if kind.__module__.startswith(f"{ir.__name__}.ops.")]
    bases = {base for kind in kinds for base in kind.__mro__[1:]}
    unsaved = {*bases, ir.Recurrence, ir.Tabulated}  # these are for sizes that vary, and a file has none
    return {kind.__name__: kind for kind in kinds if kind not in unsaved}


def result_types(node: ir.Node) -> tuple[ir.Type, ...]:
    return node.infer_results() if isinstance(node, ir.MultiResult) else (node.type,)


def doc_string(**facts: str) -> str:
    escaped = (value.replace("%", "%25").replace("$", "%24") for value in facts.values())
    return "".join(f"${key}:{value}" for key, value in zip(facts, escaped, strict=True))


def read_doc_string(text: str) -> dict[str, str]:
    return {key: value.replace("%24", "$").replace("%25", "%") for key, value in _SIGNIFIER.findall(text)}


def own_name(value: ValueInfoProto | TensorProto) -> str:
    """The node's name, which its value may have had to give up."""
    return read_doc_string(value.doc_string).get("loaderName", value.name)


def kind_facts(type: ir.Type) -> dict[str, str]:
    return {"elemKind": type.kind.value}


def scale_facts(type: ir.Type) -> dict[str, str]:
    return {"qScale": f"{type.scale:.30f}", "qOffset": str(type.offset)} if type.kind.is_quantized else {}


def type_attributes(prefix: str, type: ir.Type) -> dict[str, Any]:
    scaling = {"qScale": type.scale, "qOffset": type.offset} if type.kind.is_quantized else {}
    return {
        f"{prefix}_{key}": value for key, value in (kind_facts(type) | {"shape": type.dims} | scaling).items()
    }


def read_type(facts: Mapping[str, Any], prefix: str, dims: ir.Dims | None = None) -> ir.Type:
    """From a doc string's signifiers, or from a node's type attributes, which also give the shape."""
    kind = ir.ElemKind(facts[f"{prefix}elemKind"])
    type = ir.Type(kind, tuple(facts[f"{prefix}shape"]) if dims is None else dims)
    if not kind.is_quantized:
        return type
    return type.with_quantization(
        ir.Quantization(kind, float(facts[f"{prefix}qScale"]), int(facts[f"{prefix}qOffset"]))
    )


def member_name(kind: type[ir.Node], field: str) -> str:
    return (
        _MEMBER_NAMES.get(f"{kind.__name__}.{field}")
        or _MEMBER_NAMES.get(field)
        or field.title().replace("_", "")
    )


def members(node: ir.Node) -> dict[str, Any]:
    written: dict[str, Any] = {}
    for field, value in node.attributes.items():
        name = member_name(type(node), field)
        match value:
            case None | ir.Type():  # a declared type is the result's, which every node has
                pass
            case ir.Window(kernels, strides, pads, dilations):
                pads = tuple(np.ravel(value.margins).tolist()) if value.rank == 3 else pads
                written |= {"Kernels": kernels, "Strides": strides, "Pads": pads, "Dilation": dilations}
            case ir.Quantization(kind, scale, offset):
                written |= {
                    f"{name}_elemKind": kind.value,
                    f"{name}_qScale": scale,
                    f"{name}_qOffset": offset,
                }
            case Enum():
                written[name] = (
                    value.value if isinstance(value, (ir.ElemKind, *_NUMBERED_ENUMS)) else value.name
                )
            case _:
                written[name] = value
    if isinstance(node, ir.Windowed):
        written["Layout"] = node.layout.value if isinstance(node, ir.Pool) else node.layout.name
    return written


def read_members(kind: type[ir.Node], written: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes for the kind's constructor. Raises KeyError, TypeError or ValueError if one is unfit."""
    attributes: dict[str, Any] = {}
    for field in fields(kind):
        name = member_name(kind, field.name)
        wanted: Any = field.type
        if get_origin(wanted) is UnionType or NoneType in get_args(wanted):
            wanted = get_args(wanted)[0]
        if field.name in kind.operand_fields:
            continue
        if wanted is ir.Type:
            attributes[field.name] = read_type(written, "o0_")
        elif wanted is ir.Window:
            kernels, strides, pads, dilations = (
                _typed(ir.Dims, written[each]) for each in ("Kernels", "Strides", "Pads", "Dilation")
            )
            attributes[field.name] = ir.Window(
                kernels, strides, pads[::2] + pads[1::2] if len(kernels) == 3 else pads, dilations
            )
        elif wanted is ir.Quantization and f"{name}_elemKind" in written:
            scale, offset = _typed(float, written[f"{name}_qScale"]), _typed(int, written[f"{name}_qOffset"])
            attributes[field.name] = ir.Quantization(ir.ElemKind(written[f"{name}_elemKind"]), scale, offset)
        elif name in written or field.default is MISSING:
            attributes[field.name] = _typed(wanted, written[name])
    return attributes


def _typed(wanted: Any, value: Any) -> Any:
    if get_origin(wanted) is tuple:
        return tuple(_typed(get_args(wanted)[0], each) for each in value)
    if issubclass(wanted, Enum):
        return wanted(value) if wanted in (ir.ElemKind, *_NUMBERED_ENUMS) else wanted[value]
    if not isinstance(value, {float: int | float, bool: int}.get(wanted, wanted)):
        raise TypeError(f"expected {wanted.__name__}, but found {value!r}")
    return bool(value) if wanted is bool else value


def attribute(name: str, value: Any) -> AttributeProto:
    """A number that FLOAT or INT would change is written as a tensor."""
    if isinstance(value, tuple | list) and not value:
        return helper.make_attribute(
            name, [], attr_type=AttributeProto.STRINGS if isinstance(value, list) else AttributeProto.INTS
        )
    array = np.asarray(value)
    with np.errstate(over="ignore"):
        is_exact = array.dtype != np.float64 or np.array_equal(
            array.astype(np.float32), array, equal_nan=True
        )
    if not is_exact or array.dtype == np.uint64 or (name == "Value" and array.dtype == np.bool_):
        return helper.make_attribute(name, numpy_helper.from_array(array))
    return helper.make_attribute(name, value)


def read_attribute(proto: AttributeProto) -> Any:
    match proto.type:
        case AttributeProto.TENSOR:
            return read_tensor(StoredTensor(proto.t), DataFiles()).tolist()
        case AttributeProto.STRING:
            return proto.s.decode()
        case AttributeProto.STRINGS:
            return [each.decode() for each in proto.strings]
    return helper.get_attribute_value(proto)
