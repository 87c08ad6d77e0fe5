"""What NNPI and Habana share: lowering down to a table of operators, and splitting."""

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.backends.node_splits import chunk_sizes, in_pieces, split
from glowcfg.engine.ir import ElemKind
from glowcfg.errors import InputError
from tests.engine.backends.devices import EXAMPLES, Compiled, backend
from tests.engine.passes import graphs
from tests.engine.passes.graphs import R, T, const, conv, function_of, layer_norm, q, weights, x, y
from tests.engine.passes.random_graphs import GraphMaker

DEVICES = pytest.mark.parametrize("kind", ["NNPI", "Habana"])


def truth(name):
    value = x(3, 5, name=name)
    return ir.CmpLT(value, ir.Splat(value.type, 0))


def integers(name):
    return x(3, 5, kind=ElemKind.INT64, name=name)


LACKING = {
    "pad": lambda: ir.Pad(x(2, 3, 4), (1, 0, -1, 0, 2, 1), value=7),
    "quantized pad": lambda: ir.Pad(q(2, 3, offset=5), (1, 0, 0, 2)),
    "insertion": lambda: ir.InsertTensor(x(5, 9), y(2, 3), (1, 2), count=2, axis=1),
    "strided slice": lambda: ir.StridedSlice(x(6, 7, 3), (5, 1, 1), (-2, 3, 1), (3, 2, 2)),
    "coordinates": lambda: ir.GatherND(x(3, 4, 2), const([[[0, -1], [-3, 2]]], np.int64)),
    "reciprocal": lambda: ir.Reciprocal(x(9)),
    "expm1": lambda: ir.Expm1(x(9)),
    "not": lambda: ir.Not(truth("a")),
    "and": lambda: ir.And(truth("a"), truth("b")),
    "or": lambda: ir.Or(truth("a"), truth("b")),
    "xor": lambda: ir.Xor(truth("a"), truth("b")),
    "equal truths": lambda: ir.CmpEQ(truth("a"), truth("b")),
    "choice of integers": lambda: ir.Select(truth("a"), integers("i"), integers("j")),
    "choice of truths": lambda: ir.Select(truth("a"), truth("b"), truth("c")),
    "dilation": lambda: conv(
        x(2, 9, 8, 4), 6, 3, strides=(2, 1), pads=(2, 0, 1, 3), dilations=(2, 3), group=2
    ),
    "normalization": lambda: layer_norm(x(3, 8)),
    "gelu": lambda: ir.Gelu(x(9)),
}


@DEVICES
@pytest.mark.parametrize("name", LACKING)
def test_what_the_device_lacks_is_lowered_to_what_it_has(kind, name):
    node = LACKING[name]()
    assert backend(kind=kind).why_unsupported(node) is None
    assert not Compiled(node, kind=kind).check().executable.numpy_nodes


@pytest.mark.parametrize(("kind", "exact"), [(ir.Expm1, np.expm1), (ir.Log1p, np.log1p)])
def test_functions_for_small_arguments_keep_their_digits_and_their_limits(kind, exact):
    values = np.array([1e-10, -1e-6, 3e-4, -1, 30, -np.inf, np.inf, 0], np.float32)
    found = Compiled(kind(x(8)), optimized=True).executable.run({"x": values})["out0"]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, exact(values), rtol=1e-5)


def test_a_coordinate_outside_its_own_axis_is_an_error():
    compiled = Compiled(ir.GatherND(x(3, 4), x(1, 2, kind=ElemKind.INT64, name="at")))
    with pytest.raises(InputError, match="index 4 is out of range"):
        compiled.executable.run({"x": np.zeros((3, 4), np.float32), "at": np.array([[0, 4]])})


@DEVICES
@pytest.mark.parametrize("first", range(0, 100, 50))
def test_random_graphs_are_right_or_refused_for_what_they_hold(kind, first):
    ran = 0
    for seed in range(first, first + 50):
        outputs = GraphMaker(seed).outputs()
        settings = {"nnpi.num_parallel_chunks": seed % 4, "nnpi.enable_custom_dsp_kernels": seed % 3 == 0}
        try:
            Compiled(*outputs, settings=settings, kind=kind, optimized=seed % 5 > 0).check(1e-4)
            ran += 1
        except ir.GraphError as error:
            assert any(lack in str(error) for lack in ("6 axes", "no ConvTranspose", "no float64")), seed
    assert ran > 35


@pytest.mark.parametrize(
    ("arguments", "sizes"),
    [
        ((10, 4), [3, 3, 2, 2]),
        ((3, 8), [1, 1, 1]),
        ((300, 4, 64), [128, 128, 44]),
        ((512, 4, 64), [128] * 4),
        ((40, 4, 64), [40]),
        ((9, 4, 2), [2, 2, 2, 2, 1]),
    ],
)
def test_chunk_sizes(arguments, sizes):
    assert chunk_sizes(*arguments) == sizes


SPLITTABLE = {
    "connected": (lambda: ir.FullyConnected(x(5, 3), weights(3, 7), weights(7)), {0, 1}),
    "product": (lambda: ir.MatMul(x(5, 3), y(3, 7)), {0, 1}),
    "batch product": (lambda: ir.BatchMatMul(x(4, 5, 3), y(4, 3, 7)), {0, 1, 2}),
    "quantized sum": (lambda: ir.Add(q(4, 5), q(4, 5, name="r"), quantization=graphs.i8(0.25, 3)), {0, 1}),
    "sum with a splat": (lambda: graphs.with_splat(ir.Add, x(4, 5), 2), {0, 1}),
    "transpose": (lambda: T(x(3, 4, 5), 2, 0, 1), {0, 1, 2}),
    "reduction": (lambda: ir.BatchedReduceAdd(x(3, 4, 5), (0,)), {0, 1}),
    "softmax": (lambda: ir.SoftMax(x(3, 4, 5), 0), {1, 2}),
    "tile": (lambda: ir.Tile(x(3, 4), 2, 1), {0}),
    "normalization": (lambda: layer_norm(x(3, 4, 5), axes=2), {0}),
    "convolution": (lambda: conv(x(4, 5, 5, 2)), {0}),
    "reshape within a batch": (lambda: R(x(5, 6), 5, 2, 3), {0}),
    "reshape of a batch": (lambda: R(x(6, 4), 12, 2), {0}),
    "uneven reshape": (lambda: R(x(4, 6), 6, 4), set()),
    "gather": (lambda: ir.Gather(x(4, 6), const([1, 2, 0], np.int64)), set()),
}


@pytest.mark.parametrize("name", SPLITTABLE)
def test_a_node_splits_along_just_the_axes_that_are_independent(name):
    make, axes = SPLITTABLE[name]
    node = make()
    pieces = {axis: joined for axis in range(6) if (joined := in_pieces(node, axis, 3))}
    assert pieces.keys() == axes
    for joined in pieces.values():
        assert [piece.kind for piece in joined.inputs] == [node.kind] * 3
        graphs.assert_same_outputs(function_of(node), function_of(joined))


def test_a_chain_of_split_nodes_stays_in_pieces():
    function = function_of(ir.Relu(ir.MatMul(x(2, 3), weights(3, 8))))
    for node in function.of_kind(ir.MatMul) + function.of_kind(ir.Relu):
        assert split(function, node, "Model", 2)
    assert graphs.shape_of(function) == "Concat(Relu(MatMul(x, C)), Relu(MatMul(x, C)))"


@DEVICES
def test_the_manual_lists_the_devices_operators(kind):
    page = (EXAMPLES.parent / "engine/accelerators.md").read_text("utf-8")
    section = page.split(f"## {kind}\n")[1].split("\n#")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("| ")][1:]
    assert sorted(" ".join(rows).split()) == sorted(each.__name__ for each in backend(kind=kind).operators)
