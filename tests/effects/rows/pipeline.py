from pathlib import Path
from unittest.mock import patch

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.passes.driver import PASSES
from tests.effects.table import Case, assert_same_outputs, logged, model, row

UNOPTIMIZED = Case(given={"pipeline.optimize": False})
ALWAYS = "Dead code elimination always might have had something to do."


def repeats():
    return model("m (float[3] x) => (float[3] y) { a = Tanh (x)  b = Tanh (x)  y = Add (a, b) }")


def only_cse(modes="[ Infer ]"):
    Path("passes.yaml").write_text(
        f"- passName: CSE\n  convergenceMode: one_pass\n  enabledCompilationModes: {modes}\n  dceMode: none\n"
    )
    return "passes.yaml"


@row("pipeline.optimize", False, Case(repeats), idle=ALWAYS)
@row("pipeline.disable", "CSE", Case(repeats), idle=UNOPTIMIZED)
@row("pipeline.stop_after", 1, Case(repeats), idle=UNOPTIMIZED)
@row("pipeline.file", lambda: only_cse("[ Train ]"), Case(repeats), idle=UNOPTIMIZED)
@row("pipeline.mode", "train", Case(repeats, lambda: {"pipeline.file": only_cse()}), idle=UNOPTIMIZED)
def leaves_the_repeated_node(off, on):
    assert (off.nodes["Tanh"], on.nodes["Tanh"]) == (1, 2)
    assert_same_outputs(off, on)


def tanh_of_each_half():
    return model("""m (float[4, 3] x) => (float[2, 3] y) {
        a, b = Split <num_outputs = 2> (x)  ta = Tanh (a)  tb = Tanh (b)  y = Mul (ta, tb)
    }""")


@row("pipeline.hoist_tanh_above_split", True, Case(tanh_of_each_half), idle=Case())
def leaves_one_tanh(off, on):
    assert (off.nodes["Tanh"], on.nodes["Tanh"]) == (2, 1)
    assert_same_outputs(off, on)


@row("pipeline.verify_before", "CSE", Case(repeats), idle=UNOPTIMIZED)
@row("pipeline.verify_after", "CSE", Case(repeats), idle=UNOPTIMIZED)
def catches_a_graph_that_is_broken_for_a_while(off, on):
    def flip_a_type(context):
        [node] = context.function.of_kind(ir.Placeholder)
        vars(node)["declared"] = node.type if node.declared != node.type else ir.Type.of(np.zeros(9))
        return 0

    def mend(context):
        for node in context.function.inputs:
            vars(node)["declared"] = node.type
        return 0

    with (
        patch.object(PASSES["CSE"], "sweeps", [flip_a_type]),
        patch.object(PASSES["Lower"], "sweeps", [mend]),
    ):
        assert off.error is None
        assert "broke the graph" in on.error


def tanhs_drawn(trial):
    return trial.files[min(trial.files, key=lambda name: (len(name), name))].read_text().count('"Tanh')


@row("pipeline.dump_before", "CSE", Case(repeats), idle=UNOPTIMIZED)
def draws_what_the_pass_is_given(off, on):
    assert tanhs_drawn(on) == 2 and not off.files


@row("pipeline.dump_after", "CSE", Case(repeats), idle=UNOPTIMIZED)
def draws_what_the_pass_leaves(off, on):
    assert tanhs_drawn(on) == 1 and not off.files


@row("pipeline.log", "CSE", Case(repeats), idle=UNOPTIMIZED)
def logs_what_the_pass_did(off, on):
    assert any("merge_equal_nodes x1" in line for line in logged(on)) and not logged(off)
