"""Whether a graph's own roundings all happened, each to the step that ONNX defines.

Allowing every value one step would pass a rounding that was dropped. So a value may be one step off only if
it lay next to a tie, and an output may move only as far as such values can take it. The rest are exact.
"""

from copy import deepcopy

import numpy as np
from onnx import helper, numpy_helper

from glowcfg.engine import ir, reference
from glowcfg.engine.onnx import load_model
from glowcfg.engine.onnx.identity import operator_types

_NOISE = 4e-6  # of a tensor's largest value: what float32 sums in another order can differ by
_MARGIN = 2
_TRIALS = 200


def off_step(model, batch, outputs):
    """An account of the first output that ties do not explain, or None."""
    definition = _Definition(model, batch)
    expected = definition.outputs(lambda shape: 0)
    errors = {name: _distance(outputs[name].astype(float), value) for name, value in expected.items()}
    slack = {name: 4 * _NOISE * np.nanmax(np.abs(value), initial=1) for name, value in expected.items()}
    reach = {name: np.zeros(value.shape) for name, value in expected.items()}
    rng = np.random.default_rng(0)
    nudges = [np.ones, lambda shape: -np.ones(shape), *[lambda shape: rng.choice((-1, 1), shape)] * _TRIALS]
    for nudge in nudges:
        wrong = {name: ~(error <= slack[name] + _MARGIN * reach[name]) for name, error in errors.items()}
        if not any(each.any() for each in wrong.values()):
            return None
        for name, value in definition.outputs(nudge).items():
            reach[name] = np.maximum(reach[name], _distance(value, expected[name]))
    name, where = next((name, where) for name, where in wrong.items() if where.any())
    return (
        f"{where.sum()} of {where.size} in {name}, from {np.argwhere(where)[0]}: "
        f"{outputs[name][where][:4]}, where ONNX defines {expected[name][where][:4]}"
    )


def _distance(a, b):
    """The mean of no values is NaN on both sides."""
    return np.where(np.isnan(a) & np.isnan(b), 0, np.abs(a - b))


class _Definition:
    """The model in plain arithmetic. With its scales as inputs, the importer can take no shortcut."""

    def __init__(self, model, batch):
        model, batch = deepcopy(model), dict(batch)
        for tensor in list(model.graph.initializer):
            if (array := numpy_helper.to_array(tensor)).dtype == np.float32:
                model.graph.initializer.remove(tensor)
                declared = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
                model.graph.input.append(declared)
                batch[tensor.name] = array
        loaded, types = load_model(model), {name: ir.Type.of(array) for name, array in batch.items()}
        function = loaded.import_function(types, batch).function
        assert not any(node.type.kind.is_quantized for node in function)
        casts = {name for name, operator in operator_types(loaded).items() if operator == "Cast"}
        self._roundings = {
            *function.of_kind(ir.Round),
            *(
                node
                for node in function.of_kind(ir.ConvertTo)
                if node.input.type.kind is ir.ElemKind.FLOAT and casts.intersection(node.origins)
            ),
        }
        self._saves, self._inputs = function.saves, {node: batch[node.name] for node in function.inputs}

    def outputs(self, nudge):
        """`nudge` says, for a shape, which way each value is pushed just before it is rounded."""
        values = dict(self._inputs)
        for node in ir.post_order(self._saves, skip=self._inputs.__contains__):
            operands = [values[each] for each in node.operands]
            if node in self._roundings:
                [x] = operands
                operands = [np.asarray(x + nudge(x.shape) * _NOISE * np.abs(x).max(initial=0), x.dtype)]
            values[node] = reference.evaluate(node, *operands)
        return {save.output.name: values[save].astype(float) for save in self._saves}
