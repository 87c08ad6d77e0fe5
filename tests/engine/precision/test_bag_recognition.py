"""The forms in which torch exports an embedding bag, and graphs that only look like them."""

import numpy as np
import pytest

import glowcfg
from glowcfg.engine import ir
from tests.engine.onnx.support import assert_close, compiled, imported, ints, normal, oracle, run
from tests.engine.precision.support import SETUPS, everywhere, model_of, outcome

TABLE = normal(20, 4)
INDICES, OFFSETS, WEIGHTS = ints(3, 19, 0, 7, 7, -1, 12, 5, 1), ints(0, 2, 2, 6), normal(9)
CONSTANTS = {
    "table": TABLE,
    **{name: ints(value) for name, value in {"at0": 0, "at1": 1, "at2": 2, "flat": -1, "far": 2**62}.items()},
    **{name: np.int64(value) for name, value in {"zero": 0, "one": 1}.items()},
    "yes": np.bool_(True),
    "blank": np.zeros((1, 4), np.float32),
    "ones": np.ones((1, 4), np.float32),
}
HEADER = "net (int64[N] indices, int64[B] offsets, float[N] weights) => (float[R,4] y)"


def edges(has_end):
    last = "Identity (offsets)" if has_end else "Concat <axis = 0> (offsets, count)"
    return f"count = Shape (indices)  edges = {last}  ends = Slice (edges, at1, far)  bags = Size (ends)"


def stacking_loop(mode, weighted, has_end):
    """As the TorchScript exporter writes it."""
    weigh = (
        "part = Slice (weights, from, to, at0)  column = Unsqueeze (part, at1)  terms = Mul (rows, column)"
    )
    return f"""{HEADER} {{ {edges(has_end)}
        [bag] y = Loop (bags, yes) <body = body (int64 i, bool go) => (bool again, float[4] pooled) {{
            start = Gather (edges, i)  end = Gather (ends, i)
            from = Unsqueeze (start, at0)  to = Unsqueeze (end, at0)
            picked = Slice (indices, from, to, at0)  rows = Gather (table, picked)
            {weigh if weighted else "terms = Identity (rows)"}
            pooled = Reduce{mode} <keepdims = 0> (terms, at0)
            again = Cast <to = 9> (yes) }}> }}"""


def appending_loop(mode, weighted, has_end):
    """As the torch.export exporter writes it."""
    mean = """is_last = Equal (i, last)
        pooled = If (is_last) <
            then_branch = final () => (float[1,4] whole) {
                total = ReduceSum (part, at0)  left = Sub (count, from)
                none = CastLike (zero, left)  any = Greater (left, none)
                whole = If (any) <
                    then_branch = divided () => (float[1,4] a) {
                        n = Cast <to = 1> (left)  a = Div (total, n) },
                    else_branch = undivided () => (float[1,4] b) { b = Identity (total) }> },
            else_branch = earlier () => (float[1,4] average) { average = ReduceMean (part, at0) }>"""
    return f"""{HEADER} {{ {edges(has_end)}  last = Sub (bags, one)  some = Less (zero, bags)
        rows = Gather (table, indices)
        column = Unsqueeze (weights, at1)  terms = {"Mul (rows, column)" if weighted else "Identity (rows)"}
        empty = SequenceEmpty ()
        [bag] sums, trips = Loop ("", some, empty, zero) <
            body = body (int64 unused, bool go, seq(float[1,4]) before, int64 i)
                    => (bool again, seq(float[1,4]) after, int64 next) {{
                here = Reshape (i, flat)  then = Add (here, at1)  later = Add (here, at2)
                from = Slice (edges, here, then)  to = Slice (edges, then, later)  is_empty = Equal (from, to)
                row = If (is_empty) <
                    then_branch = nothing () => (float[1,4] zeros) {{ zeros = Identity (blank) }},
                    else_branch = something () => (float[1,4] pooled) {{
                        part = Slice (terms, from, to)
                        {mean if mode == "Mean" else f"pooled = Reduce{mode} (part, at0)"} }}>
                after = SequenceInsert (before, row)
                step = CastLike (one, i)  next = Add (i, step)  again = Less (next, bags) }}>
        y = ConcatFromSequence <axis = 0> (sums) }}"""


def loop_model(text):
    return model_of(text, **CONSTANTS)


def inputs_for(has_end=False, offsets=OFFSETS, indices=INDICES):
    return {"indices": indices, "offsets": np.append(offsets, 8) if has_end else offsets, "weights": WEIGHTS}


def lookups(model, inputs):
    return imported(model, inputs).function.of_kind(ir.EmbeddingLookup)


loops = pytest.mark.parametrize("form", [stacking_loop, appending_loop])


@loops
@pytest.mark.parametrize("mode", ["Sum", "Mean"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("has_end", [False, True])
def test_a_loop_is_one_node_for_all_offsets(form, mode, weighted, has_end):
    model = loop_model(form(mode, weighted, has_end))
    assert imported(model, inputs_for(has_end)).deciding == ()
    for setup in SETUPS.values():
        network = compiled(model, *setup)
        for offsets in (ints(0, 1, 3, 4), ints(1, 2, 5, 7)):
            inputs = inputs_for(has_end, offsets)
            assert_close(list(network.run(inputs).values()), oracle(model, inputs))
        assert network.report["nodes"]["EmbeddingBag"] == 1
        assert "Gather" not in network.report["nodes"]
        assert network.report["numpy_steps"] == []


@loops
@everywhere
@pytest.mark.parametrize("mode", ["Sum", "Mean"])
def test_empty_bags_give_zeros(form, setup, mode):
    (y,) = run(loop_model(form(mode, False, False)), inputs_for(offsets=ints(0, 0, 9, 9)), *setup)
    assert y.any(axis=1).tolist() == [False, True, False, False]


@loops
@everywhere
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": ints(0, 1, 2, 3, 20, 5, 6, 7, 8)}, "index 20 "),
        ({"indices": ints(0, 1, 2, 3, 4, 5, 6, 7, -(2**40))}, f"index {-(2**40)} "),
        ({"offsets": ints(0, 2, 10, 10)}, "offset 10 "),
        ({"offsets": ints(0, 5, 3, 6)}, "offset 3 "),
        ({"offsets": ints(-1, 2, 3, 6)}, "offset -1 "),
    ],
)
def test_a_value_out_of_range_is_named(form, setup, change, message):
    with pytest.raises(glowcfg.InputError, match=f"node 'bag' .*{message}is out of range"):
        run(loop_model(form("Sum", True, False)), inputs_for(**change), *setup)


@pytest.mark.parametrize(
    ("form", "old", "new"),
    [
        (stacking_loop, "ReduceSum", "ReduceMax"),
        (stacking_loop, "ReduceSum", "ReduceSumSquare"),
        (stacking_loop, "Mul (rows, column)", "Add (rows, column)"),
        (stacking_loop, "start = Gather (edges, i)", "start = Gather (edges, zero)"),
        (stacking_loop, "ends = Slice (edges, at1, far)", "ends = Slice (edges, at2, far)"),
        (stacking_loop, "from, to, at0)", "from, to, at0, at2)"),
        (stacking_loop, "again = Cast <to = 9> (yes)", "again = Less (i, one)"),
        (stacking_loop, "rows = Gather (table, picked)", "raw = Gather (table, picked)  rows = Relu (raw)"),
        (appending_loop, "Identity (blank)", "Identity (ones)"),
        (appending_loop, "ReduceSum", "ReduceMax"),
        (appending_loop, "SequenceInsert (before, row)", "SequenceInsert (before, row, zero)"),
        (appending_loop, "next = Add (i, step)", "half = Add (i, step)  next = Add (half, step)"),
        (appending_loop, "Mul (rows, column)", "Div (rows, column)"),
        (appending_loop, "Equal (from, to)", "Equal (from, at2)"),
    ],
)
def test_a_near_miss_keeps_its_meaning(form, old, new):
    text = form("Sum", True, False)
    model, inputs = loop_model(text.replace(old, new)), inputs_for(offsets=ints(0, 2, 3, 6))
    assert old in text
    assert [node.dims[0] for node in lookups(model, inputs)] == [2] * (
        "Less (i, one)" in new
    )  # two true bags
    assert_close(run(model, inputs), oracle(model, inputs))


def gathered(body, shape=(3, 5), outputs="float[] y"):
    dims = ",".join(map(str, shape))
    model = model_of(
        f"""net (int64[{dims}] indices, float[{dims}] weights) => ({outputs}) {{
            [lookup] rows = Gather (table, indices)  column = Unsqueeze (weights, flat)  {body} }}""",
        **CONSTANTS,
    )
    return model, {"indices": np.random.default_rng(0).integers(-20, 20, shape), "weights": normal(*shape)}


@everywhere
@pytest.mark.parametrize(
    ("body", "shape", "kind"),
    [
        ("y = ReduceSum <keepdims = 0> (rows, at1)", (3, 5), "SparseLengthsSum"),
        ("y = ReduceMean (rows, at2)", (2, 3, 5), "SparseLengthsSum"),
        ("y = ReduceSum (rows, at0)", (5,), "SparseLengthsSum"),
        ("t = Mul (column, rows)  y = ReduceSum (t, at1)", (3, 5), "SparseLengthsWeightedSum"),
        ("t = Mul (rows, column)  y = ReduceMean (t, at1)", (3, 1), "SparseLengthsWeightedSum"),
    ],
)
def test_a_gather_that_is_summed_is_one_node(setup, body, shape, kind):
    model, inputs = gathered(body, shape)
    y, report = outcome(model, inputs, *setup)
    assert_close([y], oracle(model, inputs))
    assert (report["nodes"][kind], report["nodes"].get("Gather")) == (1, None)
    (node,) = lookups(model, inputs)
    assert (node.lengths_mode is ir.LengthsMode.AllOne) == (shape[-1] == 1)
    inputs["indices"].flat[-1] = 20
    with pytest.raises(glowcfg.InputError, match=r"node 'lookup' .*index 20 is out of range"):
        run(model, inputs, *setup)


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("y = ReduceSum (rows, at2)", "float[] y"),
        ("y = ReduceSum (rows, at0)", "float[] y"),
        ("y = ReduceSum (rows)", "float[] y"),
        ("y = ReduceMax (rows, at1)", "float[] y"),
        ("t = Mul (rows, rows)  y = ReduceSum (t, at1)", "float[] y"),
        ("t = Mul (rows, ones)  y = ReduceSum (t, at1)", "float[] y"),
        ("y = ReduceSum (rows, at1)", "float[] y, float[] rows"),
    ],
)
def test_other_sums_of_a_gather_are_left(body, outputs):
    model, inputs = gathered(body, outputs=outputs)
    assert lookups(model, inputs) == []
    assert_close(run(model, inputs), oracle(model, inputs))


def test_a_batch_of_no_bags_gives_no_rows():
    network = compiled(loop_model(stacking_loop("Sum", False, False)))
    assert network.run(inputs_for(offsets=OFFSETS[:0]))["y"].shape == (0, 4)
