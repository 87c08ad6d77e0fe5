"""Building an ONNX graph node by node, with the type and shape of every value known."""

import random
from math import prod
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOATS = tuple(map(np.dtype, ["float32", "float16", "float64"]))
INTEGERS = tuple(map(np.dtype, ["int64", "int32", "int8", "uint8", "int16", "uint16", "uint32", "uint64"]))
BOOL = np.dtype(bool)
AROUND_VECTORS = (7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65)
_AROUND_BLOCKS = (96, 127, 128, 129, 200, 255, 257, 385, 513, 1025)


class Unfit(Exception):
    """The step does not suit this value or this opset."""


def require(condition):
    if not condition:
        raise Unfit


class Value(NamedTuple):
    name: str
    dtype: np.dtype
    dims: tuple

    @property
    def rank(self):
        return len(self.dims)

    @property
    def size(self):
        return prod(self.dims)

    @property
    def type(self):
        return helper.make_tensor_type_proto(code(self.dtype), self.dims)


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(7, 9, 10, 11, 12, 13, 13, 14, 16, 17, 17, 18, 18, 19, 20, 21, 21, 22, 23, 24)
        self.is_large = seed % 25 == 24  # enough for kernels to work in blocks, and on several threads
        self.max_size = 400_000 if self.is_large else 40_000
        self.nodes, self.values, self.constants, self.inputs = [], {}, {}, {}

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def below(self, limit):
        require(limit > 0)
        return self.random.randrange(limit)

    def usually(self, usual, *near_misses):
        return usual if self.chance(0.85) else self.pick(*near_misses)

    def size(self):
        if self.is_large and self.chance(0.5):
            return self.pick(*_AROUND_BLOCKS)
        return self.pick(*AROUND_VECTORS) if self.chance(0.25) else self.pick(1, 2, 2, 3, 4, 4, 5, 6)

    def axis(self, x):
        return self.below(x.rank) - x.rank * (self.opset >= 11 and self.chance(0.4))

    def axes(self, x):
        chosen = self.random.sample(range(x.rank), 1 + self.below(x.rank))
        return [axis - x.rank * (self.opset >= 11 and self.chance(0.3)) for axis in chosen]

    def array(self, dtype, dims):
        require(prod(dims) <= 4 * self.max_size)
        dtype = np.dtype(dtype)
        if dtype == BOOL:
            return np.asarray(self.numbers.random(dims) < 0.5)
        if dtype in INTEGERS:
            reach = self.pick(4, 4, 100, 100, np.iinfo(dtype).max if dtype.itemsize < 4 else 1000)
            return np.asarray(self.numbers.integers(-reach * (dtype.kind == "i"), reach, dims), dtype)
        values = self.numbers.standard_normal(dims)
        return np.asarray(np.round(values * 2) / 2 if self.chance(0.2) else values, dtype)  # with ties

    def input(self, dtype, dims):
        return self.given(self.array(dtype, dims))

    def given(self, array):
        return self._hold(array, self.inputs, "x")

    def constant(self, array, dtype=None):
        return self._hold(np.asarray(array, dtype), self.constants, "c")

    def weights(self, x, *dims, positive=False):
        """Of the type of `x`. Mostly a new constant; sometimes a shared one, a uniform one or an input."""
        array = self.array(x.dtype, dims)
        if x.dtype in FLOATS and len(dims) > 1:
            array /= max(1, prod(dims) / max(*dims, 1)) ** 0.5
        if positive:
            array = np.asarray(np.abs(array) + 1, x.dtype)
        elif self.chance(0.3) and (alike := self._alike(x.dtype, dims, self.constants)):
            return self.pick(*alike)
        if array.size and self.chance(0.08):
            array = np.full_like(array, array.flat[0])
        return self.given(array) if self.chance(0.1) else self.constant(array)

    def number(self, x, value):
        """In one of the forms that exporters give to a number that meets `x`."""
        require(x.dtype in FLOATS or (np.isfinite(value) and (value >= 0 or x.dtype.kind == "i")))
        dims = self.pick((), (), (), (1,) * min(x.rank, 1), (1,) * x.rank, x.dims[-1:], x.dims)
        return self.constant(np.full(dims, value, x.dtype))

    def along(self, x, axis, positive=False):
        return self.weights(x, x.dims[axis], *[1] * (x.rank - 1 - axis % x.rank), positive=positive)

    def peer(self, x):
        """A value of the same type and shape."""
        alike = self._alike(x.dtype, x.dims, self.values)
        return self.pick(*alike) if self.chance(0.7) else self.input(x.dtype, x.dims)

    def operand(self, x):
        """Anything that broadcasts with `x`."""
        match self.below(5):
            case 0 | 1:
                return self.peer(x)
            case 2:
                return self.number(x, self.pick(0, 1, 1, 2, 3, -1, 0.5))
        dims = [self.pick(1, size if size != 1 else self.usually(1, 3)) for size in x.dims]
        return self.weights(x, *self.usually(dims[self.below(x.rank + 1) :], [2, *dims], [1, *dims]))

    def either_way(self, kind, *operands):
        return self.op(kind, *self.pick(operands, operands[::-1]))

    def op(self, kind, *operands, results=1, **named):
        """A named argument becomes an attribute or an input, whichever it is in this opset."""
        require(onnx.defs.has(kind, self.opset))
        schema = onnx.defs.get_schema(kind, self.opset)
        operands, attributes = list(operands), {}
        slots = [each.name for each in schema.inputs]
        for key, value in named.items():
            if value is None:
                continue
            if key in slots:
                operands += [None] * (slots.index(key) + 1 - len(operands))
                known = isinstance(value, Value | np.ndarray | np.generic)
                value = value if known else np.array(value, np.int64)
                operands[slots.index(key)] = value if isinstance(value, Value) else self.constant(value)
            else:
                require(key in schema.attributes and not isinstance(value, Value))
                attributes[key] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
                require(attributes[key] not in ([], ()))
        names = [f"t{len(self.values) + number}" for number in range(results)]
        node = helper.make_node(kind, [each.name if each else "" for each in operands], names, **attributes)
        made = self._infer(schema, node, [each for each in operands if each])
        self.nodes.append(node)
        self.values |= {each.name: each for each in made}
        return made[0] if results == 1 else made

    def _infer(self, schema, node, operands):
        small = (each.name for each in operands if each.name in self.constants and each.size <= 16)
        data = {name: numpy_helper.from_array(self.constants[name], name) for name in small}
        types, opsets = {each.name: each.type for each in operands}, [helper.make_opsetid("", self.opset)]
        try:
            inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, opsets)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            raise Unfit from None
        made = []
        for name in node.output:
            require(name in inferred and (tensor := inferred[name].tensor_type).HasField("shape"))
            require(all(dim.HasField("dim_value") and dim.dim_value >= 0 for dim in tensor.shape.dim))
            dims = tuple(dim.dim_value for dim in tensor.shape.dim)
            require(prod(dims) <= self.max_size and len(dims) <= 7)
            made.append(Value(name, helper.tensor_dtype_to_np_dtype(tensor.elem_type), dims))
        return made

    def _hold(self, array, arrays, prefix):
        name = f"{prefix}{len(self.values)}"
        arrays[name], self.values[name] = array, Value(name, array.dtype, array.shape)
        return self.values[name]

    def _alike(self, dtype, dims, names):
        return [self.values[name] for name in names if self.values[name][1:] == (dtype, tuple(dims))]
