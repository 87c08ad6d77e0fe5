"""Folding a batch normalisation into the convolution before it, as the passes do before any rounding."""

from collections.abc import Collection

import numpy as np
from onnx import NodeProto, helper

from glowcfg.engine.onnx.editing.editor import ModelEditor, attribute


def fold_norms(editor: ModelEditor, folded: Collection[str]) -> None:
    """Those of the `folded` nodes that can be become an Identity, so that their names still stand."""
    readers, overridable = editor.readers(), editor.overridable
    convolutions = {node.output[0]: node for node in editor.nodes if node.op_type == "Conv"}
    for norm in editor.nodes:
        if norm.op_type != "BatchNormalization" or norm.name not in folded or readers[norm.input[0]] > 1:
            continue
        convolution = convolutions.get(norm.input[0])
        if convolution and overridable.isdisjoint([*convolution.input, *norm.input]):
            _fold(editor, convolution, norm)
    editor.prune()


def _fold(editor: ModelEditor, convolution: NodeProto, norm: NodeProto) -> None:
    found = [editor.constant(name) for name in (*norm.input[1:], *convolution.input[1:]) if name]
    arrays = [each.payload.array for each in found if each]
    if len(arrays) < len(found) or arrays[0].ndim != 1:
        return
    scale, shift, mean, variance, filter, *bias = (each.astype(np.float64) for each in arrays)
    factor, dtype = scale / np.sqrt(variance + attribute(norm, "epsilon", 1e-5)), arrays[4].dtype
    convolution.input[1:] = [
        editor.weight(f"{convolution.name}/filter", (filter.T * factor).T, dtype),
        editor.weight(f"{convolution.name}/bias", (sum(bias) - mean) * factor + shift, dtype),
    ]
    norm.CopyFrom(helper.make_node("Identity", norm.input[:1], norm.output[:1], norm.name))
