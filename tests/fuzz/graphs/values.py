"""A sample with open sizes, changed so that values decide a shape, a branch or a number of trips."""

import random
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_KNOB = "knob"  # a new input, of flags
_CONSTANTS = {"knob.zero": np.array(0), "knob.one": np.array(1)}


def steered(sample, seed):
    """None if its opset is too old for that."""
    if sample.model.opset_import[0].version < 11:
        return None
    choose, model = random.Random(seed), onnx.ModelProto.FromString(sample.model.SerializeToString())
    graph = model.graph
    change = choose.choice([_select_inputs, _select_inputs, _cut_within, _cut_within, _branch, _loop])
    nodes, knobs = change(graph, sample.batches, choose)
    counting = [
        helper.make_node("Cast", [_KNOB], ["knob.numbers"], to=TensorProto.INT64),
        helper.make_node("ReduceSum", ["knob.numbers"], ["knob.count"], keepdims=0),
    ]
    graph.ClearField("node")
    graph.node.extend([*counting, *nodes])
    graph.input.append(helper.make_tensor_value_info(_KNOB, TensorProto.BOOL, [None]))
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in _CONSTANTS.items())
    batches = [batch | {_KNOB: knob} for batch, knob in zip(sample.batches, knobs, strict=True)]
    return replace(sample, model=model, batches=batches)


def _flags(choose, count, share):
    return np.array([choose.random() < share for _ in range(count)], bool)


def _few_flags(batches, choose):
    return [_flags(choose, 3, 0.6) for _ in batches]


def _renamed(nodes, old, new):
    """Copies that read `new` for `old`."""
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    for node in copies:
        node.input[:] = [new if name == old else name for name in node.input]
    return copies


def _select_inputs(graph, batches, choose):
    """The flags pick from each axis that has one of the open sizes."""
    first, *others = batches
    axes = [
        (each.name, axis)
        for each in graph.input
        for axis, dim in enumerate(each.type.tensor_type.shape.dim)
        if not dim.HasField("dim_value")
    ]
    name, axis = choose.choice(axes)
    nodes = list(graph.node)
    for each, at in (pair for pair in axes if first[pair[0]].shape[pair[1]] == first[name].shape[axis]):
        picked = f"{each}.{at}"
        if choose.random() < 0.5:
            picking = [helper.make_node("Compress", [each, _KNOB], [picked], axis=at)]
        else:
            picking = [
                helper.make_node("NonZero", [_KNOB], [f"{picked}.rows"]),
                helper.make_node("Gather", [f"{picked}.rows", "knob.zero"], [f"{picked}.at"]),
                helper.make_node("Gather", [each, f"{picked}.at"], [picked], axis=at),
            ]
        nodes = [*picking, *_renamed(nodes, each, picked)]
    knobs = [_flags(choose, batch[name].shape[axis], choose.choice([0.5, 0.8, 1])) for batch in others]
    return nodes, [np.ones(first[name].shape[axis], bool), *knobs]


def _cut_within(graph, batches, choose):
    """A tensor is expanded to its own shape, which is computed from the flags."""
    nodes = list(graph.node)
    at = choose.randrange(len(nodes) + 1)
    made = [*(each.name for each in graph.input), *(name for node in nodes[:at] for name in node.output)]
    read = {name for node in nodes[at:] for name in node.input}
    name = choose.choice([each for each in made if each and each in read] or made[:1])
    cutting = [
        helper.make_node("Shape", [name], ["knob.shape"]),
        helper.make_node("Mul", ["knob.count", "knob.zero"], ["knob.nothing"]),
        helper.make_node("Add", ["knob.shape", "knob.nothing"], ["knob.same"]),
        helper.make_node("Expand", [name, "knob.same"], ["knob.cut"]),
    ]
    return [*nodes[:at], *cutting, *_renamed(nodes[at:], name, "knob.cut")], _few_flags(batches, choose)


def _inner_nodes(graph, suffix):
    """Copies of the nodes for a subgraph, and the names there of the graph's outputs."""
    made = {name for node in graph.node for name in node.output if name}
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    for node in nodes:
        for names in (node.input, node.output):
            names[:] = [name + suffix if name in made else name for name in names]
    results = [f"{each.name}{suffix}.result" for each in graph.output]
    for each, result in zip(graph.output, results, strict=True):
        source = each.name + suffix if each.name in made else each.name
        nodes.append(helper.make_node("Identity", [source], [result]))
    return nodes, results


def _subgraph(nodes, inputs, outputs):
    ends = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, outputs))
    return helper.make_graph(nodes, "inner", *ends)


def _own_outputs(graph):
    """New names for the outputs, since one may also be an input."""
    for each in graph.output:
        each.name += ".steered"
        each.type.tensor_type.ClearField("shape")
    return [each.name for each in graph.output]


def _branch(graph, batches, choose):
    """One side flattens the outputs."""
    nodes, results = _inner_nodes(graph, ".then")
    then_branch = _subgraph(nodes, [], results)
    nodes, results = _inner_nodes(graph, ".else")
    nodes += [helper.make_node("Flatten", [name], [f"{name}.flat"], axis=0) for name in results]
    else_branch = _subgraph(nodes, [], [f"{name}.flat" for name in results])
    deciding = helper.make_node("Greater", ["knob.count", "knob.one"], ["knob.many"])
    branch = helper.make_node(
        "If", ["knob.many"], _own_outputs(graph), then_branch=then_branch, else_branch=else_branch
    )
    return [deciding, branch], _few_flags(batches, choose)


def _loop(graph, batches, choose):
    """The outputs of each trip are scanned out, or are gathered in sequences."""
    nodes, results = _inner_nodes(graph, ".trip")
    nodes.append(helper.make_node("Identity", ["knob.go"], ["knob.on"]))
    types, outputs = [each.type.tensor_type.elem_type for each in graph.output], _own_outputs(graph)
    if choose.random() < 0.5:
        body = _subgraph(nodes, ["knob.trip", "knob.go"], ["knob.on", *results])
        return [helper.make_node("Loop", ["knob.count", ""], outputs, body=body)], _few_flags(batches, choose)
    empty, old, new, full = (
        [f"{name}.{stage}" for name in results] for stage in ("empty", "old", "new", "full")
    )
    nodes += [
        helper.make_node("SequenceInsert", [before, result], [after])
        for before, result, after in zip(old, results, new, strict=True)
    ]
    body = _subgraph(nodes, ["knob.trip", "knob.go", *old], ["knob.on", *new])
    starts = [
        helper.make_node("SequenceEmpty", [], [name], dtype=code)
        for name, code in zip(empty, types, strict=True)
    ]
    joins = [
        helper.make_node("ConcatFromSequence", [name], [output], axis=0, new_axis=1)
        for name, output in zip(full, outputs, strict=True)
    ]
    loop = helper.make_node("Loop", ["knob.count", "", *empty], full, body=body)
    return [*starts, loop, *joins], _few_flags(batches, choose)
