"""Models whose declarations are stale, missing or loose, and which ONNX Runtime runs."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import glowcfg
from tests.engine.onnx.support import assert_matches_oracle, compiled, floats, normal, one_node, parse, run


@pytest.mark.parametrize("declared", ["float[5, 3]", "float[6]", "float", "float[N, 3, 1]"])
def test_an_outputs_stale_shape_gives_way(declared):
    model = parse(f"g (float[2, 3] x) => ({declared} y) {{ y = Relu(x) }}")
    assert_matches_oracle(model, {"x": normal(2, 3)})
    assert str(compiled(model).outputs["y"]) == "float32[2, 3]"


@pytest.mark.parametrize("output", ["float[7] y", "y"])
def test_also_in_an_opset_that_must_be_upgraded(output):
    model = parse(f"g (float[2, 3] x, float[3] b) => ({output}) {{ y = Add<broadcast = 1>(x, b) }}", opset=6)
    assert run(model, {"x": normal(2, 3), "b": normal(3)})[0].shape == (2, 3)


def test_also_that_of_a_branch():
    model = parse("""g (float[2] x, bool c) => (y) { y = If(c) <
        then_branch = a () => (float[7, 7] p) { p = Neg(x) },
        else_branch = b () => (float q) { q = Abs(x) }> }""")
    assert run(model, {"x": floats(1, 2), "c": np.bool_(True)})[0].tolist() == [-1, -2]


@pytest.mark.parametrize("declared", [None, TensorProto.UNDEFINED])
def test_an_output_needs_no_type_even_where_onnx_cannot_infer_one(declared):
    scale, zero = np.float32(1), np.uint8(0)
    model, inputs = one_node(
        "QLinearAdd", np.uint8([1, 2]), scale, zero, np.uint8([3, 4]), *[scale, zero] * 2
    )
    model.graph.node[0].domain = "com.microsoft"
    model.opset_import.add(domain="com.microsoft", version=1)
    if declared is not None:
        model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y0", declared, [2]))
    [y] = run(model, inputs)
    assert (y.dtype, y.tolist()) == (np.uint8, [4, 6])


def test_one_symbol_may_have_two_sizes_if_the_operators_allow_it():
    model = parse("g (float[N] a, float[N] b) => (float[N] y) { y = Concat<axis = 0>(a, b) }")
    assert_matches_oracle(model, {"a": normal(2), "b": normal(3)})


def test_where_they_do_not_the_symbol_is_blamed():
    network = compiled(parse("g (float[N] a, float[N] b) => (float[N] y) { [sum] y = Add(a, b) }"))
    with pytest.raises(glowcfg.InputError, match=r"where N is 2 as in input 'a'.* node 'sum'"):
        network.run({"a": normal(2), "b": normal(3)})


@pytest.mark.parametrize("name", ["None", "-1", "*", "unk", "?", ""])
def test_dimensions_that_are_named_for_being_unknown_are_separate(name):
    model = parse("g (float[A, B] x) => (float[B, A] y) { y = Transpose(x) }")
    for end in (*model.graph.input, *model.graph.output):
        for dim in end.type.tensor_type.shape.dim:
            dim.dim_param = name
    assert_matches_oracle(model, {"x": normal(2, 3)})
    assert compiled(model).seeded_inputs({"x.0": 4, "x.1": 5})["x"].shape == (4, 5)


@pytest.mark.parametrize("count", ["int64", "int64[1]"])
@pytest.mark.parametrize(("condition", "given"), [("bool", '""'), ("bool", "yes"), ("bool[1]", '""')])
def test_a_loops_body_gets_its_count_and_condition_as_it_declares_them(count, condition, given):
    model = parse(f"""g (float[2] x) => (y, counts, conditions) <int64 n = {{10}}, bool yes = {{1}}> {{
        y, counts, conditions = Loop(n, {given}, x) <body = body ({count} i, {condition} c, float[2] a)
            => ({condition} next, float[2] b, {count} j, {condition} d)
            {{ next = Identity(c)  b = Neg(a)  j = Identity(i)  d = Identity(c) }}> }}""")
    assert_matches_oracle(model, {"x": normal(2)})
