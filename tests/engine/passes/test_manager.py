"""The stages, and what each `pipeline` flag does to them."""

import json
import logging
from dataclasses import replace
from itertools import groupby

import pytest

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import Target, check_settings, optimize, specialize
from glowcfg.engine.passes.driver import PASSES, Pass
from glowcfg.engine.passes.pipeline import Convergence, DceMode, Entry, Pipeline
from glowcfg.engine.passes.pipeline_file import dumps
from glowcfg.errors import SettingsError
from tests.engine.passes.graphs import T, cat, conv, cut, function_of, shape_of, weights, x, y

PLAIN = Target("test")
SANDWICH = T(ir.Relu(T(x(2, 3))))
UNTOUCHED = "Transpose(Relu(Transpose(x)))"


class Compiled:
    def __init__(self, folder, output, flags, target):
        self.function = output if isinstance(output, ir.Function) else function_of(output)
        self.journal = Journal(folder)
        arguments = self.function, GlowConfig(flags), target, self.journal
        self.runs = optimize(*arguments) + specialize(*arguments)
        self.shape, self.acted = shape_of(self.function), set(self.journal.effects)
        self.files = [path.name for path in self.journal.files]


@pytest.fixture
def compiled(tmp_path):
    return lambda output, flags=None, target=PLAIN: Compiled(tmp_path, output, flags, target)


@pytest.fixture
def only(tmp_path):
    """Flags under which the main pipeline is these entries, and runs once."""

    def flags(*entries):
        (tmp_path / "p.yaml").write_text(dumps(Pipeline(entries)))
        return {"pipeline.file": tmp_path / "p.yaml", "pipeline.stop_after": 8 + len(entries)}

    return flags


@pytest.fixture
def install(monkeypatch):
    """Puts a rule or a sweep in the place of a pass, for one test."""

    def as_pass(name, kind=None, step=None):
        made = Pass(name, sweeps=[] if kind else [step], rules=[((kind,), step)] if kind else [])
        monkeypatch.setitem(PASSES, name, made)

    return as_pass


def test_the_stages_run_in_glows_order(compiled):
    stages = [
        (stage, len({run.entry for run in runs}))
        for stage, runs in groupby(compiled(SANDWICH).runs, lambda run: run.stage)
    ]
    assert stages == [
        ("fold", 8),
        ("default", 50),
        ("lower", 1),
        ("after lowering", 50),
        ("fuse", 2),
        ("after fusing", 50),
        ("backend", 52),
        ("final lowering", 1),
    ]


@pytest.mark.parametrize("converts", [True, False])
def test_precision_is_settled_after_lowering_and_decides_on_the_fp16_pipeline(converts):
    function = function_of(ir.Relu(x(2)))

    def precision():
        [lowered] = function.of_kind(ir.Max)
        function.replace(lowered, ir.Clip(ir.Clip(lowered, 0, 9), 1, 8))
        return converts

    target = Target("test", lambda node: isinstance(node, ir.Relu))
    runs = optimize(function, GlowConfig(), target, Journal(), precision=precision)
    changes = [(run.stage, run.name, run.nodes_after) for run in runs if run.fired]
    tidied_in = "fp16" if converts else "after lowering"
    assert changes == [
        ("lower", "Lower", 3),
        ("precision", "SettlePrecision", 5),
        (tidied_in, "OptimizeClips", 4),
    ]
    assert runs[-1].entry == 219


def test_a_run_says_what_it_changed_and_cost(compiled):
    result = compiled(SANDWICH)
    [run] = [run.to_dict() for run in result.runs if run.fired]
    assert run.pop("seconds") > 0
    assert run == {
        "name": "SinkCode",
        "stage": "default",
        "entry": 10,
        "fired": {"sink_transposes_of_operands": 1, "merge_transposes": 1},
        "nodes_before": 4,
        "nodes_after": 2,
    }
    assert (result.shape, result.acted, result.files) == ("Relu(x)", set(), [])


@pytest.mark.parametrize(
    ("key", "value", "shape"),
    [
        ("pipeline.optimize", False, UNTOUCHED),
        ("pipeline.disable", "CSE,sinkcode", UNTOUCHED),
        ("pipeline.disable", "all", UNTOUCHED),
        ("pipeline.stop_after", 9, UNTOUCHED),
        ("pipeline.stop_after", 10, "Relu(x)"),
    ],
)
def test_flags_leave_passes_out(compiled, key, value, shape):
    result = compiled(SANDWICH, {key: value})
    assert result.shape == shape
    assert key in result.acted or shape != UNTOUCHED


@pytest.mark.parametrize(
    "flags",
    [
        {"pipeline.disable": "FoldDilatedConv"},
        {"pipeline.stop_after": 999},
        {"pipeline.mode": "train"},
        {"generic.sink_tanh_below_concat": True},
        {"generic.disable_layout_verifying": True},
        {"pipeline.hoist_tanh_above_split": True},
        {"pipeline.log": "QuantizeSwish"},
    ],
)
def test_a_flag_that_made_no_difference_claims_none(compiled, flags):
    assert not compiled(SANDWICH, flags).acted


def test_lowering_and_its_dce_run_whatever_is_left_out(compiled):
    function = function_of(ir.Relu(x(2)))
    function.add(ir.Exp(function.inputs[0]))
    result = compiled(function, {"pipeline.disable": "all"}, Target("test", lambda node: True))
    assert result.function.count_kinds() == {"Max": 1, "Splat": 1, "Save": 1}


def test_training_skips_what_is_for_inference(compiled):
    result = compiled(T(weights(2, 3)), {"pipeline.mode": "train", "pipeline.disable": "ConstantFold"})
    assert result.shape == "Transpose(C)"
    assert "pipeline.mode" in result.acted


def test_a_file_replaces_the_main_pipeline(compiled, only):
    result = compiled(ir.MatMul(SANDWICH, weights(3, 2)), only(Entry("ConvertMatMulToFullyConnected")))
    assert result.shape == f"FullyConnected({UNTOUCHED}, C, Splat)"
    assert "pipeline.file" in result.acted


def test_checked_settings_outlast_the_file(only, tmp_path):
    config, function = GlowConfig(only(Entry("SinkCode"))), function_of(SANDWICH)
    settings = check_settings(config, PLAIN)
    (tmp_path / "p.yaml").unlink()
    optimize(function, config, PLAIN, Journal(), settings)
    assert shape_of(function) == "Relu(x)"
    with pytest.raises(SettingsError, match=r"cannot read .*p\.yaml"):
        check_settings(config, PLAIN)


@pytest.mark.parametrize(
    ("convergence", "rounds"), [(Convergence.ONE_PASS, 1), (Convergence.UNTIL_FIXED_POINT, 4)]
)
def test_a_fixed_point_repeats_until_nothing_changes(compiled, only, install, convergence, rounds):
    def drop_one_relu(context):
        return len(
            [context.function.replace(each, each.input) for each in context.function.of_kind(ir.Relu)[:1]]
        )

    install("EmptyPass", step=drop_one_relu)
    result = compiled(ir.Relu(ir.Relu(ir.Relu(x(2)))), only(Entry("EmptyPass", convergence)))
    assert sum(run.name == "EmptyPass" for run in result.runs) == rounds


@pytest.mark.parametrize(("mode", "seen"), [(DceMode.BEFORE_PASS, 0), (DceMode.NONE, 1)])
def test_dce_comes_before_a_pass_that_asks_for_it(compiled, only, install, mode, seen):
    counts = []
    install("CSE", step=lambda context: len(context.function.add(ir.Exp(context.function.inputs[0]))))
    install("EmptyPass", step=lambda context: counts.append(len(context.function.unused())) or 0)
    compiled(x(2), only(Entry("CSE"), Entry("EmptyPass", dce=mode)))
    assert counts == [seen]


def test_a_pass_that_never_settles_is_stopped(compiled, install):
    def again(context):
        [relu] = context.function.of_kind(ir.Relu)
        return len(context.function.replace(relu, replace(relu)))

    install("SinkCode", step=again)
    with pytest.raises(ir.GraphError, match="SinkCode still changes the graph after 1,000 rounds"):
        compiled(ir.Relu(x(2)))
    install("SinkCode", ir.Relu, lambda node, context: replace(node))
    with pytest.raises(ir.GraphError, match=r"SinkCode .* after 1,000 rounds"):
        compiled(ir.Relu(x(2)))


@pytest.mark.parametrize("wrong", [lambda node: T(node.input), lambda node: ir.Add(node, y(1))])
def test_a_pass_that_makes_a_wrong_node_is_named_at_once(compiled, install, wrong):
    install("HoistCode", ir.Relu, lambda node, context: wrong(node))
    with pytest.raises(
        ir.GraphError, match=r"the pass HoistCode broke the graph: .*'act'.*disable=HoistCode"
    ):
        compiled(ir.Relu(x(2, 3)).named("act"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "one of the passes SinkCode, HoistCode broke the graph.*verify_after=all"),
        ({"pipeline.verify_after": "all"}, "the pass HoistCode broke the graph"),
        ({"pipeline.verify_before": "HoistCode,SinkReshapes"}, "the pass HoistCode broke the graph"),
    ],
)
def test_a_pass_that_corrupts_the_graph_is_found_by_verifying(compiled, install, flags, message):
    def corrupt(context):
        context.function.of_kind(ir.Relu)[0].name = "x"
        return int("x" not in done and not done.append("x"))

    done = []
    install("HoistCode", step=corrupt)
    with pytest.raises(ir.GraphError, match=message):
        compiled(SANDWICH, flags)


def test_dumps_show_the_graph_around_each_round(compiled, tmp_path):
    flags = {"pipeline.dump_before": "SinkCode", "pipeline.dump_after": "SinkCode", "pipeline.stop_after": 10}
    result = compiled(function_of(SANDWICH, name="../up"), flags)
    assert result.files == [
        f"_up_{side}Pass_SinkCode_n10_{n}.dot" for n in (0, 1) for side in ("Pre", "Post")
    ]
    assert ["Transpose" in (tmp_path / name).read_text() for name in result.files] == [
        True,
        False,
        False,
        False,
    ]
    assert {"pipeline.dump_before", "pipeline.dump_after"} <= result.acted


def test_the_log_has_a_start_and_a_finish(compiled, caplog):
    with caplog.at_level(logging.INFO, "glowcfg"):
        compiled(SANDWICH, {"pipeline.log": "SinkCode", "pipeline.stop_after": 10})
    assert len(caplog.messages) == 4
    assert caplog.messages[0] == "10. SinkCode starts on 4 nodes (default)"
    assert caplog.messages[1].endswith("sink_transposes_of_operands x1, merge_transposes x1")


def test_the_compilation_log_replays_to_the_final_graph(compiled, tmp_path):
    result = compiled(SANDWICH, {"debug.dump_compilation_log": True})
    log = json.loads((tmp_path / "f_compilation_log.json").read_text())
    nodes = {node["name"]: node["kind"] for node in log["nodes"]}
    for run in log["passes"]:
        nodes = {name: kind for name, kind in nodes.items() if name not in run["deleted"]}
        nodes |= {node["name"]: node["kind"] for node in run["created"]}
    assert nodes == {node.name: node.kind for node in result.function}
    assert (log["version"], result.acted) == ("v1.0.0", {"debug.dump_compilation_log"})


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ({}, "Abs(x)"),
        ({"pipeline.stop_after": 220}, "Abs(x)"),
        ({"pipeline.stop_after": 219}, "Relu(x)"),
        ({"pipeline.disable": "Own"}, "Relu(x)"),
        ({"pipeline.optimize": False}, "Relu(x)"),
    ],
)
def test_a_backends_own_passes_obey_the_same_flags(compiled, install, flags, shape):
    install("Own", ir.Relu, lambda node, context: ir.Abs(node.input))
    assert compiled(ir.Relu(x(2)), flags, Target("test", own_passes=("Own",))).shape == shape


def test_tanh_moves_under_its_flags(compiled):
    joined, whole = cat(0, ir.Tanh(x(2)), ir.Tanh(y(2))), x(4)
    assert compiled(joined).shape == "Concat(Tanh(x), Tanh(y))"
    result = compiled(joined, {"generic.sink_tanh_below_concat": True})
    assert (result.shape, result.acted) == ("Tanh(Concat(x, y))", {"generic.sink_tanh_below_concat"})
    halves = ir.Add(*(ir.Tanh(cut(whole, 0, start, 2)) for start in (0, 2)))
    assert compiled(halves, {"pipeline.hoist_tanh_above_split": True}).acted == {
        "pipeline.hoist_tanh_above_split"
    }


def test_a_wrong_layout_is_refused_unless_verifying_is_off(compiled):
    wrong = conv(replace(x(1, 3, 3, 2), layout="NCHW").named("x"))
    with pytest.raises(ir.GraphError, match=r"expects the layout 'NHWC'.*disable_layout_verifying=true"):
        compiled(wrong)
    assert compiled(wrong, {"generic.disable_layout_verifying": True}).acted == {
        "generic.disable_layout_verifying"
    }


@pytest.mark.parametrize(
    "flag", ["disable", "verify_before", "verify_after", "dump_before", "dump_after", "log"]
)
def test_a_misspelt_pass_gets_a_suggestion(flag):
    with pytest.raises(SettingsError, match=rf"pipeline.{flag}: .* ConstFold. Did you mean ConstantFold\?"):
        check_settings(GlowConfig({f"pipeline.{flag}": "CSE,ConstFold"}), PLAIN)


def test_lowering_cannot_be_disabled():
    with pytest.raises(SettingsError, match="cannot hold Lower"):
        check_settings(GlowConfig({"pipeline.disable": "Lower"}), PLAIN)
