"""The random operators: their distributions, and which runs draw alike."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import glowcfg
from glowcfg.engine.commands.main import main
from tests.engine.onnx.support import (
    INTERPRETER,
    assert_close,
    compiled,
    configuration,
    floats,
    normal,
    one_node,
    oracle,
    parse,
    refusal,
    run,
)

MANY = 40_000
NOISY = parse("""noisy (float[N, 8] x) => (float[N, 8] y, float[2, 8] z) {
    a = RandomNormalLike(x)  b = RandomNormalLike(x)  d = Sub(a, b)  y = Add(x, d)
    z = RandomUniform <shape = [2, 8]> ()
}""")
ZEROS = {"x": np.zeros((3, 8), np.float32)}


def distance(ours, theirs):
    """Kolmogorov and Smirnov's. For MANY draws of one distribution, it passes 0.015 in one case of 4,000."""
    ours, theirs = np.sort(ours, None), np.sort(theirs, None)
    shares = (np.searchsorted(each, [ours, theirs], "right") / each.size for each in (ours, theirs))
    return np.abs(next(shares) - next(shares)).max()


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("RandomNormal", [], {"shape": (MANY,)}),
        (
            "RandomNormal",
            [],
            {"shape": (2, MANY // 2), "mean": 3.0, "scale": 0.5, "dtype": TensorProto.DOUBLE},
        ),
        ("RandomUniform", [], {"shape": (MANY,), "low": -2.0, "high": 5.0}),
        ("RandomNormalLike", [np.zeros(MANY, np.int64)], {"dtype": TensorProto.FLOAT}),
        ("RandomUniformLike", [np.zeros(MANY)], {}),
        ("Multinomial", [floats([0, 1, -np.inf, 2, -np.inf])], {"sample_size": MANY}),
        ("Dropout", [np.ones(MANY, np.float32), np.float32(0.2), np.True_], {}),
        ("Dropout", [np.ones(MANY, np.float32), None, np.True_], {}),
    ],
)
def test_the_distribution_is_that_of_onnx_runtime(op_type, operands, attributes):
    model, inputs = one_node(op_type, *operands, seed=1 if op_type == "Dropout" else 1.0, **attributes)
    (ours,), (theirs,) = run(model, inputs), oracle(model, inputs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert distance(ours, theirs) < 0.015
    assert abs(np.corrcoef(ours.ravel()[1:], ours.ravel()[:-1])[0, 1]) < 0.02
    assert_close(run(model, inputs, *INTERPRETER), [ours])


def test_bernoulli_gives_one_with_the_given_chance():
    """ONNX Runtime follows ONNX's function body, which has the comparison the wrong way round."""
    (ones,) = run(*one_node("Bernoulli", np.full(MANY, 0.3, np.float32), dtype=TensorProto.INT32))
    assert ones.dtype == np.int32
    assert ones.mean() == pytest.approx(0.3, abs=0.01)


def test_the_ends_of_the_ranges():
    (halves,) = run(*one_node("RandomUniformLike", np.zeros(MANY, np.float16)))
    assert 0 <= halves.min() <= halves.max() < 1
    chances = np.tile(floats(0, 1), MANY)
    for settings in ((), ("fp16=clip",)):
        np.testing.assert_array_equal(run(*one_node("Bernoulli", chances), *settings)[0], chances)


@pytest.mark.parametrize("setting", ["cpu.isa=generic", "cpu.threads=2", "pipeline=none"])
def test_the_draws_do_not_depend_on_how_they_are_computed(setting):
    inputs = {"x": normal(4099, 8)}
    assert_close(run(NOISY, inputs, setting), run(NOISY, inputs, *INTERPRETER))


def test_runs_differ_in_a_sequence_that_the_seed_fixes():
    def sequence(seed):
        network = compiled(NOISY, f"runtime.seed={seed}")
        network.prepare(ZEROS)
        runs = [network.run(ZEROS), network.submit(ZEROS).result(), network.run(ZEROS)]
        return [each[name].tobytes() for each in runs for name in "yz"]

    assert sequence(1) == sequence(1)
    assert len({*sequence(0), *sequence(1), *sequence(2**64 - 1)}) == 18


def test_the_key_is_not_among_the_inputs_that_users_see():
    network = glowcfg.compile(NOISY, configuration(), dims={"N": 3})
    assert (
        list(network.inputs)
        == list(network.report["inputs"])
        == list(network.seeded_inputs({"N": 3}))
        == ["x"]
    )


def test_equal_nodes_draw_apart_unless_they_have_one_seed():
    assert run(NOISY, ZEROS)[0].all()
    model = parse("""g (float[8] x) => (float[8] y) {
        a = RandomNormalLike <seed = 3.0> (x)  b = RandomNormalLike <seed = 3.0> (x)  y = Sub(a, b)
    }""")
    inputs = {"x": normal(8)}
    assert_close(run(model, inputs), oracle(model, inputs))


REPEATED = {
    "Loop": """g (float[N, 8] x) => (y) <int64 n = {3}, bool go = {1}> {
        y = Loop(n, go) <body = b (int64 i, bool c) => (bool d, r) {
            d = Identity(c)  r = RandomUniform <shape = [8]> () }>
    }""",
    "a Loop that values end": """g (float[N, 8] x) => (y) <float three = {3}, bool go = {1}> {
        top = ReduceMax <keepdims = 0> (x)  sum = Add(top, three)  n = Cast <to = 7> (sum)
        y = Loop(n, go) <body = b (int64 i, bool c) => (bool d, r) {
            d = Identity(c)  r = RandomUniform <shape = [8]> () }>
    }""",
    "Scan": """g (float[N, 8] x) => (y) {
        y = Scan(x) <num_scan_inputs = 1, body = b (float[8] row) => (r) { r = RandomUniformLike(row) }>
    }""",
    "functions": """g (float[N, 8] x) => (y) {
            a = test.Two(x)  b = test.Two(x)  y = Concat <axis = 0> (a, b) }
        <domain: "test", opset_import: ["": 21, "test": 1]>
        Two (x) => (y) { a = test.One(x)  b = test.One(x)  y = Concat <axis = 0> (a, b) }
        <domain: "test", opset_import: ["": 21]> One (x) => (y) { y = RandomUniformLike(x) }""",
    "If": """g (float[N, 8] x) => (y) {
        top = ReduceMax <keepdims = 0> (x)  c = Cast <to = 9> (top)
        y = If(c) <then_branch = a () => (t) { t = Neg(x) },
                   else_branch = b () => (e) { e = RandomUniformLike(x) }>
    }""",
    "a shape that is drawn": """g (float[N, 8] x) => (y) {
        u = RandomUniform <shape = [40]> ()  r = Round(u)  c = Cast <to = 9> (r)  y = Compress(u, c)
    }""",
}


@pytest.mark.parametrize("form", REPEATED)
def test_each_trip_and_call_draws_anew(form):
    model = parse(REPEATED[form])
    network = compiled(model)
    values = np.concatenate([network.run(ZEROS)["y"].ravel() for _ in range(2)])
    assert len(set(values)) == len(values) > 20
    assert glowcfg.check(model, configuration("runtime.seed=5"), inputs=[ZEROS, ZEROS]).ok


@pytest.mark.parametrize("settings", [(), ("runtime.seed=9",), ("runtime.seed=9", "fp16=clip")])
def test_check_gives_both_sides_the_same_draws(settings):
    assert glowcfg.check(NOISY, configuration(*settings), inputs=[ZEROS, ZEROS], by_node=True).ok


def test_a_model_whose_shapes_depend_on_its_draws_is_profiled():
    model = parse("""g (float[N, 8] x) => (float y) {
        noise = RandomNormalLike(x)  kept = Less(x, noise)  places = NonZero(kept)
        column = Cast <to = 1> (places)  more = RandomUniformLike(column)  y = ReduceSum <keepdims = 0> (more)
    }""")
    assert [step.kernel for step in glowcfg.profile(model, inputs=ZEROS, seconds=0).steps].count(
        "random"
    ) == 2


def test_a_record_replays_exactly(tmp_path):
    onnx.save(NOISY, path := tmp_path / "noisy.onnx")
    assert not main(["run", str(path), "runtime.seed=4", "--dim", "N=3", "--out", str(tmp_path)])
    assert json.loads((tmp_path / "record.json").read_text())["report"]["inert_flags"] == []
    assert glowcfg.replay(tmp_path / "record.json").identical
    assert not glowcfg.replay(tmp_path / "record.json", ["runtime.seed=5"]).identical


def saved(tmp_path, *settings):
    glowcfg.compile(NOISY, configuration(*settings), dims={"N": 3}, out=tmp_path)
    [path] = tmp_path.iterdir()
    return path


@pytest.mark.parametrize("setting", ["onnxifi.save_model=true", "onnxifi.save_dag=true"])
def test_a_saved_model_draws_as_the_original_does(tmp_path, setting):
    path = saved(tmp_path, setting)
    original, loaded = compiled(NOISY, "runtime.seed=2"), compiled(path, "runtime.seed=2")
    for _ in range(2):
        assert_close(list(loaded.run(ZEROS).values()), list(original.run(ZEROS).values()))
    assert glowcfg.check(path, configuration("runtime.seed=2"), inputs=ZEROS).ok


def test_a_standard_export_stays_random(tmp_path):
    network = compiled(saved(tmp_path, "onnxifi.save_model=true", "generic.use_custom_ops_for_export=false"))
    assert list(network.inputs) == ["x"]
    assert (network.run(ZEROS)["y"] != network.run(ZEROS)["y"]).all()


def test_one_that_no_key_reaches_is_refused():
    model = parse("""g (float[2] x) => (y) {
        s = SequenceConstruct(x, x)
        t = SequenceMap(s) <body = b (float[2] e) => (float[2] r) { r = RandomNormalLike(e) }>
        y = ConcatFromSequence <axis = 0> (t)
    }""")
    assert "not supported inside SequenceMap" in refusal(model)
