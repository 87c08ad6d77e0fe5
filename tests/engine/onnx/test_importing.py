"""What importing makes of a valid model."""

import inspect

import numpy as np
import onnx
import pytest
from onnx import helper

from glowcfg.engine import ir
from glowcfg.engine.onnx import ValuesNeeded, load_model
from glowcfg.engine.onnx.operators import converter_for
from tests.engine.onnx.support import (
    INTERPRETER,
    assemble,
    assert_close,
    assert_matches_oracle,
    compiled,
    floats,
    imported,
    ints,
    normal,
    one_node,
    oracle,
    parse,
    run,
)

OVERSIZED_WINDOW = {"kernel_shape": [30000] * 2, "strides": [30000] * 2, "ceil_mode": 1}
FLATTEN_BY_SHAPE = parse("""g (float[N, 2, 3] x) => (float[N, 6] y) <int64 zero = {0}, int64[1] first = {0}> {
    shape = Shape(x)
    batch = Gather(shape, zero)
    batches = Unsqueeze(batch, first)
    rest = Constant <value_ints = [-1]> ()
    target = Concat <axis = 0> (batches, rest)
    flat = Reshape(x, target)
    count = Cast <to = 1> (batch)
    root = Sqrt(count)
    y = Div(flat, root)
}""")


def test_the_signature():
    model = parse("g (float[N, ?, 3] x, int64[] z, float[1] w = {2}) => (float[N, ?, 3] y) { y = Mul(x, w) }")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = -1
    helper.set_model_props(model, {"author": "us"})
    loaded = load_model(model)
    described = {name: (str(spec), spec.optional) for name, spec in loaded.inputs.items()}
    assert described == {
        "x": ("float32[N, x.1, 3]", False),
        "z": ("int64[...]", False),
        "w": ("float32[1]", True),
    }
    assert (loaded.name, list(loaded.outputs), loaded.metadata) == ("g", ["y"], {"author": "us"})


def test_shape_arithmetic_is_folded_for_each_shape():
    function, deciding = imported(FLATTEN_BY_SHAPE, {"x": normal(4, 2, 3)})
    assert function.count_kinds() == {"Reshape": 1, "Splat": 1, "Div": 1, "Save": 1}
    assert deciding == ()
    network = compiled(FLATTEN_BY_SHAPE)
    for batch in (4, 9):
        x = normal(batch, 2, 3)
        np.testing.assert_allclose(network.run({"x": x})["y"], x.reshape(batch, 6) / batch**0.5, rtol=1e-6)


def test_arithmetic_on_weights_is_left_to_the_passes():
    model = parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 4}> { r = Sqrt(w) y = Mul(x, r) }")
    assert "Sqrt" in imported(model, {"x": normal(2)}).function.count_kinds()


def test_imports_share_payloads_and_no_nodes():
    model = load_model(one_node("MatMul", normal(1, 100), normal(100, 100))[0])
    first, second = (model.import_function({"x0": ir.Type.of(normal(1, 100))}, {}).function for _ in range(2))
    assert first.of_kind(ir.Constant)[0].payload is second.of_kind(ir.Constant)[0].payload
    assert not set(first) & set(second)


def test_nodes_carry_the_models_names():
    function, _ = imported(*one_node("Conv", normal(1, 1, 3, 3), normal(1, 1, 2, 2)))
    assert isinstance(function.find("subject"), ir.Convolution)
    assert {node.origins for node in function if not isinstance(node, ir.Storage | ir.Save)} == {("subject",)}


def test_an_input_that_decides_a_shape():
    model, inputs = one_node("Reshape", normal(6), ints(2, 3), fed=2)
    with pytest.raises(ValuesNeeded, match=r"node 'subject'.*input 'x1'"):
        load_model(model).import_function({name: ir.Type.of(each) for name, each in inputs.items()}, {})
    assert imported(model, inputs).deciding == ("x1",)
    network = compiled(model)
    for shape in ((2, 3), (3, 2), (2, 3)):
        assert network.run(inputs | {"x1": ints(*shape)})["y0"].shape == shape


def test_values_that_could_decide_nothing_are_not_baked_in():
    assert imported(*one_node("Clip", normal(3), np.float32(0), np.float32(1), fed=3)).deciding == ()
    assert imported(*one_node("Pad", normal(3), ints(1, 1), np.float32(1), fed=3)).deciding == ("x1",)


def test_an_initializer_that_is_an_input_may_be_overridden():
    network = compiled(
        parse(
            "g (float[2] x, float[1] w = {2}, int64[2] s = {1, 2}) => (float[?, ?] y)"
            "{ t = Mul(x, w) y = Reshape(t, s) }"
        )
    )
    x = {"x": floats(1, 2)}
    assert network.run(x)["y"].tolist() == [[2, 4]]
    assert network.run(x | {"w": floats(3), "s": ints(2, 1)})["y"].tolist() == [[3], [6]]
    assert network.run(x)["y"].tolist() == [[2, 4]]


def test_outputs_that_are_inputs_weights_or_each_other():
    model = parse(
        "g (float[2] x) => (float[2] x, float[1] w, float[2] a, float[2] b) <float[1] w = {7}>"
        "{ a = Neg(x) b = Identity(a) }"
    )
    assert [each.tolist() for each in run(model, {"x": floats(1, 2)})] == [[1, 2], [7], [-1, -2], [-1, -2]]


def test_unsorted_nodes_and_a_subgraph_that_reads_a_later_one():
    model = parse("""g (float[2] x) => (float[2] y) <bool c = {1}> {
        y = If(c) <then_branch = a () => (float[2] t) { t = Neg(u) u = Add(late, x) },
                   else_branch = b () => (float[2] e) { e = Identity(x) }>
        late = Mul(early, x)
        early = Relu(x)
    }""")
    assert run(model, {"x": floats(-1, 2)})[0].tolist() == [1, -6]


def test_a_long_chain_in_reverse_order():
    nodes = [helper.make_node("Neg", [f"v{index}"], [f"v{index + 1}"]) for index in reversed(range(3000))]
    inputs = {"v0": floats(1)}
    assert imported(assemble(nodes, inputs, ["v3000"]), inputs).function.count_kinds()["Neg"] == 3000


def test_stale_annotations_and_the_long_domain_name_do_not_matter():
    model = parse("g (float[2] x) => (float[2] y) <float[9] t> { t = Neg(x) y = Neg(t) }")
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    assert run(model, {"x": floats(1, 2)})[0].tolist() == [1, 2]


def test_local_functions_nest_and_take_attributes_defaults_and_their_own_opset():
    model = parse("""g (float[1, 2, 2] x) => (float[1, 2, 2] a, float[1, 2, 2] b, float[1, 2, 2] c) {
        a = test.Leak <slope = 0.25> (x)
        b = test.Leak(x)
        c = test.Twice <outer = 0.5> (x)
    }
    <domain: "test", opset_import: ["": 21]>
    Leak <slope: float = 0.125> (a, limit) => (c) {
        b = LeakyRelu <alpha: float = @slope> (a) c = Clip(b, limit)
    }
    <domain: "test", opset_import: ["test": 1]>
    Twice <outer> (a) => (c) { b = test.Leak <slope: float = @outer> (a) c = test.Leak(b) }""")
    assert [each.flat[0] for each in run(model, {"x": np.full((1, 2, 2), -16, np.float32)})] == [-4, -2, -1]


@pytest.mark.parametrize(("opset", "total"), [(11, 1), (13, 4)])
def test_each_opset_has_its_own_meaning(opset, total):
    assert run(*one_node("Softmax", normal(1, 4, 3), opset=opset))[0].sum() == pytest.approx(total)


@pytest.mark.parametrize(
    ("op_type", "operands", "options"),
    [
        ("Clip", [normal(9)], {"opset": 7, "min": -0.5}),
        ("Pad", [normal(2, 3)], {"opset": 7, "pads": [1, 0, 0, 2], "value": 2.0}),
        ("Slice", [normal(4, 5)], {"opset": 9, "starts": [1], "ends": [-1], "axes": [1]}),
        ("Split", [normal(5)], {"opset": 11, "split": [2, 3], "outputs": 2}),
        ("Squeeze", [normal(1, 2, 1)], {"opset": 11, "axes": [-1]}),
        ("Unsqueeze", [normal(2)], {"opset": 7, "axes": [2, 0]}),
        ("TopK", [normal(2, 5)], {"opset": 9, "k": 2, "outputs": 2}),
        ("Dropout", [normal(2)], {"opset": 7, "ratio": 0.5}),
        ("Gemm", [normal(2, 3), normal(4, 3), normal(1)], {"opset": 7, "transB": 1, "beta": 0.5}),
        ("BatchNormalization", [normal(2, 3, 2), *[normal(3, 2) ** 2] * 4], {"opset": 7, "spatial": 0}),
        ("Scatter", [normal(3), ints(2), floats(7)], {"opset": 9}),
        ("Softplus", [floats(-200, 0, 200)], {"opset": 7}),
        ("Selu", [normal(9)], {"opset": 7}),
        ("Selu", [floats(-200, -1, 0, 2, 200)], {"opset": 22}),
        ("AffineGrid", [normal(1, 2, 3), ints(1, 3, 1, 4)], {}),
        ("AffineGrid", [normal(1, 3, 4), ints(1, 1, 2, 3, 4)], {"align_corners": 1}),
        ("Softsign", [normal(9)], {"opset": 7}),
        ("Shrink", [normal(9)], {"opset": 9, "bias": 0.25}),
        ("ThresholdedRelu", [normal(9)], {"opset": 10, "alpha": 0.5}),
        ("MeanVarianceNormalization", [normal(2, 3, 2, 2)], {"opset": 9}),
        ("Mish", [floats(-200, -1, 0, 2, 200)], {"opset": 18}),
        ("GroupNormalization", [normal(2, 4, 3), normal(4), normal(4)], {"num_groups": 2}),
        ("GroupNormalization", [normal(2, 4, 3), normal(2), normal(2)], {"num_groups": 2, "opset": 18}),
        ("AveragePool", [normal(1, 2, 7, 7)], {**OVERSIZED_WINDOW, "count_include_pad": 1}),
        ("MaxPool", [normal(1, 2, 7, 7)], {**OVERSIZED_WINDOW, "outputs": 2}),
        ("Mish", [floats(-200, -1, 0, 2, 200)], {"opset": 22}),
        ("Celu", [floats(-200, -1, -1e-6, 0, 2)], {"alpha": 2.0}),
        ("LRN", [normal(2, 6, 2, 2) * 9], {"size": 3}),
        ("STFT", [normal(2, 40, 1), np.int64(4), normal(16)], {}),
        ("Pow", [ints(2, -3, 5), ints(3, 3, 0)], {}),
        ("ReduceLogSumExp", [floats(1000, 1000)], {}),
        ("Concat", [normal(2, 0), normal(2, 3)], {"axis": 1}),
        ("Add", [normal(*[2] * 8), np.float32(1)], {}),
        ("Relu", [normal(2, 0)], {}),
        ("ReduceMean", [normal(0, 3), ints(0)], {}),
        ("ReduceMax", [normal(0, 3), ints(0)], {}),
    ],
)
def test_operators_of_old_opsets_and_at_their_edges(op_type, operands, options):
    assert_matches_oracle(*one_node(op_type, *operands, **options))


def test_looking_for_infinities_in_float64_as_pytorch_exports_it():
    model = parse("g (float[4] x) => (bool[4] y) { wide = Cast <to = 11> (x)  y = IsInf (wide) }")
    assert_matches_oracle(model, {"x": floats(-np.inf, 3e38, np.nan, np.inf)})


def test_a_product_over_an_empty_axis_is_zero():
    assert run(*one_node("MatMul", normal(1, 0), normal(0, 2)))[0].tolist() == [[0, 0]]


def test_opsets_before_7_are_upgraded():
    model = parse(
        "g (float[2, 3] x) => (float[2, 3] y) <float[2] w = {1, 2}>"
        "{ y = Add <broadcast = 1, axis = 0> (x, w) }",
        6,
    )
    assert run(model, {"x": np.zeros((2, 3), np.float32)})[0].tolist() == [[1, 1, 1], [2, 2, 2]]


def test_each_converter_takes_every_attribute_of_every_opset():
    versions = {(each.name, each.since_version): each for each in onnx.defs.get_all_schemas_with_history()}
    for (name, version), schema in versions.items():
        superseded = any(other == name and version < later <= 7 for other, later in versions)
        if not superseded and (converter := converter_for(schema)):
            inspect.signature(converter).bind_partial(**dict.fromkeys(schema.attributes))


def test_a_branch_on_a_shape_is_settled_without_values():
    model = parse("""g (float[N] x) => (float[?] y) <int64 two = {2}> {
        size = Size(x)
        pair = Equal(size, two)
        y = If(pair) <then_branch = a () => (float[?] t) { t = Neg(x) },
                      else_branch = b () => (float[?] e) { e = Concat <axis = 0> (x, x) }>
    }""")
    assert imported(model, {"x": floats(1, 2)}).deciding == ()
    network = compiled(model)
    assert [network.run({"x": x})["y"].tolist() for x in (floats(1, 2), floats(3))] == [[-1, -2], [3, 3]]


@pytest.mark.parametrize(("start", "final", "trail"), [(3, 24, [6, 12, 24]), (10, 20, [20]), (50, 50, [])])
def test_a_loop_that_ends_on_a_value(start, final, trail):
    model = parse("""g (float x) => (float y, float[?] all) <float limit = {20}> {
        go = Less(x, limit)
        y, all = Loop("", go, x) <body = b (int64 i, bool c, float a) =>
        (bool more, float twice, float kept) {
            twice = Add(a, a)
            kept = Identity(twice)
            more = Less(twice, limit)
        }>
    }""")
    assert [each.tolist() for each in run(model, {"x": np.float32(start)})] == [final, trail]


def test_a_scan_backward_along_another_axis():
    model = parse("""g (float[2] s, float[2, 3] x) => (float[2] y, float[2, 3] all) {
        y, all = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] a, float[2] e) => (float[2] n, float[2] k) { n = Add(a, e) k = Identity(n) }>
    }""")
    assert_matches_oracle(model, {"s": normal(2), "x": normal(2, 3)})


def test_sequences_inside_a_model():
    model = parse("""g (float[5, 2] x) => (float[?, 2] y, int64 n)
    <int64 two = {2}, int64 last = {-1}, int64 zero = {0}> {
        parts = SplitToSequence(x, two)
        end = SequenceAt(parts, last)
        fewer = SequenceErase(parts)
        turned = SequenceInsert(fewer, end, zero)
        negated = SequenceMap(turned) <body = b (float[?, 2] a) => (float[?, 2] r) { r = Neg(a) }>
        y = ConcatFromSequence <axis = 0> (negated)
        n = SequenceLength(negated)
    }""")
    assert_matches_oracle(model, {"x": normal(5, 2)})


def test_a_recurrent_batch_may_come_first():
    x, weights = normal(3, 2, 4), (normal(1, 15, 4), normal(1, 15, 5))
    y, state = run(*one_node("GRU", x, *weights, hidden_size=5, outputs=2))
    first_y, first_state = run(
        *one_node("GRU", x.swapaxes(0, 1), *weights, hidden_size=5, outputs=2, layout=1)
    )
    np.testing.assert_allclose(first_y, y.transpose(2, 0, 1, 3), atol=1e-6)
    np.testing.assert_allclose(first_state, state.swapaxes(0, 1), atol=1e-6)


@pytest.mark.parametrize(("summed", "kept_whole"), [("x_axis", True), ("other_axis", False)])
def test_a_written_out_log_softmax_becomes_one_node(summed, kept_whole):
    model = parse(f"""g (float[2, 2] x) => (float[2, 2] y)
    <int64[1] x_axis = {{1}}, int64[1] other_axis = {{0}}> {{
        peak = ReduceMax(x, x_axis)
        shifted = Sub(x, peak)
        powers = Exp(shifted)
        total = ReduceSum(powers, {summed})
        logarithm = Log(total)
        y = Sub(shifted, logarithm)
    }}""")
    assert ("LogSoftMax" in imported(model, {"x": normal(2, 2)}).function.count_kinds()) == kept_whole
    assert_matches_oracle(model, {"x": normal(2, 2)})


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("convention", ["half_pixel", "output_half_pixel"])
def test_roi_align_with_boxes_that_leave_the_image(mode, convention):
    boxes = floats(0, 0, 9, 7, -4, -3, 5, 4, 6, 5, 30, 20, 3, 3, 3.5, 3.25).reshape(4, 4)
    options = {
        "output_height": 2,
        "output_width": 3,
        "spatial_scale": 0.75,
        "coordinate_transformation_mode": convention,
    }
    model, inputs = one_node(
        "RoiAlign", normal(2, 3, 8, 9), boxes, ints(0, 1, 1, 0), fed=3, mode=mode, **options
    )
    assert_matches_oracle(model, inputs, in_c=False)


def test_the_arctangent_is_accurate_to_a_few_units_in_the_last_place():
    sizes = np.geomspace(1e-30, 1e30, 999, dtype=np.float32)
    x = np.concatenate([sizes, -sizes, normal(999), floats(0, 1, np.inf, -np.inf, np.nan)])
    network = compiled(one_node("Atan", x)[0])
    np.testing.assert_allclose(network.run({"x0": x})["y0"], np.arctan(x.astype(np.float64)), rtol=4e-7)
    assert network.report["numpy_steps"] == []


def test_large_integers_stay_exact():
    big = 2**62 + 1
    for settings in ((), INTERPRETER):
        assert run(*one_node("Add", ints(0, 1), np.int64(big)), *settings)[0].tolist() == [big, big + 1]
        assert run(*one_node("Clip", ints(0, big + 9), None, np.int64(big)), *settings)[0].tolist() == [
            0,
            big,
        ]
        assert run(*one_node("Pad", ints(0), ints(0, 1), np.int64(big)), *settings)[0].tolist() == [0, big]


def test_a_real_signal_without_its_last_axis_as_pytorch_exports_it():
    model = parse("""g (float[2, 40] x) => (float[2, 7, 9, 2] y) <int64 hop = {4}, int64 length = {16}> {
        y = STFT(x, hop, "", length)
    }""")
    x = normal(2, 40)
    expected = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 16, 1)[:, ::4])
    (y,) = run(model, {"x": x})
    np.testing.assert_allclose(y @ [1, 1j], expected, atol=1e-5)
    assert not y[:, :, [0, -1], 1].any()


@pytest.mark.parametrize(("op_type", "kind"), [("MatMul", ir.ElemKind.FLOAT), ("Mul", ir.ElemKind.FLOAT16)])
def test_float16_probabilities_are_not_rounded_on_their_way_to_a_product(op_type, kind):
    model = parse(f"g (float16[3, 3] x) => (float16[3, 3] y) {{ [s] p = Softmax(x) y = {op_type}(p, x) }}")
    inputs = {"x": normal(3, 3).astype(np.float16)}
    assert imported(model, inputs).function.find("s").type.kind is kind
    assert_close(run(model, inputs), oracle(model, inputs), tolerance=1e-3)


@pytest.mark.parametrize("settings", [(), ("onnxifi=interpreter",)])
def test_a_clip_with_a_nan_bound_gives_nan(settings):
    model = parse("g (float[3] x) => (float[3] y) <float low = {nan}> { y = Clip(x, low) }")
    assert np.isnan(run(model, {"x": normal(3)}, *settings)[0]).all()
