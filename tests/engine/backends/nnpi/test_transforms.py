"""What the device takes, and how it rewrites and splits a graph."""

from dataclasses import replace

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from glowcfg.errors import SettingsError
from tests.engine.backends.devices import Compiled, backend, with_options
from tests.engine.backends.nnpi.nodes import SAMPLES, bags, by_channel_conv, half, int64
from tests.engine.passes.graphs import (
    R,
    T,
    cat,
    conv,
    function_of,
    i8,
    layer_norm,
    q,
    shape_of,
    weights,
    x,
    y,
)

NO_TRANSFORMS = {"nnpi.disable_transforms": True}


def connected(rows, columns, dtype=np.float32):
    source = x(rows, 3, kind=ElemKind.of(dtype))
    return ir.FullyConnected(source, weights(3, columns, dtype=dtype), weights(columns, dtype=dtype))


REFUSED = {
    "no Sin operator. Set onnxifi.backend_name=CPU": lambda: ir.Sin(x(3)),
    "no float64 tensors": lambda: ir.Relu(x(3, kind=ElemKind.FLOAT64)),
    "takes float16, not float32. Set fp16=clip": lambda: replace(SAMPLES["ROIAlign"](), input=x(1, 4, 4, 2)),
    "6 axes at most": lambda: ir.Neg(x(*[2] * 7)),
    "65,535 indices at most, and it has 65,536": lambda: bags(ir.SparseLengthsSum, weights(9, 2), 65_536),
    "nnpi.accept_unary_sls=true": lambda: bags(ir.SparseLengthsWeightedSum, weights(10, 1)),
    "float32 to int32 .*nnpi.enable_custom_ia_kernels=true": lambda: ir.ConvertTo(x(3), ElemKind.INT32),
    "is 0 in float16. Set fp16.clip_zero_scale_fp16=true": lambda: ir.Quantize(x(3), i8(1e-9)),
    "offsets of 0": lambda: by_channel_conv(q(1, 3, 3, 2), offset=1),
    "static input 'x' is int64": lambda: ir.Neg(ir.Placeholder(int64(3).type, static=True).named("x")),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_node_and_the_fix(message):
    node = REFUSED[message]().named("culprit")
    assert backend().why_unsupported(node)
    with pytest.raises(ir.GraphError, match=f"NNPI device cannot run node 'culprit' .*{message}"):
        Compiled(node)


def test_a_lookup_at_the_limit_runs():
    Compiled(bags(ir.SparseLengthsSum, weights(10, 2), 65_535)).check()


@pytest.mark.parametrize(
    "make",
    [
        lambda source: ir.BatchMatMul(source(2, 3, 3), source(2, 3, 3, name="y")),
        lambda source: ir.Clip(source(4), -1, 1),
        lambda source: ir.PRelu(source(4), source(4, name="y")),
        lambda source: layer_norm(source(2, 8)),
        lambda source: ir.Swish(source(4)),
        lambda source: ir.Gelu(source(4)),
    ],
)
def test_some_operators_exist_only_in_float16_and_the_transforms_lower_the_rest(make):
    single = make(x)
    assert single.kind in Compiled(make(half)).kinds
    assert single.kind not in Compiled(single).check().kinds
    assert backend().why_unsupported(single) is None
    assert "nnpi.disable_transforms=false" in backend(NO_TRANSFORMS).why_unsupported(single)
    with pytest.raises(ir.GraphError, match=r"nnpi\.disable_transforms=false"):
        Compiled(single, settings=NO_TRANSFORMS)


def test_kinds_that_the_device_lacks_are_lowered_even_without_its_transforms():
    nodes = ir.Pad(x(3), (1, 1)), conv(y(1, 5, 5, 2), dilations=(2, 2))
    assert "nnpi.disable_transforms" not in Compiled(*nodes, settings=NO_TRANSFORMS).check().effects


def test_a_convolution_of_one_pixel_is_fully_connected():
    assert Compiled(conv(x(2, 1, 1, 4), kernel=1)).check().kinds["FullyConnected"] == 1
    assert Compiled(conv(x(2, 2, 1, 4), kernel=1)).check().kinds["FullyConnected"] == 0


def clipped(activation, inner, outer):
    return ir.Clip(activation(ir.Clip(connected(2, 4, np.float16), -inner, inner)), -outer, outer)


def columns(length):
    return cat(1, x(length, 1), y(length, 1))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: clipped(ir.Relu, 2, 2), "Clip(Relu(FullyConnected(x, C, C)))"),
        (lambda: clipped(ir.Tanh, 65504, 65504), "Clip(Tanh(FullyConnected(x, C, C)))"),
        (lambda: clipped(ir.Sigmoid, 1, 1), None),
        (lambda: clipped(ir.Relu, 1, 2), None),
        (lambda: ir.Embedding(weights(10, 2), int64(3)), "Gather(C, x)"),
        (lambda: ir.Embedding(weights(10, 2), int64(3), pad_index=0), None),
        (lambda: columns(4096), "Transpose(Concat(Reshape(x), Reshape(y)))"),
        (lambda: columns(4095), None),
    ],
)
def test_transforms(make, shape):
    node = make()
    untouched = shape_of(function_of(node))
    assert shape_of(Compiled(node).check(error=0.01).function) == (shape or untouched)
    disabled = Compiled(node, settings=NO_TRANSFORMS)
    assert shape_of(disabled.function) == untouched
    assert ("nnpi.disable_transforms" in disabled.effects) == bool(shape)


def test_the_long_columns_survive_the_pipeline():
    assert Compiled(columns(4096), optimized=True).kinds["Transpose"] == 1


@pytest.mark.parametrize(("strides", "kernels"), [((2, 3), (2, 3)), ((1, 1), (1, 1))])
def test_a_kernel_by_channel_is_padded_to_its_stride(strides, kernels):
    compiled = Compiled(by_channel_conv(q(1, 5, 7, 2, offset=9), 1, strides)).check(error=0.25)
    assert compiled.layers("convolution")[0].parameters["window"].kernels == kernels


def test_the_devices_pipeline_runs_passes_that_the_main_one_does_not():
    node = ir.Clip(T(half(2, 3)), -1, 1)
    assert shape_of(Compiled(node, optimized=True).check().function) == "Transpose(Clip(x))"
    without = {"pipeline.disable": "RaiseClipsAboveShapeNodes,SinkCode"}
    assert shape_of(Compiled(node, settings=without, optimized=True).function) == "Clip(Transpose(x))"


def pieces(compiled, kind):
    return [node.dims for node in compiled.function.in_order() if node.kind == kind]


IN_TWO = {"nnpi.num_parallel_chunks": 2}


@pytest.mark.parametrize(
    ("make", "split", "whole"),
    [
        (lambda n: connected(256, n), (512, (256, 256)), None),
        (lambda n: connected(n, 4), (256, (128, 4)), 255),
        (lambda n: ir.Relu(connected(2, n)), (512, (2, 256)), 511),
        (lambda n: ir.Relu(connected(n, 4)), (256, (128, 4)), 255),
        (lambda n: ir.Clip(connected(2, n, np.float16), -1, 1), (512, (2, 256)), 511),
        (lambda n: ir.MatMul(x(2, 3), y(3, n)), (2, (2, 1)), 1),
        (lambda n: ir.BatchMatMul(half(n, 2, 3), half(n, 3, 2, name="y")), (2, (1, 2, 2)), 1),
        (lambda n: ir.Tile(x(1, n), 2, 0), (256, (2, 128)), 255),
        (lambda n: ir.Tile(x(n, 1), 2, 1), (256, (128, 2)), 255),
        (lambda n: T(x(3, 2, n)), (4, (2, 2, 3)), 1),
        (lambda n: ir.Quantize(x(n, 3), i8(0.1)), (2, (1, 3)), 1),
        (lambda n: ir.Dequantize(q(n, 3)), (2, (1, 3)), 1),
        (lambda n: ir.Gelu(half(n, 3)), (2, (1, 3)), 1),
        (lambda n: ir.BatchedReduceAdd(x(n, 3), (1,)), (64, (32,)), 63),
        (lambda n: layer_norm(half(2, n)), (1024, (1, 1024)), 1023),
        (lambda n: ir.Tanh(x(2, n)), (1792, (1, 1792)), 1791),
        (lambda n: ir.Add(x(2, 2, n), y(2, 2, n)), (1024, (1, 2, 1024)), 1023),
        (lambda n: ir.Sigmoid(x(2, n)), (512, (1, 512)), 511),
        (lambda n: ir.SoftMax(x(n, 32), 1), (128, (64, 32)), 127),
        (lambda n: R(x(n, 6), 6, n), (4, (3, 4)), 3),
    ],
)
def test_large_nodes_are_split_and_stay_so(make, split, whole):
    size, dims = split
    node = make(size)
    compiled = Compiled(node, settings=IN_TWO, optimized=True).check(
        error=0.1 * (node.type.dtype.itemsize < 4)
    )
    assert pieces(compiled, node.kind) == [dims, dims]
    if whole:
        assert "nnpi.num_parallel_chunks" not in Compiled(make(whole), settings=IN_TWO).effects


def widths(settings):
    return [
        dims[1]
        for dims in pieces(
            Compiled(connected(2, 600).named("fc"), settings=settings).check(), "FullyConnected"
        )
    ]


def test_the_flags_defer_to_the_backend_options_only_at_their_defaults():
    options = with_options(NNPINumParallelChunks=4, NNPIModelParallelSplitAlignment=64)
    assert widths(options) == [192, 192, 192, 24]
    assert widths(options | IN_TWO) == [320, 280]
    assert widths(options | {"nnpi.model_parallel_split_alignment": 100}) == [200, 200, 200]
    assert widths(options | {"nnpi.num_parallel_chunks": 1}) == [600]


def test_data_parallel_pieces_are_not_aligned():
    compiled = Compiled(connected(300, 4), settings=IN_TWO | {"nnpi.model_parallel_split_alignment": 64})
    assert pieces(compiled, "FullyConnected") == [(150, 4)] * 2
    assert "nnpi.model_parallel_split_alignment" not in compiled.effects


def by_name(way, chunks=3):
    return IN_TWO | with_options(
        **{"NNPI_parallelTransformKind.fc": way, "NNPI_numParallelChunks.fc": chunks}
    )


def test_options_for_a_node_replace_the_heuristics():
    assert widths(by_name("Model")) == widths(by_name("model_axis1")) == [200] * 3
    assert widths(by_name("Data")) == [600] * 2
    assert widths(by_name("None")) == [600]
    with pytest.raises(SettingsError, match=r"node 'fc' .* cannot be split along axis 2"):
        widths(by_name("Model_Axis2"))
    with pytest.raises(SettingsError, match="together"):
        widths(with_options(**{"NNPI_parallelTransformKind.fc": "Data"}))


def test_nothing_is_split_where_the_dag_optimizer_decides():
    function = function_of(connected(2, 512))
    device = backend(IN_TWO)
    device.transform(function, parallelize=False)
    assert list(device.journal.effects) == ["dag_optimizer.enabled"]
    assert function.count_kinds()["FullyConnected"] == 1


def test_only_the_indices_and_weights_of_lookups_may_be_partial():
    lengths = x(3, kind=ElemKind.INT32, name="lengths")
    lookup = replace(bags(ir.SparseLengthsWeightedSum, y(10, 4)), lengths=lengths)

    def partial(*outputs):
        function = function_of(*outputs)
        return {each.name for each in function.inputs if backend().takes_partial(function, each)}

    assert partial(lookup) == {"x", "indices"}
    assert partial(lookup, ir.Neg(lookup.weights)) == {"indices"}
    assert partial(SAMPLES["RowwiseQuantizedSparseLengthsWeightedSum"]()) == set()
