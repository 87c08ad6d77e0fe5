import pytest

import glowcfg
from glowcfg.engine.onnx.examples import cnn
from tests.effects.table import mlp, model
from tests.workflows.models import LARGE, concat_of_tanh, rms

SINKING = "generic.sink_tanh_below_concat"


@pytest.mark.parametrize(
    "settings",
    [[], ["onnxifi=interpreter"], ["preset=nnpi_fp16"], ["generic.num_devices=3", "runtime.cpu_memory=20"]],
    ids=str,
)
def test_a_profile_has_each_step_under_the_models_names(settings):
    profile = glowcfg.profile(mlp(), glowcfg.compose(settings), seconds=0)
    assert {name for step in profile.steps for name in step.nodes} - {"x"} == {"a", "ra", "b", "rb", "y"}
    assert sum(step.share for step in profile.steps) == pytest.approx(1)
    assert sum(step.ms for step in profile.steps) == pytest.approx(profile.total_ms)
    products = [step for step in profile.steps if step.gflops]
    assert [step.nodes[0] for step in products] == ["a", "b", "y"]
    for step in products:
        assert step.gflops * step.ms * 1e6 == pytest.approx(2 * 4 * 64 * 64)
        assert step.bytes >= 64 * 64 * 2
    assert {step.partition for step in profile.steps} == {
        each["name"] for each in profile.report["partitions"]
    }


def test_a_copy_for_the_next_partition_is_named_for_the_models_node(tmp_path):
    source = model("two (float[2, 2, 3] x) => (float[2, 6] y) { flat = Flatten (x)  y = Softmax (flat) }")
    (file := tmp_path / "parts.yaml").write_text("partitions: [{name: first, nodes: [flat]}, {name: rest}]")
    steps = glowcfg.profile(source, glowcfg.compose([f"runtime.partition_file={file}"]), seconds=0).steps
    assert [(step.kind, step.nodes) for step in steps if step.partition == "first"] == [("Save", ["flat"])]


def test_a_fused_step_names_all_its_nodes():
    steps = glowcfg.profile("example:cnn", seconds=0).steps
    assert {name for step in steps for name in step.nodes} <= {node.name for node in cnn().graph.node}
    assert any(step.nodes[0] == "conv2" and {"residual", "block"} <= {*step.nodes} for step in steps)


@pytest.mark.parametrize("settings", [[], [f"{SINKING}=true"]], ids=str)
def test_explain_compiles_both_ways_whichever_is_set(settings):
    result = glowcfg.explain(concat_of_tanh(), "glow_sink_tanh_below_concat", glowcfg.compose(settings))
    assert result.settings == (f"{SINKING}=false", f"{SINKING}=true")
    assert (result.a.nodes["Tanh"], result.b.nodes["Tanh"]) == (2, 1)
    assert "moved Tanh" in result.effect and result.identical


def test_explain_says_why_nothing_differs():
    result = glowcfg.explain(mlp(), "fp16.clip_to_fp16")
    assert "needs fp16.convert_to_fp16" in result.effect and result.a.nodes == result.b.nodes
    assert glowcfg.explain(mlp(), "generic.num_devices") is None


def test_explain_shows_partitions_and_a_side_that_is_refused():
    config = glowcfg.compose(["generic.num_devices=3", "runtime.cpu_memory=20"])
    result = glowcfg.explain(mlp(), "runtime.cpu_memory", config)
    assert (len(result.a.partitions), len(result.b.partitions)) == (1, 3)
    result = glowcfg.explain(mlp(), "generic.num_devices", config)
    assert "bytes" in result.a.refusal and result.b.refusal is None and not result.identical


def test_compare_gives_memory_and_errors():
    result = glowcfg.compare(rms(), glowcfg.compose([]), glowcfg.compose(["fp16=convert"]), inputs=LARGE)
    assert result.a.errors["y"].ok and result.b.errors["y"].relative == 1
    assert result.outputs["y"].absolute == pytest.approx(1.1314, abs=1e-4)
    result = glowcfg.compare(mlp(), glowcfg.compose([]), glowcfg.compose(["fp16=convert"]))
    assert result.a.bytes - result.b.bytes == 3 * 64 * 64 * 2


def test_a_refusal_that_both_sides_share_is_raised():
    with pytest.raises(glowcfg.InputError, match="missing"):
        glowcfg.explain(rms(), SINKING, inputs={})
