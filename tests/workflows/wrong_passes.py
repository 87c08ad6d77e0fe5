"""Passes that are wrong on purpose."""

from glowcfg.engine import ir
from glowcfg.engine.passes.driver import PASSES, Pass, rewrite


def register(monkeypatch, name, rule):
    """Adds a rule to a pass, which may be new, until the test ends."""
    old = PASSES.get(name, Pass(name))
    monkeypatch.setitem(PASSES, name, Pass(name, list(old.rules), list(old.sweeps)))
    rewrite(name)(rule)


def tanh_to_sigmoid(node: ir.Tanh, context):
    return ir.Sigmoid(node.input)


def mirror_tanh(node: ir.Tanh, context):
    """Right in itself: tanh is odd."""
    return None if isinstance(node.input, ir.Neg) else ir.Neg(ir.Tanh(ir.Neg(node.input)))


def drop_negation(node: ir.Neg, context):
    return node.input if isinstance(node.input, ir.Tanh) else None


def break_types(node: ir.Tanh, context):
    return ir.ConvertTo(node.input, ir.ElemKind.INT32)
