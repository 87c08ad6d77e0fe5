"""Models that are damaged, invalid or beyond us get a message that names the cause."""

import gzip
import random
import re
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import glowcfg
from glowcfg.engine.onnx import load_model
from tests.engine.onnx.support import assemble, compiled, floats, ints, normal, one_node, parse, refusal, run

SMALL = parse("""g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
    [scale] t = Mul(x, w)
    [rectify] y = Relu(t)
}""")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (SMALL.SerializeToString()[:40], "truncated"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (gzip.compress(SMALL.SerializeToString()), "gzip"),
        (b"PK\x03\x04 and no more", "zip archive that is truncated"),
        (b"\x00" * 64, "not an ONNX model"),
        (onnx.printer.to_text(SMALL).encode(), "named .onnxtxt"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, content, cause):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    assert cause in refusal(path)
    assert str(path) in refusal(path)


def test_a_missing_file_a_folder_an_archive_and_bytes(tmp_path):
    with zipfile.ZipFile(tmp_path / "weights.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    assert "No such file" in refusal(tmp_path / "absent.onnx")
    assert "Is a directory" in refusal(tmp_path)
    assert "PyTorch checkpoint" in refusal(tmp_path / "weights.pt")
    assert "not bytes" in refusal(SMALL.SerializeToString())


def test_every_prefix_of_a_model_is_refused(tmp_path):
    model = onnx.ModelProto()
    model.CopyFrom(SMALL)
    del model.opset_import[1:]
    data, path = model.SerializeToString(), tmp_path / "cut.onnx"
    for size in range(1, len(data)):
        path.write_bytes(data[:size])
        assert "truncated" in refusal(path)


def test_a_model_with_changed_bytes_runs_or_is_refused(tmp_path):
    model, inputs = one_node(
        "Conv", normal(1, 1, 4, 4), normal(1, 1, 2, 2), pads=[1, 0, 1, 0], strides=[1, 2]
    )
    data, path, rng = model.SerializeToString(), tmp_path / "damaged.onnx", random.Random(0)
    refused = 0
    for _ in range(400):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([0, 1, 2, 255, rng.randrange(256)])
        path.write_bytes(damaged)
        try:
            run(path, inputs)
        except glowcfg.Error:
            refused += 1
    assert 200 < refused < 400


def test_unsupported_operators_come_in_one_error():
    message = refusal(
        parse("""g (float[2] x) => (float[2] y) {
            [first] a = test.Foo(x)
            [second] b = test.Foo(a)
            [third] y = test.Bar(b)
        }""")
    )
    assert "test.Foo: 2 nodes ('first', 'second')" in message
    assert "test.Bar: 1 node ('third')" in message


def test_unsupported_operators_are_found_in_subgraphs_and_called_functions():
    message = refusal(
        parse("""g (float[2] x, bool c) => (float[2] y) {
            y = If(c) <then_branch = a () => (float[2] t) { [inner] t = test.Foo(x) },
                       else_branch = b () => (float[2] e) { e = test.Local(x) }>
        }
        <domain: "test", opset_import: ["": 21]>
        Local (a) => (b) { noise = StringNormalizer(a) b = Add(a, noise) }
        <domain: "test", opset_import: ["": 21]> Unused (a) => (b) { b = StringConcat(a, a) }""")
    )
    assert re.findall(r"\n  (.*)", message) == [
        "StringNormalizer: 1 node ('noise')",
        "test.Foo: 1 node ('inner')",
    ]


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (
            "(float[2] x) => (float[2] y) { [p] a = Add(x, y) [q] y = Relu(a) }",
            ["cycle", "'p' -> 'q' -> 'p'"],
        ),
        ("(float[2] x) => (float[2] y) { [sum] y = Add(x, z) }", ["'z'", "sum"]),
        ("(float[2] x) => (float[2] y) { y = Relu(x) y = Neg(x) }", ["'y'"]),
        ("(float[2] x) => (float[2] y) { [r] y = Relu <slope = 1> (x) }", ["slope", "node 'r'"]),
        ("(float[2] x) => (float[2] y) { [r] y = Relu(x, x) }", ["node 'r'"]),
        (
            "(float[2] x, float[3] z) => (float[3] y) { [sum] y = Add(x, z) }",
            ["node 'sum' (Add)", "float32[2], float32[3]"],
        ),
        ("(float[2] x, int64[2] z) => (float[2] y) { [sum] y = Add(x, z) }", ["node 'sum' (Add)", "int64"]),
        ("(int64[2] x) => (int64[2] y) { [root] y = Sqrt(x) }", ["node 'root' (Sqrt)", "int64"]),
        (
            "(float[2] x) => (int32[2] y) { [r] y = Relu(x) }",
            ["node 'r' (Relu)", "declared as int32[2]", "gives float32[2]"],
        ),
        ("(float[2] x) => (double[2] y) { [r] y = Relu(x) }", ["node 'r' (Relu)"]),
        (
            "(float[2] x) => (float[?] y) <int64[1] s = {7}> { [grow] y = Reshape(x, s) }",
            ["node 'grow' (Reshape)", "2 elements cannot take the shape [7]"],
        ),
        (
            "(float[2] x) => (float[1] y) <int64[1] i = {9}> { [pick] y = Gather(x, i) }",
            ["node 'pick' (Gather)", "index 9", "-2 to 1"],
        ),
        (
            "() => (float[?, ?] y) <int64[2] s = {1000000, 1000000}> { [huge] y = ConstantOfShape(s) }",
            ["huge"],
        ),
        (
            "() => (int64[?] y) <int64 a = {0}, int64 b = {1000000000000}, int64 c = {1}>"
            "{ y = Range(a, b, c) }",
            ["node 'y' (Range)", "limit"],
        ),
        ("(float[2] x) => (float[1] y) { y = ReduceSum <keepdims = 2> (x) }", ["node 'y'", "0 or 1"]),
        ("(float[2] x) => (float[?] y) { y = ReduceSum <noop_with_empty_axes = 2> (x) }", ["0 or 1"]),
        (
            "(float[1, 1, 1] x) => (float[?,?,?,?] y) { y = RNN <hidden_size = 1, clip = -1.0> (x, x, x) }",
            ["node 'y'", "clip is -1.0"],
        ),
        ("(string[2] x) => (string[2] y) { y = Identity(x) }", ["input 'x'", "string"]),
        ("(seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }", ["input 'x'", "only tensors"]),
        ('(float[2] x) => (float[2] y) { [g] y = Gelu <approximate = "fast"> (x) }', ["'g'", "none, tanh"]),
    ],
)
def test_an_invalid_graph(graph, words):
    message = refusal(parse(f"g {graph}"))
    assert all(word in message for word in words), message


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="this onnx has no Pack")
def test_an_attribute_that_a_function_body_refuses():
    model = parse("g (uint8[8] x) => (uint8[?] y) { [tight] y = Pack <bits = -1> (x) }", opset=29)
    assert "node 'tight' (Pack): bits must be between 1 and 8" in refusal(model)


def test_opsets_out_of_range():
    graph = "g (float[2] x) => (float[2] y) { [act] y = Gelu(x) }"
    assert "opset 99" in refusal(parse(graph, opset=99))
    assert "Gelu (not part of opset 17): 1 node ('act')" in refusal(parse(graph, opset=17))
    old = "g (float[2] x) => (float[4] y) { [margin] y = Pad <paddings = [1, 1]> (x) }"
    assert "cannot upgrade node 'margin' (Pad)" in refusal(parse(old, opset=1))


@pytest.mark.parametrize("opset", [6, 17])
@pytest.mark.parametrize("size", [3, 3000])
@pytest.mark.parametrize("declared", ["float[2]", "float[1, N]", "double[N]"])
def test_an_initializer_that_contradicts_its_input(opset, size, declared):
    model = parse(f"g ({declared} w) => (y) {{ y = Add(w, w) }}", opset=opset)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(size, np.float32), "w"))
    assert re.search(
        rf"input 'w' is declared as .*, but its initializer is float32\[{size}\]", refusal(model)
    )


def test_an_old_model_whose_declarations_stop_its_upgrade():
    graph = "g (float[2] x) => (float[2] y) <float[3] w = {1, 2, 3}> { [sum] y = Add(x, w) }"
    model = parse(graph, opset=6)
    model.graph.value_info.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))
    assert "cannot upgrade node 'sum' (Add)" in refusal(model)


@pytest.mark.parametrize(
    ("dims", "data", "cause"),
    [
        ([2], {"raw_data": bytes(4)}, "needs 8 bytes, but the model holds 4"),
        ([2], {"raw_data": bytes(12)}, "needs 8 bytes, but the model holds 12"),
        ([2], {"float_data": [1, 2, 3]}, "needs 2 values, but the model holds 3"),
        ([-1], {"raw_data": bytes(8)}, "negative dimension"),
        ([2**40], {"raw_data": bytes(8)}, "but the model holds 8"),
        ([2**32, 2**32], {"raw_data": b""}, "but the model holds 0"),
    ],
)
def test_a_weight_of_the_wrong_size(tmp_path, dims, data, cause):
    model = assemble([helper.make_node("Add", ["x", "w"], ["y"])], {"x": normal(2)})
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=dims, **data)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    for source in (model, tmp_path / "model.onnx"):
        assert re.search(f"tensor 'w': .*{cause}", refusal(source))


def test_an_error_at_one_shape_names_the_node_and_leaves_the_network_usable():
    model = parse("g (float[N] x, float[M] z) => (float[?] y) { [sum] y = Add(x, z) }")
    network = compiled(model)
    with pytest.raises(glowcfg.Error, match=r"node 'sum' \(Add\): the shapes \[2\] and \[3\]"):
        network.run({"x": normal(2), "z": normal(3)})
    assert network.run({"x": floats(1, 2), "z": floats(1)})["y"].tolist() == [2, 3]


def test_an_error_inside_a_function_names_the_models_nodes():
    local = parse("""g (float[N] x, float[M] z) => (float[?] y) { [outer] y = test.Join(x, z) }
        <domain: "test", opset_import: ["": 21]> Join (a, b) => (c) { [inner] c = Add(a, b) }""")
    assert refusal(local, {"x": normal(2), "z": normal(3)}).startswith("node 'outer/inner' (Add)")
    standard = parse("g (float[N] x, float[M] z) => (float[?] y) { [norm] y = RMSNormalization(x, z) }", 23)
    assert refusal(standard, {"x": normal(2), "z": normal(3)}).startswith("node 'norm' (RMSNormalization)")


@pytest.mark.parametrize("op_type", ["Gather", "GatherElements"])
def test_an_index_is_checked_on_every_run(op_type):
    network = compiled(one_node(op_type, floats(1, 2), ints(0), fed=2)[0])
    assert network.run({"x0": floats(1, 2), "x1": ints(-1)})["y0"] == [2]
    with pytest.raises(glowcfg.Error, match=r"node 'subject'.*index 2 is out of range.*-2 to 1"):
        network.run({"x0": floats(1, 2), "x1": ints(2)})


@pytest.mark.parametrize("length", [-1, 4])
def test_a_sequence_length_out_of_range(length):
    operands = normal(3, 1, 2), normal(1, 2, 2), normal(1, 2, 2), None, np.int32([length])
    assert "node 'subject'" in refusal(*one_node("RNN", *operands, fed=5, hidden_size=2))


def test_an_unbound_dimension_is_named_with_its_option():
    network = compiled(parse("g (float[batch, ?] x) => (float[?, ?] y) { y = Relu(x) }"))
    with pytest.raises(glowcfg.Error, match=re.escape("--dim batch=N --dim x.1=N")):
        network.seeded_inputs()


def test_an_endless_loop():
    model = parse("""g (float x) => (float y) <bool yes = {1}> {
        [forever] y = Loop("", yes, x) <body = b (int64 i, bool c, float a) => (bool c, float a) {}>
    }""")
    assert "node 'forever' (Loop): it runs more than 10,000 times" in refusal(model)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("Loop(n, go, x) <body = b (int64 i, bool c, float[2] a) => () {}>", "body has 0 outputs"),
        ("Loop(n, go, x) <body = b (int64 i, bool c, float[2] a) => (bool c) {}>", "body has 1 output,"),
        ("Loop(n, go, x) <body = b (int64 i, bool c) => (bool c, float[2] z) { z = Neg(x) }>", "2 inputs"),
        ("Scan(x) <num_scan_inputs = 1, body = b (float a) => () {}>", "body has 0 outputs"),
        (
            "If(go) <then_branch = t () => (float[2] z) { z = Neg(x) }, else_branch = e () => () {}>",
            "else_branch has 0 outputs, but the node needs 1",
        ),
    ],
)
def test_a_subgraph_that_does_not_fit_its_node(node, cause):
    message = refusal(parse(f"g (int64 n, bool go, float[2] x) => (float[2] y) {{ [odd] y = {node} }}"))
    assert "node 'odd'" in message
    assert cause in message


def test_functions_that_call_themselves_or_inline_past_the_limit():
    header = '<domain: "test", opset_import: ["": 21, "test": 1]>'
    graph = "g (float[2] x) => (float[2] y) { y = test.F0(x) }"
    with pytest.raises(glowcfg.Error, match=r"(?i)recurs|cycle"):
        load_model(parse(f"{graph} {header} F0 (a) => (b) {{ b = test.F0(a) }}"))
    doubling = (
        f"{header} F{n} (a) => (c) {{ b = test.F{n + 1}(a) c = test.F{n + 1}(b) }}" for n in range(40)
    )
    assert "1,000,000 nodes" in refusal(
        parse(f"{graph} {' '.join(doubling)} {header} F40 (a) => (b) {{ b = Neg(a) }}")
    )


def test_an_empty_tensor_whose_other_axes_overflow():
    model = parse("""g (float[1, 0, 2, 3] x) => (float[?, ?, ?, ?] y) {
        y = DepthToSpace <blocksize = 4000000000> (x)
    }""")
    assert "too long, even for no elements" in refusal(model)


@pytest.mark.parametrize("number", [2.5, np.nan, np.inf])
@pytest.mark.parametrize("op_type", ["TopK", "DFT", "STFT", "Reshape", "ReduceSum"])
def test_a_count_or_an_axis_must_be_whole(op_type, number):
    outputs = "y, positions" if op_type == "TopK" else "y"
    model = parse(f"""g (float[1, 4, 2] x) => (float[] y) <float[1] n = {{{number}}}> {{
        [subject] {outputs} = {op_type}(x, n)
    }}""")
    by_onnx = "frame_step.*unsupported type"  # before 1.24, it gets to STFT's first
    assert re.search(f"subject.*(expected a whole number, but found {number}|{by_onnx})", refusal(model))


def test_a_whole_float_counts_as_its_integer():
    model = parse("g (float[3] x) => (float[2] y) <float[1] k = {2}> { y, positions = TopK(x, k) }")
    assert run(model, {"x": floats(1, 7, 4)})[0].tolist() == [7, 4]


@pytest.mark.parametrize(
    ("side", "dilations", "problem"),
    [
        (2, [-2], "each spatial axis needs"),
        (2, [1, 0], "must be positive"),
        (3, [1, 1], r"shape \[1, 8, 2, 2\]"),
    ],
)
def test_a_deformable_convolution_of_impossible_geometry(side, dilations, problem):
    operands = (np.ones(dims, np.float32) for dims in ((1, 1, 3, 3), (1, 1, 2, 2), (1, 8, side, side)))
    with pytest.raises(glowcfg.ModelError, match=problem):
        run(*one_node("DeformConv", *operands, opset=19, dilations=dilations))
