"""Whether rounding explains a difference.

A random graph may divide by almost nothing, or take the floor of almost 2, so no fixed tolerance will do.
The graph is run again with a little noise on each inexact value, to see how far each output can move.
Each element's noise follows the terms that it is made of, so a huge value excuses no error elsewhere.
"""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import helper, numpy_helper

from glowcfg.engine import ir, reference
from glowcfg.engine.onnx import load_model
from glowcfg.engine.precision import profile_file
from glowcfg.engine.precision.tensor_names import name_tensors
from glowcfg.engine.reference.evaluation import semantics
from glowcfg.engine.reference.quantization import real_range

_TRIALS = 96  # they stop once the difference is explained
_MARGIN = 3
_COARSE = 5e-3  # beyond this, errors follow a tensor's largest value and not each one's own
_NOISE = {"float64": 1e-7, "float32": 4e-6, "float16": 2e-3, "bfloat16": 1.6e-2}  # attributes are float32
_MOVING = (ir.Reshape, ir.Transpose, ir.Slice, ir.StridedSlice, ir.Broadcast, ir.Tile, ir.Concat, ir.Gather)
_EXACT = (ir.Placeholder, ir.Constant, ir.Splat, ir.Select, ir.Max, ir.Min, ir.Relu, ir.Neg, ir.Abs, ir.Clip)
_SUMS = (
    *(ir.MatMul, ir.BatchMatMul, ir.FullyConnected, ir.Convolving, ir.ConvTranspose, ir.AvgPool, ir.Resize),
    *(ir.BatchedAdd, ir.BatchedReduceAdd, ir.BatchedReduceMean, ir.CumSum, ir.Add),
)
_MIXING = (ir.Bags, ir.Determinant, ir.FourierTransform, ir.ROIAlign)  # whose terms are not worked out here


def unequal(got, expected, allowed=0):
    """Where they are further apart than `allowed` and the last digits."""
    if expected.dtype.kind != "f":
        return (got != expected) & ~(np.abs(got.astype(float) - expected) < allowed)
    digits = 8 * _NOISE[expected.dtype.name] if expected.dtype.itemsize > 2 else _NOISE["float16"]
    got, expected = got.astype(float), expected.astype(float)
    slack = digits * (np.abs(expected) + min(_largest(expected), 1) / 8) + 1e-7
    is_close = (np.abs(got - expected) <= allowed + slack) & np.isfinite(expected)
    return ~(is_close | (got == expected) | (np.isnan(got) & np.isnan(expected)) | np.isinf(allowed))


def _largest(array):
    array = np.abs(np.asarray(array, float))
    return array[np.isfinite(array)].max(initial=0)


def _size_of_terms(node, value, operands):
    """For each element, the magnitude that its rounding error follows."""
    if not all(map(_is_float, node.operands)):
        return np.abs(value.astype(float)) + (_largest(value) if isinstance(node, _SUMS + _MIXING) else 0)
    sizes = [np.abs(each.astype(float)) for each in operands]
    if isinstance(node, ir.Convolving):
        node = replace(node, activation=ir.FusedActivation.NONE, activation_args=())
    if isinstance(node, _SUMS):
        return np.reshape(semantics(node, *sizes), value.shape)
    if isinstance(node, ir.Sub):
        return sizes[0] + sizes[1]
    if isinstance(node, ir.BatchNormalization):
        x, scale, bias, mean, variance = sizes
        return semantics(node, x, scale, bias, -mean, variance)
    if isinstance(node, ir.LayerNormalization):
        return np.abs(value.astype(float)) + sizes[1] + sizes[2]
    return np.abs(value.astype(float)) + (_largest(value) if isinstance(node, _MIXING) else 0)


def _contested(scores, disturbed, axis):
    """Noise of over 1 makes one of the leading scores win outright, so few trials would reach the others."""
    scores = scores.astype(float)
    moved = np.nan_to_num(np.abs(disturbed - scores), posinf=0)
    return (moved > 1) & (scores + moved >= (scores - moved).max(axis, keepdims=True, initial=-np.inf))


def with_tables_as_inputs(model, batch):
    """The importer works out some nodes that read only constants, which would hide them from the noise."""
    model, batch = deepcopy(model), dict(batch)
    for tensor in list(model.graph.initializer):
        if (array := numpy_helper.to_array(tensor)).ndim > 1 and array.dtype.kind == "f":
            model.graph.initializer.remove(tensor)
            model.graph.input.append(
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
            batch[tensor.name] = array
    return model, batch


class Rounding:
    def __init__(self, model, batch, profile=None):
        types = {name: ir.Type.of(array) for name, array in batch.items()}
        function = load_model(model).import_function(types, batch).function
        self._saves, self._inputs = function.saves, {node: batch[node.name] for node in function.inputs}
        # An outlier in any calibration batch makes the steps of that tensor coarse for every batch.
        ranges = profile_file.load(profile).histograms if profile else {}
        named = ((node, ranges.get(name)) for node, name in name_tensors(function).items())
        self._calibrated = {node: max(-each.low, each.high) for node, each in named if each}
        self._values = self._run(lambda node, value, operands: value)
        self._floats = [np.asarray(value, float) for node, value in self._values.items() if _is_float(node)]
        self._sizes = {
            node: _size_of_terms(node, value, [self._values[each] for each in node.operands])
            for node, value in self._values.items()
            if _is_float(node)
        }
        types = (node.type for node in self._values if _has_value(node))
        self._quantized = [each for each in types if each.kind.is_quantized and each.dtype.itemsize == 1]

    @property
    def is_finite(self):
        return all(np.isfinite(value).all() for value in self._floats)

    @property
    def nears_overflow(self):
        """Whether finite terms add or multiply up to more than their type holds. Their order then decides."""
        for node, size in self._sizes.items():
            may_reorder = isinstance(node, (*_SUMS, *_MIXING, ir.Sub, ir.Mul, ir.Pow, ir.BatchNormalization))
            if not may_reorder or node.type.dtype.kind != "f":
                continue
            operands = (self._values[each] for each in node.operands if _is_float(each))
            if np.any(size > np.finfo(node.type.dtype).max) and all(np.isfinite(x).all() for x in operands):
                return True
        sums = (node for node in self._values if isinstance(node, ir.BatchedReduceAdd))
        powers = (self._values[node.input] for node in sums if isinstance(node.input, ir.Exp))
        return any(np.isinf(each).any() for each in powers)  # as a SoftMax, they would not overflow

    @property
    def has_integers_that_fit(self):
        """ONNX leaves open what becomes of an integer sum or power that its type cannot hold."""
        for node in self._values:
            if isinstance(node, ir.Pow) and node.type.kind.is_integer:
                base, exponent = (self._values[each].astype(float) for each in node.operands)
                if np.any(np.abs(base) ** exponent >= np.iinfo(node.type.dtype).max):
                    return False
            if isinstance(node, ir.BatchedReduceAdd | ir.BatchedReduceMean) and node.type.kind.is_integer:
                limit = np.iinfo(node.type.dtype if isinstance(node, ir.BatchedReduceAdd) else np.int64).max
                if np.any(np.abs(self._values[node.input].astype(float)).sum(node.axes) >= limit):
                    return False
        return True

    @property
    def normalizes_lone_values(self):
        """ONNX Runtime scales a value and its mean apart, so they do not quite cancel."""
        norms = (node for node in self._values if isinstance(node, ir.LayerNormalization))
        return any(self._values[node.scale].size == 1 for node in norms)

    @property
    def has_finite_filters(self):
        """A convolution may skip the zeros of its padding, or multiply them."""
        filters = (self._values[node.filter] for node in self._values if isinstance(node, ir.Filtered))
        return all(np.isfinite(each.astype(float)).all() for each in filters)

    @property
    def largest(self):
        """Of the values, and of what their quantized types could hold."""
        return max(map(_largest, (*self._floats, *map(real_range, self._quantized))), default=0)

    @property
    def _vanishes_in_float16(self):
        """Whether all of a computed tensor does, such as the scale that dynamic quantization finds."""
        return any(0 < _largest(self._values[node]) < 2**-24 for node in self._sizes if node.operands)

    def reaches(self, coarseness):
        """How far each output has moved, after each trial. Settings add `coarseness` to all floats' noise."""
        if coarseness and self._vanishes_in_float16:
            yield {save.output.name: np.full(save.input.dims, np.inf) for save in self._saves}
            return
        rng, reach = np.random.default_rng(0), {save: np.zeros(save.input.dims) for save in self._saves}
        # The margin goes on the outputs or on the noise: only the latter reaches across a threshold.
        for gain in (1, _MARGIN) * (_TRIALS // 2):
            values = self._run(partial(self._disturbed, rng, gain, coarseness))
            for save in reach:
                was, now = (np.asarray(each[save.input], float) for each in (self._values, values))
                is_same = (was == now) | (np.isnan(was) & np.isnan(now))
                moved = np.where(is_same, 0, np.nan_to_num(np.abs(now - was), nan=np.inf, posinf=np.inf))
                reach[save] = np.maximum(reach[save], moved * _MARGIN / gain)
            yield {save.output.name: moved for save, moved in reach.items()}

    def _disturbed(self, rng, gain, coarseness, node, value, operands):
        shares_a_scale = isinstance(node, ir.Concat) and coarseness > _COARSE
        if (isinstance(node, _MOVING) and not shares_a_scale) or not _has_value(node):
            return value
        if node.type.kind.is_quantized and isinstance(node, ir.Computation | ir.Quantize):
            limits = np.iinfo(value.dtype)
            steps = value.astype(np.int64) + rng.integers(-1, 2, value.shape)
            return np.asarray(np.clip(steps, limits.min, limits.max), value.dtype)
        if isinstance(node, ir.CmpEQ | ir.CmpNEQ) and _is_float(node.lhs):  # noise never makes two equal
            gap = np.subtract(*operands, dtype=float)
            lhs, rhs = (self._values[each].astype(float) for each in node.operands)
            share = 4 * (coarseness + _NOISE[node.lhs.type.dtype.name])
            is_near = (np.isclose(lhs, rhs, share, share) | (gap * (lhs - rhs) < 0)) & (gap != 0)
            return value ^ (is_near & (rng.random(value.shape) < 0.5))
        if isinstance(node, ir.CmpLT | ir.CmpLTE) and _is_float(node.lhs):  # it would hide a NaN of the noise
            was, now = [self._values[each] for each in node.operands], operands
            is_spoilt = np.isnan(np.subtract(*now, dtype=float)) & ~np.isnan(np.subtract(*was, dtype=float))
            return np.where(is_spoilt, rng.random(value.shape) < 0.5, value)
        if not _is_float(node):
            return value
        if isinstance(node, ir.Pow) and _is_small_whole_number(node.rhs):  # noise on it would give NaNs
            value = np.power(operands[0], self._values[node.rhs]).astype(value.dtype)
        # A narrow type rounds these to zero, which noise never would.
        vanishes = (value != 0) & (np.abs(value.astype(float)) < (2**-25 if coarseness and gain == 1 else 0))
        share = coarseness + (0 if isinstance(node, _EXACT) else _NOISE[value.dtype.name])
        size = self._sizes[node]
        if coarseness > _COARSE:
            size = np.abs(value.astype(float)) + max(_largest(value), self._calibrated.get(node, 0))
        elif not isinstance(node, _SUMS):
            size = np.maximum(size, np.abs(value.astype(float)))
        if not isinstance(node, ir.Mul | ir.Div):
            size = size + min(1, max(map(_largest, operands), default=0)) / 4
        noise = np.nan_to_num(size, posinf=0) * share
        if coarseness:  # float16's steps get no finer than this
            noise = np.maximum(noise, 2**-24 * (value != 0))
        if isinstance(node, ir.Clip) and self._calibrated:  # it may become the saturation of a quantized type
            noise = noise + max((each.scale for each in self._quantized), default=0) / 2
        if isinstance(node, ir.Fmod | ir.Modulo):  # past a whole period, any remainder may come
            moved, period = np.abs(operands[0] - self._values[node.lhs].astype(float)), np.abs(operands[1])
            anywhere = np.copysign(period, value) * np.clip(rng.uniform(-1, 2, value.shape), 0, 1)
            value = np.where(moved > period, anywhere, value).astype(value.dtype)
        if isinstance(node, ir.Div):  # few trials would find the zero that the divisor's noise spans
            divisor = self._values[node.rhs].astype(float)
            noise = np.where(np.abs(operands[1] - divisor) > 4 * np.abs(divisor), np.inf, noise)
        if isinstance(node, ir.SoftMax):
            noise = noise + _contested(self._values[node.input], operands[0], node.axis)
        if isinstance(node, (*_EXACT, ir.ConvertTo)):
            noise = noise * (value != 0)  # every type holds zero
        disturbed = value + gain * noise * rng.uniform(-1, 1, value.shape)
        return np.asarray(np.where(vanishes, 0, disturbed), value.dtype)

    def _run(self, change):
        values = {}
        for node in ir.post_order(self._saves):
            operands = {each: values[each] for each in node.operands}
            [value] = reference.evaluate_graph([node], self._inputs | operands)
            arrays = [operands[each] for each in node.operands if _has_value(each)]
            values[node] = change(node, value, arrays)
        return values


def _is_small_whole_number(node):
    return isinstance(node, ir.Splat) and node.value in range(-8, 9)


def _has_value(node):
    return not isinstance(node, ir.MultiResult | ir.Save)


def _is_float(node):
    return _has_value(node) and node.type.kind.is_float
