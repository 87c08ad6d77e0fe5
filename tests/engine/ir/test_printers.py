import re

from glowcfg.engine import ir
from tests.engine.passes.graphs import const, function_of, x

HOSTILE = '<b>"]; evil [x="\\N &lt; \x1b[2J\n\\'


def test_text_has_a_line_for_each_node():
    pooled = ir.MaxPool(x(1, 2, 2, 1), ir.Window.of((2, 2))).named("pool")
    function = function_of(
        ir.Add(ir.Reshape(pooled, (1,)).named("flat"), const([1.5]).named("c")).named("sum")
    )
    assert ir.to_text(function).splitlines() == [
        "function f {",
        "  %x = Placeholder() : float32[1, 2, 2, 1]",
        "  %pool = MaxPool(%x, window=(kernels=[2, 2], strides=[1, 1], pads=[0, 0, 0, 0], dilations=[1, 1]))"
        " : float32[1, 1, 1, 1]",
        "  %flat = Reshape(%pool) : float32[1]",
        "  %c = Constant([1.5]) : float32[1]",
        "  %sum = Add(%flat, %c) : float32[1]",
        "  %save.out0 = Save(%sum, output=out0) : float32[1]",
        "}",
    ]


def test_dot_has_each_node_and_numbers_the_operands():
    dot = ir.to_dot(function_of(ir.Sub(x(2), const([1, 2]))))
    assert re.findall(r'^\t(n\d) \[label="(\w+)', dot, re.M) == [
        ("n0", "Placeholder"),
        ("n1", "Constant"),
        ("n2", "Sub"),
        ("n3", "Save"),
    ]
    assert re.findall(r"n\d -> .*", dot) == ["n0 -> n2 [label=0]", "n1 -> n2 [label=1]", "n2 -> n3"]


def test_a_models_names_stay_text():
    function = function_of(ir.Neg(x(2, name=HOSTILE)), name=HOSTILE)
    assert all(line.isprintable() for line in ir.to_text(function).split("\n"))
    assert len(ir.to_text(function).splitlines()) == 5
    dot = ir.to_dot(function)
    assert dot.count(r"<b>\"]; evil [x=\"\\N &amp;lt; \\x1b[2J\\n\\") == 2
    assert "evil" not in re.sub(r'"(?:[^"\\]|\\.)*"', "", dot)
