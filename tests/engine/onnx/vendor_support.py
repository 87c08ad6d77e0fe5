"""Models of one of ONNX Runtime's own operators."""

import numpy as np
from onnx import helper

from tests.engine.onnx.support import INTERPRETER, assert_close, compiled, one_node, oracle, run


def vendor_node(op_type, *operands, fed=1, outputs=1, domain="com.microsoft", opset=21, **attributes):
    """As `one_node`. `fed` may list the operands that are inputs, and `outputs` those that are wanted."""
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    fed = range(fed) if isinstance(fed, int) else fed
    model, _ = one_node(op_type, *operands, opset=opset, fed=0, outputs=max(wanted) + 1, **attributes)
    graph, inputs = (
        model.graph,
        {f"x{at}": np.asarray(operands[at]) for at in fed if operands[at] is not None},
    )
    for tensor in [each for each in graph.initializer if each.name in inputs]:
        graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        graph.initializer.remove(tensor)
    for index in sorted(set(range(max(wanted))) - set(wanted), reverse=True):
        graph.node[0].output[index] = ""
        del graph.output[index]
    graph.node[0].domain = domain
    model.opset_import.add(domain="com.microsoft", version=1)
    return model, inputs


def assert_matches(model, inputs, tolerance=1e-5):
    expected, network = oracle(model, inputs), compiled(model)
    assert_close(run(model, inputs, *INTERPRETER), expected, tolerance)
    assert_close(list(network.run(inputs).values()), expected, tolerance)
    assert network.report["numpy_steps"] == []


def int32s(*values):
    return np.array(values, np.int32)


def steps(dtype, *shape):
    """Bytes of seven bits, as ONNX Runtime's products of larger ones saturate on some processors."""
    low = -64 if dtype is np.int8 else 0
    return np.random.default_rng(shape).integers(low, low + 128, shape).astype(dtype)


def halved(operands):
    return [
        each.astype(np.float16) if each is not None and each.dtype == np.float32 else each
        for each in operands
    ]
