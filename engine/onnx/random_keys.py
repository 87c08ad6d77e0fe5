"""Hands a key to each random operator of a graph, so that its draws are a function of the model's inputs.

The key is one more input, a list of integers. Each call of a local function and each trip of a loop appends
a number to it, and so draws anew, however the graph is later unrolled or cut.
"""

import struct
from collections import ChainMap
from dataclasses import replace
from itertools import count
from typing import TypeAlias

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.onnx.graph import Graph, Operator
from glowcfg.engine.onnx.operators import Converter, OperatorCall, build
from glowcfg.engine.onnx.operators.draws import KEYED
from glowcfg.engine.onnx.storage.weights import Weight

_Weights: TypeAlias = ChainMap[str, Weight | None]  # an input hides a weight of its name

KEY_TYPE = ir.Type(ir.ElemKind.INT64, (2,))
KEY_SPEC = ir.TensorSpec(ir.RANDOM_KEY, KEY_TYPE.dtype, KEY_TYPE.dims, optional=True)
_FIRST_UNSEEDED_STREAM = 2**32  # those below are the bits of a node's own seed


def random_key(seed: int, run: int) -> Array:
    return np.array([seed, run], np.uint64).view(np.int64)


def with_key(graph: Graph) -> Graph | None:
    """The graph with the key as its last input, or None if it draws nothing."""
    keyed = _Keying().graph(graph, ir.RANDOM_KEY, ChainMap())
    if keyed is graph:
        return None
    default = {ir.RANDOM_KEY: Weight.of(random_key(0, 0))}
    return replace(keyed, inputs=(*keyed.inputs, ir.RANDOM_KEY), weights=keyed.weights | default)


def _extended(call: OperatorCall, key: Node, number: Node) -> Node:
    return build.concat([key, build.reshape(number, 1)], 0)


def _next(call: OperatorCall, number: Node) -> Node:
    return build.add(number, 1)


def _numbered(call: OperatorCall, *, value: int) -> Node:
    return ir.Constant.of(value, np.int64)


class _Keying:
    """Whatever draws nothing is given back as it is."""

    def __init__(self) -> None:
        self._numbers = count(_FIRST_UNSEEDED_STREAM)
        self._functions: dict[int, Graph] = {}

    def graph(self, graph: Graph, key: str, outer: _Weights) -> Graph:
        weights = outer.new_child({**graph.weights, **dict.fromkeys(graph.inputs)})
        operators = [new for each in graph.operators for new in self._operator(each, key, weights)]
        is_same = all(old is new for old, new in zip(graph.operators, operators, strict=False))
        return graph if is_same else replace(graph, operators=operators)

    def _operator(self, operator: Operator, key: str, weights: _Weights) -> list[Operator]:
        if isinstance(operator.meaning, Graph):
            return self._call(operator, operator.meaning, key)
        if operator.op_type in KEYED and _draws(operator, weights):
            attributes = dict(operator.attributes)
            seed = attributes.pop("seed", None)
            stream = next(self._numbers) if seed is None else int.from_bytes(struct.pack(">f", seed))
            inputs, meaning = (key, *operator.inputs), KEYED[operator.op_type]
            required = tuple(position + 1 for position in operator.required)
            return [
                replace(
                    operator,
                    inputs=inputs,
                    attributes=attributes | {"stream": stream},
                    meaning=meaning,
                    required=required,
                )
            ]
        if operator.op_type == "If":
            branches = {name: self.graph(each, key, weights) for name, each in operator.attributes.items()}
            is_same = all(each is operator.attributes[name] for name, each in branches.items())
            return [operator if is_same else replace(operator, attributes=branches)]
        if operator.op_type == "Loop" or (operator.op_type == "Scan" and operator.version >= 9):
            return self._repetition(operator, key, weights)
        return [operator]

    def _call(self, operator: Operator, function: Graph, key: str) -> list[Operator]:
        if id(function) not in self._functions:
            keyed = self.graph(function, ir.RANDOM_KEY, ChainMap())
            is_same = keyed is function
            self._functions[id(function)] = (
                keyed if is_same else replace(keyed, inputs=(ir.RANDOM_KEY, *keyed.inputs))
            )
        if (keyed := self._functions[id(function)]) is function:
            return [operator]
        site, own_key = self._name(), self._name()
        return [
            _step(operator, _numbered, (), site, value=next(self._numbers)),
            _step(operator, _extended, (key, site), own_key),
            replace(operator, inputs=(own_key, *operator.inputs), meaning=keyed),
        ]

    def _repetition(self, operator: Operator, key: str, weights: _Weights) -> list[Operator]:
        own_key = self._name()
        body = self.graph(operator.attributes["body"], own_key, weights)
        if body is operator.attributes["body"]:
            return [operator]
        before = []
        if operator.op_type == "Scan":  # which has no trip count, and so gets one as its first state
            first, trip, following, last = (self._name() for _ in range(4))
            before.append(_step(operator, _numbered, (), first, value=0))
            operators = [*body.operators, _step(operator, _next, (trip,), following)]
            body = replace(
                body, inputs=(trip, *body.inputs), outputs=(following, *body.outputs), operators=operators
            )
            operator = replace(operator, inputs=(first, *operator.inputs), outputs=(last, *operator.outputs))
        body = replace(
            body, operators=[_step(operator, _extended, (key, body.inputs[0]), own_key), *body.operators]
        )
        return [*before, replace(operator, attributes=operator.attributes | {"body": body})]

    def _name(self) -> str:
        return f"{ir.RANDOM_KEY}.{next(self._numbers)}"


def _draws(operator: Operator, weights: _Weights) -> bool:
    """Dropout does only if it may be in training mode."""
    if operator.op_type != "Dropout":
        return True
    training = (*operator.inputs, "", "")[2]
    weight = weights.get(training)
    return bool(weight.payload.array.any() if weight else training)


def _step(
    owner: Operator, meaning: Converter, inputs: tuple[str, ...], output: str, **attributes: int
) -> Operator:
    return Operator(f"{owner.name}/key", "RandomKey", inputs, (output,), attributes, 1, meaning)
