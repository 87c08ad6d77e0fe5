"""Editing, verifying, hashing and visiting functions."""

from dataclasses import replace

import pytest

from glowcfg.engine import ir
from glowcfg.engine.ir import function as function_module
from tests.engine.passes.graphs import T, cat, const, conv, function_of, shape_of, x, y


def test_replacing_redirects_users_and_erases_what_is_left():
    function = function_of(ir.Add(inner := ir.Exp(ir.Neg(x(2))), inner))
    [exp], [given] = function.of_kind(ir.Exp), function.inputs
    assert not function.has_one_use(exp)
    function.replace(exp, ir.Abs(given))
    assert shape_of(function) == "Add(Abs(x), Abs(x))"
    assert function.count_kinds() == {"Abs": 1, "Add": 1, "Save": 1}
    ir.verify(function)


def test_a_replacement_may_read_the_node_that_it_replaces():
    function = function_of(ir.Neg(x(2)))
    [neg] = function.of_kind(ir.Neg)
    heard = []
    function.listeners.append(lambda old, new: heard.append((old.kind, new.kind)))
    function.replace(neg, ir.Abs(neg))
    assert heard == [("Neg", "Abs")]
    assert shape_of(function) == "Abs(Neg(x))"


def test_edits_that_would_break_the_graph_are_refused():
    function = function_of(ir.Neg(x(2, 3)).named("neg"))
    neg = function.find("neg")
    for edit, message in [
        (lambda: function.replace(neg, T(neg.input)), "cannot be replaced by"),
        (lambda: function.erase(neg), "while it has users"),
        (lambda: function.rename(neg, "x"), "already has a node 'x'"),
        (lambda: function.module.create_function("f"), "already has a function 'f'"),
    ]:
        with pytest.raises(ir.GraphError, match=message):
            edit()
    ir.verify(function)


def test_names_are_made_unique():
    function = function_of(ir.Neg(ir.Neg(x(2)).named("n")).named("n"))
    assert [node.name for node in function.of_kind(ir.Neg)] == ["n", "n.1"]


def test_the_node_limit_is_named(monkeypatch):
    monkeypatch.setattr(function_module, "MAX_NODES", 2)
    with pytest.raises(ir.GraphError, match="more than 2 nodes"):
        function_of(ir.Neg(x(2)))


def test_a_clone_shares_storage_and_nothing_else():
    function = function_of(ir.Neg(ir.Add(x(2), const([1, 2]))))
    clone = function.clone("g")
    assert ir.graph_hash(clone) == ir.graph_hash(function)
    [neg] = clone.of_kind(ir.Neg)
    clone.replace(neg, neg.input)
    assert (shape_of(function), shape_of(clone)) == ("Neg(Add(x, C))", "Add(x, C)")
    assert len(function.module.constants) == 1
    assert [each.name for each in function.module.placeholders] == ["x", "out0"]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda nodes: setattr(nodes["neg"], "name", "add"), "2 nodes are named 'add'"),
        (lambda nodes: nodes["neg"].redirect(nodes["add"], y(2)), "not in the function"),
        (lambda nodes: nodes["add"].redirect(nodes["x"], nodes["neg"]), "part of a cycle"),
        (lambda nodes: setattr(nodes["add"], "type", x(3).type), "its operands make it"),
        (lambda nodes: setattr(nodes["c"], "payload", const([1]).payload), r"but holds float32\[1\]"),
    ],
)
def test_the_verifier_finds_corruption(corrupt, message):
    function = function_of(ir.Neg(ir.Add(x(2), const([1, 2]).named("c")).named("add")).named("neg"))
    corrupt({node.name: node for node in function})
    function.version += 1
    with pytest.raises(ir.GraphError, match=message):
        ir.verify(function)


def image(layout, name="x"):
    return replace(x(2, 2, 2, 2), layout=layout).named(name)


@pytest.mark.parametrize(
    "output",
    [
        conv(image("NHWC")),
        conv(ir.Relu(T(image("NCHW"), 0, 2, 3, 1))),
        conv(ir.Reshape(image("NCHW"), (1, 4, 2, 2))),
        conv(T(conv(image("*"), 2, 1), 0, 2, 1, 3)),
        conv(ir.Add(image("N***"), image("*HWC", "y"))),
    ],
)
def test_layouts_that_agree(output):
    assert ir.verify_layouts(function_of(output)) is None


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (conv(ir.Tile(ir.Relu(image("NCHW")), 2, 0)), "expects the layout 'NHWC', but is given 'NCHW'"),
        (ir.MaxPool(T(image("NHWC")), ir.Window.of((1, 1))), "is given 'CWHN'"),
        (ir.Add(image("NCHW"), conv(image("NHWC", "y"), 2, 1)), r"\(Add\) expects the layout 'NCHW'"),
        (cat(0, image("N***"), image("C***", "y")), "Concat"),
        (image("NHW"), "its layout cannot be 'NHW'"),
        (image("NHHC"), "its layout cannot be 'NHHC'"),
    ],
)
def test_layouts_that_do_not(output, message):
    with pytest.raises(ir.LayoutError, match=message):
        ir.verify_layouts(function_of(output))


def test_the_graph_hash_follows_structure_but_not_weights():
    def hashed(size=2, alpha=0.5, name="x", value=1, weight="w", node="n"):
        total = ir.Add(x(size, name=name), const([value] * size).named(weight))
        return ir.graph_hash(function_of(ir.LeakyRelu(total, alpha).named(node)))

    assert hashed() == hashed(value=2) == hashed(node="m") == 0xF5B5B8E8AAA6130E  # stored profiles hold this
    assert len({hashed(), hashed(size=3), hashed(alpha=0.25), hashed(name="y"), hashed(weight="v")}) == 5


class Recorder(ir.NodeVisitor):
    def __init__(self):
        self.seen = []

    def pre(self, node):
        self.seen.append("(")

    def post(self, node):
        self.seen.append(")")

    def visit_Add(self, node):
        self.seen.append("add")

    def visit_Binary(self, node):
        self.seen.append("binary")

    def should_visit(self, node):
        return not isinstance(node, ir.Exp)


def test_a_visitor_gets_each_node_once_by_its_nearest_kind():
    total = ir.Add(x(2), ir.Exp(y(2)))
    recorder = Recorder()
    recorder.walk([ir.Mul(total, total)])
    assert "".join(recorder.seen) == "()(add)(binary)"


def test_nothing_recurses_down_a_long_chain():
    value = x(1)
    for _ in range(3000):
        value = ir.Neg(value)
    function = function_of(value).clone("g")
    ir.verify(function)
    assert ir.graph_hash(function) != ir.graph_hash(function_of(value.input))
    assert ir.to_text(function).count("= Neg(") == 3000
