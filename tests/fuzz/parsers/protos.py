"""Damage to a model that leaves it a protobuf message, so that it gets past the decoder."""

from collections.abc import MutableSequence

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from onnx import AttributeProto, TensorProto, defs, helper, numpy_helper

from tests.fuzz.parsers.support import few

INTEGERS = [0, 0, 1, 1, 2, 2, 3, 4, 5, 7, 17, -1, -1, -2, -3, -9, 2**31 - 1, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 2.0, 1e-45, 3e38, float("inf"), float("nan")]
DTYPES = ["f2", "f4", "f8", "i1", "u1", "i2", "i4", "i8", "u8", "?"]


def damage_fields(model, random):
    """Any field of any message: cleared, doubled, given an odd value or that of its like elsewhere."""
    for _ in few(random):
        places = list(_places(model))
        # By field first, or the many dimensions would draw most of the damage.
        field = random.choice(list(dict.fromkeys(field for _, field in places)))
        holders = [holder for holder, each in places if each is field]
        holder, other = random.choice(holders), getattr(random.choice(holders), field.name)
        if random.random() < 0.15:
            holder.ClearField(field.name)
        elif isinstance(other, MutableSequence):
            _damage_list(getattr(holder, field.name), field, random)
        elif field.message_type:
            getattr(holder, field.name).ParseFromString(other.SerializeToString())
        else:
            setattr(holder, field.name, random.choice([other, _odd(field, other, random)]))


def _places(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for each in value if isinstance(value, MutableSequence) else [value]:
                yield from _places(each)


def _damage_list(items, field, random):
    if not items:
        return
    at, roll = random.randrange(len(items)), random.random()
    if roll < 0.25:
        del items[at]
    elif roll < 0.5:
        items.append(items[at])
    elif field.message_type:
        items.reverse()
    else:
        items[at] = _odd(field, random.choice(items), random)


def _odd(field, like, random):
    if field.enum_type:
        return random.choice(field.enum_type.values).number
    if isinstance(like, int):
        bits = 31 if field.cpp_type == FieldDescriptor.CPPTYPE_INT32 else 63
        low = 0 if field.cpp_type == FieldDescriptor.CPPTYPE_UINT64 else -(2**bits)
        return min(max(random.choice([*INTEGERS, like + 1, like - 1, like * 2]), low), 2**bits - 1)
    if isinstance(like, float):
        return random.choice(FLOATS)
    if isinstance(like, str):
        return random.choice(["", "a", "-1", "0", "9" * 30, "\0", "²", "{", "[]", like.swapcase(), like[:-1]])
    return random.choice([b"", b"\xff", like[:-1], like * 2, like.swapcase(), random.randbytes(len(like))])


def damage_meaning(model, inputs, random):
    """Changes that onnx's checker tends to allow: attributes, and the inputs' sizes, types and values."""
    graph = model.graph
    for _ in few(random):
        if inputs and random.random() < 0.6:
            name = random.choice(list(inputs))
            inputs[name] = _odd_array(inputs[name], random)
        else:
            _set_attribute(random.choice(graph.node), random)
    del graph.input[:]
    for name, array in list(inputs.items()):
        if random.random() < 0.3:
            graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
        else:  # with open sizes, which leaves it to the importer to check them
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, kind, [None] * array.ndim))
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")


def _odd_array(array, random):
    dims, roll = list(array.shape), random.random()
    if roll < 0.1:
        return array.astype(random.choice(DTYPES))
    if roll < 0.55 and array.size:
        array = array.copy()
        odd = np.array(random.choice(INTEGERS if array.dtype.kind in "iub" else FLOATS))
        array.flat[random.randrange(array.size)] = odd.astype(array.dtype)
        return array
    at = random.randrange(len(dims) + 1)
    dims[at : at + (random.random() < 0.8)] = random.choice([[], [0], [0], [1], [1], [2], [3], [17]])
    return np.resize(array, dims)


def _set_attribute(node, random):
    known = (
        defs.get_schema(node.op_type, node.domain).attributes if defs.has(node.op_type, node.domain) else {}
    )
    if not known:
        return
    name = random.choice(sorted(known))
    kind = int(known[name].type)
    if (attribute := next((each for each in node.attribute if each.name == name), None)) is None:
        attribute = node.attribute.add(name=name, type=kind)
    if kind == AttributeProto.INT:
        attribute.i = random.choice([*INTEGERS, TensorProto.FLOAT16])
    elif kind == AttributeProto.FLOAT:
        attribute.f = random.choice(FLOATS)
    elif kind == AttributeProto.STRING:
        attribute.s = random.choice([b"", b"SAME_UPPER", b"VALID", b"reflect", b"linear", b"max", b"...,->"])
    elif kind == AttributeProto.INTS and attribute.ints:
        attribute.ints[random.randrange(len(attribute.ints))] = random.choice(INTEGERS)
    elif kind == AttributeProto.INTS:
        attribute.ints.extend(random.choices(INTEGERS, k=random.choice([1, 2, 2, 4])))
