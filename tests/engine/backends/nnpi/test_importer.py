"""The device's network: what the importer makes of a function, and that this is what runs."""

import json

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.backends.nnpi.execution import LoadedNetwork
from glowcfg.engine.backends.nnpi.importer import IMPORTERS
from glowcfg.engine.backends.nnpi.network import Descriptor, DevicePrecision, Lengths, Scheme
from glowcfg.engine.backends.nnpi.support import OPERATORS
from glowcfg.engine.ir import ElemKind
from glowcfg.errors import InputError, ModelError
from tests.engine.backends.devices import Compiled, backend, with_options
from tests.engine.backends.nnpi.nodes import SAMPLES, bags, by_channel_conv, by_row_product, int64
from tests.engine.passes.graphs import batch_norm, const, conv, i8, q, random_inputs, weights, x, y


def dense():
    product = ir.FullyConnected(x(2, 3), weights(3, 3).named("w"), weights(3).named("b")).named("fc")
    return ir.Relu(product).named("relu")


def test_each_operator_has_an_importer_and_a_sample():
    assert {kind.__name__ for kind in OPERATORS} == IMPORTERS.keys() == {*SAMPLES, "Save"}


@pytest.mark.parametrize("kind", SAMPLES)
def test_each_layer_computes_what_its_node_does(kind):
    node = SAMPLES[kind]()
    outputs = [ir.Result(node, 0), ir.Result(node, 1)] if isinstance(node, ir.MultiResult) else [node]
    compiled = Compiled(*outputs, settings={"nnpi.disable_transforms": True})
    assert kind in compiled.kinds
    is_rounded = node.type.kind.is_quantized or node.type.kind is ElemKind.FLOAT16
    compiled.check(error=(node.type.scale if node.type.kind.is_quantized else 0.02) if is_rounded else 0)
    json.dumps(compiled.network.to_json(), allow_nan=False)


def test_names():
    network = Compiled(dense()).network
    assert [(each.name, each.type, each.inputs, each.outputs) for each in network.layers] == [
        ("fc", "fully_connected", ("x", "w__const", "b__const"), ("fc__res_0",)),
        ("relu", "activation", ("fc__res_0",), ("relu__res_0",)),
        ("save.out0", "copy", ("relu__res_0",), ("out0",)),
    ]
    [fill] = Compiled(ir.Splat(x(2).type, 3).named("threes")).layers("move")
    assert fill.name == "_NNPI_threes_Tile"


def test_names_can_be_normalized():
    network = Compiled(dense(), settings=with_options(NNPI_NormalizeLayerNames=1)).check().network
    assert [each.name for each in network.layers] == ["FullyConnected_0", "Relu_1", "Save_2"]


def test_a_name_that_the_model_has_taken_gets_an_internal_suffix():
    total = ir.Add(ir.Add(x(3, name="w__const"), weights(3).named("w")).named("sum"), x(3, name="sum__res_0"))
    assert {"w__const_NNPI_0", "sum__res_0_NNPI_1"} < Compiled(total).check().network.tensors.keys()


def test_an_input_may_be_an_output_of_the_same_name():
    Compiled(x(3, name="out0")).check()


def test_reads_and_writes_decide_the_inputs_and_outputs():
    function = ir.Module().create_function("f")
    function.add(x(2, name="unread"))
    first = function.save(ir.Neg(x(2)), "between")
    function.save(ir.Abs(first.output), "result")
    loaded = backend().compile(function)
    described = loaded.network.to_json()
    assert (described["inputs"], described["outputs"]) == (["x"], ["result"])
    assert loaded.run({"x": np.array([1, -2], np.float32)})["result"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("rank", "usual", "alternative"),
    [
        (0, "C", "C"),
        (1, "C", "C"),
        (2, "NC", "CN"),
        (3, "CHW", "CHW"),
        (4, "ANY", "NHWC"),
        (5, "ANY", "NDHWC"),
        (6, "ANY", "ANY"),
    ],
)
def test_layouts_by_rank(rank, usual, alternative):
    type = ir.Type(ElemKind.FLOAT, tuple(range(2, 2 + rank)))
    descriptor = Descriptor.of(type)
    assert (descriptor.layout, descriptor.dims) == (usual, type.dims or (1,))
    descriptor.use_alternative_layout()
    assert (descriptor.layout, descriptor.type) == (alternative, type)


@pytest.mark.parametrize(
    ("make", "layout"),
    [
        (lambda: conv(x(1, 3, 3, 2)), "NHWC"),
        (lambda: conv(x(1, 3, 3, 3, 2), kind=ir.Convolution3D), "NDHWC"),
        (lambda: ir.MaxPool(x(1, 3, 3, 2), ir.Window.of((2, 2))), "NHWC"),
        (lambda: batch_norm(x(1, 3, 3, 2)), "NHWC"),
        (lambda: batch_norm(x(1, 3, 3, 2), axis=1), "ANY"),
        (lambda: batch_norm(x(3, 2), axis=0), "CN"),
        (lambda: ir.Relu(x(1, 3, 3, 2)), "ANY"),
    ],
)
def test_a_reader_chooses_the_alternative_layout(make, layout):
    assert Compiled(make()).check().network.tensors["x"].layout == layout


def test_symlowp_needs_the_option_a_signed_type_and_no_offset():
    unsigned = ir.Placeholder(ir.Type(ElemKind.UINT8Q, (4,), 0.5, 0)).named("unsigned")
    outputs = [
        ir.Dequantize(each) for each in (q(4, name="centred"), q(4, offset=3, name="shifted"), unsigned)
    ]
    for option, centred in ((0, Scheme.GEMMLOWP), (1, Scheme.SYMLOWP)):
        tensors = Compiled(*outputs, settings=with_options(NNPI_UseSymlowp=option)).check().network.tensors
        found = [tensors[name].quantization for name in ("centred", "shifted", "unsigned")]
        assert found == [centred, Scheme.GEMMLOWP, Scheme.GEMMLOWP]


def test_weights_by_channel_name_their_scales():
    compiled = Compiled(by_row_product(q(2, 4)))
    image, steps, bias = (
        compiled.network.tensors[name] for name in compiled.layers("fully_connected")[0].inputs
    )
    assert (image.quantization, bias.quantization) == (Scheme.SYMLOWP, Scheme.SYMLOWP)
    assert (steps.quantization, steps.scales, steps.offsets) == (Scheme.SYMLOWP_PCQ, "scales__const", None)
    assert not compiled.layers("convert")


def test_rows_with_offsets_are_gemmlowp_by_channel():
    compiled = Compiled(SAMPLES["RowwiseQuantizedSparseLengthsWeightedSum"]())
    table = compiled.network.tensors[compiled.layers("lookup")[0].inputs[0]]
    assert table.quantization is Scheme.GEMMLOWP_PCQ and table.scales and table.offsets


def test_a_tensor_has_one_converter_however_many_layers_need_it():
    image = q(1, 3, 3, 2, offset=-100)
    first = by_channel_conv(image).named("first")
    compiled = Compiled(by_channel_conv(image), by_channel_conv(first), by_channel_conv(first))
    converters = [(each.name, *each.inputs) for each in compiled.check(error=1).layers("convert")]
    assert converters == [("_NNPI_0", "q"), ("_NNPI_1", "first__res_0")]


def test_the_converter_loses_nothing():
    identity = by_row_product(
        q(256, 1, scale=0.5, offset=-100), steps=[[1]], scales=[1], result=i8(0.5, -100)
    )
    steps = np.arange(-128, 128, dtype=np.int8).reshape(256, 1)
    np.testing.assert_array_equal(Compiled(identity).executable.run({"q": steps})["out0"], steps)


def test_the_same_steps_may_have_two_sets_of_scales():
    first = by_row_product(q(2, 4))
    other = first.with_operands(first.input, first.weights, const([0.03] * 3), first.offsets, first.bias)
    Compiled(first, other).check(error=first.type.scale)


@pytest.mark.parametrize(
    ("lengths", "mode", "specialize", "expected"),
    [
        ([1, 1, 1], ir.LengthsMode.AllOne, False, Lengths.NNPI_LENGTH_VARIABLE),
        ([1, 1, 1], ir.LengthsMode.AllOne, True, Lengths.NNPI_LENGTH_ALL_ONE),
        ([1, 1, 1], ir.LengthsMode.Variable, True, Lengths.NNPI_LENGTH_ALL_ONE),
        ([2, 0, 1], ir.LengthsMode.Variable, True, Lengths.NNPI_LENGTH_VARIABLE),
    ],
)
def test_length_types(lengths, mode, specialize, expected):
    node = bags(ir.SparseLengthsSum, weights(10, 4), 3, lengths, lengths_mode=mode)
    compiled = Compiled(node, settings={"nnpi.specialize_all_one_sls": specialize}).check()
    assert compiled.layers("lookup")[0].parameters["length_type"] is expected
    assert ("nnpi.specialize_all_one_sls" in compiled.effects) == (expected is Lengths.NNPI_LENGTH_ALL_ONE)


@pytest.mark.parametrize(
    ("kind", "bounds", "gathers"),
    [
        (ir.SparseLengthsSum, [1, 1, 1], True),
        (ir.SparseLengthsWeightedSum, [1, 1, 1], True),
        (ir.EmbeddingBag, [0, 1, 2], True),
        (ir.SparseLengthsSum, [2, 0, 1], False),
        (ir.EmbeddingBag, [0, 2, 2], False),
    ],
)
def test_only_bags_that_really_hold_one_row_are_gathered(kind, bounds, gathers):
    node = bags(kind, weights(10, 4), 3, bounds, lengths_mode=ir.LengthsMode.AllOne)
    compiled = Compiled(node, settings={"nnpi.specialize_all_one_sls": True}).check(indices=[9, -1, 0])
    assert ("gather" in [step.kernel for step in compiled.executable.steps]) == gathers


def reloaded(compiled):
    return LoadedNetwork(compiled.network, None, compiled.backend.on_kernels)


def test_the_layers_are_what_runs():
    compiled = Compiled(ir.Sub(x(3), y(3)))
    inputs = random_inputs(compiled.original)
    [layer] = compiled.layers("elementwise")
    layer.inputs = layer.inputs[::-1]
    np.testing.assert_array_equal(reloaded(compiled).run(inputs)["out0"], inputs["y"] - inputs["x"])
    layer.operation = "Mul"
    np.testing.assert_array_equal(reloaded(compiled).run(inputs)["out0"], inputs["y"] * inputs["x"])


def test_the_descriptors_are_what_runs():
    compiled = Compiled(ir.Dequantize(q(2, scale=0.5, offset=1)))
    compiled.network.tensors["q"].offset = 3
    assert reloaded(compiled).run({"q": np.array([3, 7], np.int8)})["out0"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("tensor", "change", "message"),
    [
        ("x", {"layout": "ANY"}, "needs channels last"),
        ("x", {"input": False}, "nothing has written its input 'x'"),
        ("conv__res_0", {"precision": DevicePrecision.FLOAT16}, "is described as float16"),
    ],
)
def test_a_network_that_contradicts_itself_does_not_load(tensor, change, message):
    compiled = Compiled(conv(x(1, 3, 3, 2)).named("conv"))
    vars(compiled.network.tensors[tensor]).update(change)
    with pytest.raises(ir.GraphError, match=f"layer 'conv' .*{message}"):
        reloaded(compiled)


def test_int64_is_int32_on_the_device_and_int64_on_the_host():
    compiled = Compiled(ir.Abs(int64(2))).check(x=[2**31 - 1, -(2**31) + 1])
    assert compiled.network.tensors["x"].precision is DevicePrecision.INT32


@pytest.mark.parametrize("value", [2**31, -(2**31) - 1, 2**32 + 1])
def test_an_int64_that_does_not_fit_is_an_error(value):
    with pytest.raises(InputError, match=f"input 'x' holds {value}, which does not fit"):
        Compiled(ir.Gather(weights(4), int64(2))).executable.run({"x": np.array([0, value])})
    for known in (const([1, value], np.int64), ir.Splat(int64(2).type, value)):
        with pytest.raises(ModelError, match=f"has the constant {value}, which does not fit"):
            Compiled(ir.Min(int64(2), known))


@pytest.mark.parametrize(
    "grow",
    [
        lambda n: ir.Mul(n, n),
        lambda n: ir.CumSum(n, 0),
        lambda n: ir.ConvertTo(
            ir.Exp(ir.ConvertTo(ir.Min(n, ir.Splat(n.type, 25)), ElemKind.FLOAT)), n.type.kind
        ),
    ],
)
def test_an_int64_that_outgrows_int32_midway_is_an_error(grow):
    grown = grow(int64(2)).named("grown")
    compiled = Compiled(ir.CmpLT(grown, ir.Splat(grown.type, 0)))
    with pytest.raises(InputError, match=r"node 'grown' \(\w+\) gives \d+, which does not fit"):
        compiled.executable.run({"x": np.array([2**30, 2**30])})
    compiled.check(x=[3, 4])


def test_a_fault_in_a_run_names_the_node():
    compiled = Compiled(ir.Gather(weights(4), int64(1)).named("rows"))
    with pytest.raises(InputError, match=r"node 'rows' \(Gather\): index 9"):
        compiled.executable.run({"x": np.array([9])})
