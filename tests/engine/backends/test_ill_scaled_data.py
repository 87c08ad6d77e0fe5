"""Kernels, fusions and converters on offset, constant, huge and one-outlier data, against float64."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from glowcfg.engine.backends.processor import supported_isas
from tests.engine.onnx.support import assemble, compiled, one_node, run

KERNELS = [f"cpu.isa={isa}" for isa in supported_isas()]
BACKENDS = [*KERNELS, "onnxifi.backend_name=Interpreter"]
LOWEST = float(np.finfo(np.float32).min)
DIMS = (2, 4, 3, 45)


def normal(*dims, seed=0):
    return np.random.default_rng(seed).standard_normal(dims).astype(np.float32)


def with_value(array, position, value):
    array = array.copy()
    array[position] = value
    return array


DATA = {
    "offset": 288 + normal(*DIMS) / 10,
    "constant": np.full(DIMS, 9999.9, np.float32),
    "huge": normal(*DIMS) * 1e25,
    "near the limit": normal(*DIMS) * 1e36 + 2e38,
    "tiny": normal(*DIMS) * 1e-6,
    "fading": normal(*DIMS) * 1e-25,
    "outlier": with_value(normal(*DIMS), (0, 1, 2, 3), 1e8),
    "marker": with_value(normal(*DIMS), (0, 1, 2, 3), LOWEST),
}
ONES, ZEROS = np.ones(45, np.float32), np.zeros(45, np.float32)


def centred(x, axes):
    return x - x.mean(axes, keepdims=True)


def standardized(x, axes, epsilon=1e-5):
    return centred(x, axes) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def length(x, axis):
    return np.sqrt((x * x).sum(axis, keepdims=True))


def pooled(x, p):
    windows = sliding_window_view(np.pad(np.abs(x), [(0, 0), (0, 0), (1, 0), (0, 1)]), (2, 3), (2, 3))[
        :, :, :, ::2
    ]
    peak = windows.max((4, 5))
    return peak * ((windows / peak[..., None, None]) ** p).sum((4, 5)) ** (1 / p)


def damped(x, bias, alpha=0.5, beta=0.75):
    squares = sliding_window_view(np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1).sum(-1)
    return x / (bias + alpha / 3 * squares) ** beta


POOL = {"kernel_shape": [2, 3], "strides": [1, 2], "pads": [1, 0, 0, 1]}
#: The operator, its further operands, its attributes, and what it means.
OPERATORS = [
    ("GlobalLpPool", [], {}, lambda x: length(x, (2, 3))),
    ("LpPool", [], POOL, lambda x: pooled(x, 2)),
    ("LpPool", [], {**POOL, "p": 11}, lambda x: pooled(x, 11)),
    ("LRN", [], {"size": 3, "alpha": 0.5}, lambda x: damped(x, 1)),
    ("LRN", [], {"size": 3, "alpha": 0.5, "bias": 0.0}, lambda x: damped(x, 0)),
    ("LRN", [], {"size": 3, "alpha": -0.5, "beta": 1.0, "bias": -1.0}, lambda x: damped(x, -1, -0.5, 1)),
    ("LayerNormalization", [ONES], {}, lambda x: standardized(x, 3)),
    ("InstanceNormalization", [ONES[:4], ZEROS[:4]], {}, lambda x: standardized(x, (2, 3))),
    ("GroupNormalization", [ONES[:4], ZEROS[:4]], {"num_groups": 1}, lambda x: standardized(x, (1, 2, 3))),
    ("RMSNormalization", [ONES], {}, lambda x: x / np.sqrt((x * x).mean(3, keepdims=True) + 1e-5)),
    (
        "MeanVarianceNormalization",
        [],
        {},
        lambda x: centred(x, (0, 2, 3)) / (x.std((0, 2, 3), keepdims=True) + 1e-9),
    ),
    ("LpNormalization", [], {}, lambda x: x / length(x, 3)),
    ("ReduceL2", [np.array([1])], {}, lambda x: length(x, 1)),
    ("ReduceMean", [np.array([3])], {}, lambda x: x.mean(3, keepdims=True)),
    ("ReduceMean", [np.array([1])], {}, lambda x: x.mean(1, keepdims=True)),
    ("GlobalAveragePool", [], {}, lambda x: x.mean((2, 3), keepdims=True)),
    ("CumSum", [np.int64(3)], {}, lambda x: x.cumsum(3)),
    ("Mean", [DATA["near the limit"]], {}, lambda x: (x + DATA["near the limit"]) / 2),
    ("Elu", [], {}, lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x)),
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "rest", "attributes", "meaning"), OPERATORS, ids=[row[0] for row in OPERATORS]
)
def test_an_operator_is_right_at_any_scale(name, rest, attributes, meaning, backend):
    network = compiled(one_node(name, DATA["offset"], *rest, opset=23, **attributes)[0], backend)
    for kind, x in DATA.items():
        assert is_right(network.run({"x0": x})["y0"], meaning(x.astype(np.float64))), kind


def is_right(found, exact):
    allowed = 1e-5 * (np.abs(exact) + np.median(np.abs(exact), -1, keepdims=True)) + 1e-37
    return (np.abs(found - exact) <= allowed)[np.abs(exact) < -LOWEST].all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_statistics_of_a_normalisation_are_right_at_any_scale(backend):
    nodes = [
        helper.make_node(
            "BatchNormalization", ["x", "1", "0", "0", "0"], ["y", "mean", "variance"], training_mode=1
        ),
        helper.make_node("LayerNormalization", ["x", "scale"], ["z", "", "inverse"]),
    ]
    constants = {"1": ONES[:4], "0": ZEROS[:4], "scale": ONES}
    model = assemble(nodes, {"x": DATA["offset"]}, ["y", "mean", "variance", "inverse"], constants)
    network = compiled(model, backend)
    for kind, x in DATA.items():
        found, wide = network.run({"x": x}), x.astype(np.float64)
        assert is_right(found["y"], standardized(wide, (0, 2, 3))), kind
        assert is_right(found["mean"], wide.mean((0, 2, 3)) / 10), kind
        assert is_right(found["variance"], wide.var((0, 2, 3)) / 10), kind
        assert is_right(found["inverse"], 1 / np.sqrt(wide.var(3, keepdims=True) + 1e-5)), kind


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dims", "axis"), [((3, 768), 1), ((1, 48_000), 1), ((768, 19), 0)])
@pytest.mark.parametrize("value", [9999.9, 3e38])
def test_equal_values_have_exactly_their_own_mean(dims, axis, value, backend):
    [mean] = run(*one_node("ReduceMean", np.full(dims, value, np.float32), np.array([axis])), backend)
    assert (mean == np.float32(value)).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_equal_values_are_normalised_to_zero(backend):
    x, one = np.full((1, 1, 768), 9999.9, np.float32), np.ones(768, np.float32)
    assert not run(*one_node("LayerNormalization", x, one), backend)[0].any()
    assert not run(*one_node("InstanceNormalization", x, ONES[:1], ZEROS[:1]), backend)[0].any()


def convolved(image, filter):
    padded = np.pad(image.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, filter.astype(np.float64), optimize=True)


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("size", [7, 22])  # for squares of 2 and of 4
def test_a_huge_pixel_reaches_only_the_outputs_that_weigh_it(size, kernels):
    image, filter = normal(2, 64, size, size), normal(64, 64, 3, 3, seed=1) / 10
    filter[:8, :, 2] = 0  # as in a masked convolution
    bias, residual = normal(64, seed=2), normal(2, 64, size, size, seed=3)
    nodes = [
        helper.make_node("Conv", ["x", "filter", "bias"], ["sums"], pads=[1] * 4),
        helper.make_node("Add", ["sums", "residual"], ["total"]),
        helper.make_node("Relu", ["total"], ["y"]),
    ]
    model = assemble(nodes, {"x": image, "residual": residual}, ["y"], {"filter": filter, "bias": bias})
    network = compiled(model, kernels)
    spoilt = [with_value(image, (1, 5, 4, 5), value) for value in (300, 1e4, 1e6, 1e8, LOWEST)]
    spoilt += [with_value(image, np.s_[0, :, 2:, 1:], 1e6), with_value(image * 0, np.s_[0, :, -1, 0], 1e8)]
    for x in spoilt:
        exact = np.maximum(convolved(x, filter) + bias[:, None, None] + residual, 0)
        allowed = 1e-4 + 2e-6 * convolved(np.abs(x), np.abs(filter))
        assert (np.abs(network.run({"x": x, "residual": residual})["y"] - exact) <= allowed).all()


def attended(queries, keys, values, kernels):
    nodes = [
        helper.make_node("MatMul", ["q", "k"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["weights"]),
        helper.make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    inputs = {"q": queries, "k": keys, "v": values}
    return run(assemble(nodes, inputs, ["y"]), inputs, kernels)[0]


@pytest.mark.parametrize("kernels", KERNELS)
def test_attention_overflows_only_if_its_result_does(kernels):
    values = np.full((2, 4096, 5), 1e35, np.float32)
    mixed = attended(normal(2, 7, 4) / 1000, normal(2, 4, 4096), values, kernels)
    np.testing.assert_allclose(mixed, 1e35, rtol=1e-4)


@pytest.mark.parametrize("kernels", KERNELS)
def test_attention_keeps_a_tiny_weight_of_a_huge_value(kernels):
    keys, values = np.float32([[[0, -88]]] * 2), np.float32([[[1], [3e38]]] * 2)
    mixed = attended(np.ones((2, 3, 1), np.float32), keys, values, kernels)
    np.testing.assert_allclose(mixed, 1 + 3e38 * np.exp(-88.0), rtol=1e-5)


def test_a_factor_stays_out_of_a_filter_that_it_would_overflow():
    nodes = [
        helper.make_node("Conv", ["x", "filter"], ["sums"]),
        helper.make_node("Mul", ["sums", "factor"], ["y"]),
    ]
    inputs = {"x": np.full((1, 1, 2, 2), 1e-30, np.float32)}
    constants = {"filter": np.full((2, 1, 1, 1), 1e30, np.float32), "factor": np.float32(1e10)}
    np.testing.assert_allclose(run(assemble(nodes, inputs, ["y"], constants), inputs)[0], 1e10, rtol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_product_whose_first_factors_overflow(backend, axis):
    x = np.array([[2.0**80, 2.0**80, 0, 3], [2.0**80, 2.0**80, 2.0**-80, 2.0**-79]], np.float32)
    inputs = {"x": x if axis else x.T.copy()}
    node = helper.make_node("ReduceProd", ["x", "axes"], ["y"], keepdims=0)
    model = assemble([node], inputs, constants={"axes": np.array([axis])})
    assert compiled(model, backend).run(inputs)["y"].tolist() == [0, 2]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_result_that_fits_where_a_sum_or_a_difference_does_not(backend):
    [logs] = run(*one_node("ReduceLogSum", np.float32([[3e38, 3e38], [1, 2]]), np.array([1])), backend)
    np.testing.assert_allclose(logs.ravel(), np.log([6e38, 3]), rtol=1e-6)
    [y] = run(*one_node("MeanVarianceNormalization", np.float32([3e38, 3e38, -3e38]), axes=[0]), backend)
    np.testing.assert_allclose(y, [0.5**0.5, 0.5**0.5, -(2**0.5)], rtol=1e-6)
