"""Making a failing case small: fewer batches, settings, outputs and nodes, for as long as it still fails."""

from dataclasses import replace
from itertools import chain

import onnx
from onnx import helper

import glowcfg
from tests.fuzz.graphs.builder import code
from tests.fuzz.graphs.judging import PLAIN, Fault, judge
from tests.fuzz.graphs.models import needed


def shrink(sample, flags, fault, folder):
    """Gives the smallest sample and flags found that show this kind of fault, and their fault."""

    def still_fails(smaller, fewer):
        nonlocal sample, flags, fault
        try:
            judge(smaller, fewer, folder)
        except Fault as found:
            if found.args[0] == fault.args[0]:
                sample, flags, fault = smaller, fewer, found
                return True
        return False

    if len(sample.batches) + len(sample.ill_scaled) > 1:
        alone = (replace(sample, batches=[batch], ill_scaled=[]) for batch in sample.batches)
        spoilt = (
            replace(sample, batches=[batch], ill_scaled=[], has_peer=False) for batch in sample.ill_scaled
        )
        any(still_fails(smaller, flags) for smaller in chain(alone, spoilt))
    for key in list(flags):
        still_fails(sample, {other: value for other, value in flags.items() if other != key})
    while sample.is_standard and any(still_fails(smaller, flags) for smaller in _smaller_graphs(sample)):
        pass
    for key in {"pipeline.file", "pipeline.disable"}.intersection(flags):
        while len(listed := flags[key]) > 1 and any(
            still_fails(sample, flags | {key: half})
            for half in (listed[: len(listed) // 2], listed[len(listed) // 2 :])
        ):
            pass
    return sample, flags, fault


def _smaller_graphs(sample):
    """With one value as the only output, or with one node's result as an input."""
    graph = sample.model.graph
    inferred = onnx.shape_inference.infer_shapes(sample.model).graph
    types = {each.name: each for each in (*inferred.value_info, *graph.output)}
    results = [name for node in graph.node for name in node.output if name in types]
    for name in results:
        if [name] != [each.name for each in graph.output]:
            yield _part(sample, graph.node, [types[name]], {})
    if len(sample.batches) + len(sample.ill_scaled) > 1:
        return
    try:
        exposed = _part(sample, graph.node, [types[name] for name in results], {})
        values = glowcfg.compile(exposed.model, PLAIN).run(exposed.batches[0])
    except Exception:  # which may be the very fault
        return
    for node in reversed(graph.node):
        if all(name in values for name in node.output):
            others = [other for other in graph.node if other.output != node.output]
            yield _part(sample, others, graph.output, {name: values[name] for name in node.output})


def _part(sample, nodes, outputs, given):
    graph, nodes = sample.model.graph, needed(nodes, [each.name for each in outputs])
    read = {*(each.name for each in outputs), *(name for node in nodes for name in node.input)}
    new = (helper.make_tensor_value_info(name, code(x.dtype), x.shape) for name, x in given.items())
    inputs, constants = (
        [each for each in group if each.name in read] for group in ([*graph.input, *new], graph.initializer)
    )
    model = helper.make_model(
        helper.make_graph(nodes, graph.name, inputs, outputs, constants),
        ir_version=sample.model.ir_version,
        opset_imports=sample.model.opset_import,
    )
    batches, ill_scaled = (
        [{name: x for name, x in (batch | given).items() if name in read} for batch in group]
        for group in (sample.batches, sample.ill_scaled)
    )
    return replace(sample, model=model, batches=batches, ill_scaled=ill_scaled)
