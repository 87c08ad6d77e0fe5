"""Comparing whole models with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import glowcfg
from tests.engine.onnx.support import assemble, assert_close

LEVELS = onnxruntime.GraphOptimizationLevel


def session(path, level=LEVELS.ORT_DISABLE_ALL, saved_as=""):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level, options.optimized_model_filepath = level, str(saved_as)
    return onnxruntime.InferenceSession(path, options)


def run(network, inputs):
    return list(network.run(inputs).values())


def least_cosine(ours, theirs):
    """Among the items of a batch."""
    ours, theirs = (each.reshape(len(each), -1) for each in (ours, theirs))
    lengths = np.linalg.norm(ours, axis=-1) * np.linalg.norm(theirs, axis=-1)
    return ((ours * theirs).sum(-1) / lengths).min()


def assert_each_operator_matches(path, inputs, is_chosen):
    """Runs the first and the last node of each chosen type alone, on the tensors that ONNX Runtime gave it.

    In a whole quantized model, a value between two steps may round either way, and that hides small faults.
    """
    model = onnx.load(path)
    chosen = [node for node in model.graph.node if is_chosen(node)]
    nodes = [each for order in (chosen, chosen[::-1]) for each in {n.op_type: n for n in order}.values()]
    weights = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    computed = {name for node in nodes for name in (*node.input, *node.output)} - {"", *weights, *inputs}
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names := sorted(computed)))
    tensors = inputs | dict(zip(names, session(model.SerializeToString()).run(None, inputs), strict=True))
    for node in nodes:
        fed, held = ({name: each[name] for name in node.input if name in each} for each in (tensors, weights))
        alone = assemble([node], fed, outputs := list(filter(None, node.output)), held)
        del alone.opset_import[:]
        alone.opset_import.extend(model.opset_import)
        assert_close(run(glowcfg.compile(alone), fed), [tensors[name] for name in outputs], 1e-4)
