"""A loop that values decide ends with an error before it hangs or takes the host's memory."""

import tracemalloc

import numpy as np
import pytest

import glowcfg
from glowcfg.engine.onnx.operators.sequences import HeldSequence
from glowcfg.engine.runtime import loop_limits
from tests.effects.table import model
from tests.engine.runtime.support import config

ROW = np.arange(256, dtype=np.float32)  # 1 KiB
ENDLESS = 2**63 - 1  # the trip count that torch gives a while loop


def scanning(condition, count="n"):
    """Scans out `x` on every trip."""
    text = f"""m (int64 n, int64 last, bool starts, float[256] x) => (float[T, 256] y) {{
        [rows] y = Loop ({count}, starts) <body = trip (int64 i, bool go) => (bool on, float[256] row) {{
            on = {condition}  row = Neg (x)
        }}>
    }}"""
    return model(text, yes=np.array(True))


def run(source, settings=None, **inputs):
    network = glowcfg.compile(source, config(settings or {}))
    given = {"n": ENDLESS, "last": ENDLESS, "starts": True, "x": ROW} | inputs
    return network.run({name: given[name] for name in network.inputs})["y"]


@pytest.fixture
def small_host(monkeypatch):
    """It leaves a loop 100 KiB."""
    monkeypatch.setattr(loop_limits, "usable_memory", lambda: 200 * 1024)


@pytest.mark.parametrize("condition", ["Identity (go)", "Identity (yes)", "Less (n, last)"])
@pytest.mark.parametrize("count", [1_000_001, 2**31 - 1, 2**40])
def test_too_many_trips_are_an_error_by_default(condition, count):
    with pytest.raises(glowcfg.ModelError, match=r"'rows' \(Loop\).* 1,000,000 trips.*max_loop_trips"):
        run(scanning(condition), n=count)


@pytest.mark.parametrize("limit", [0, 50])
def test_a_loop_that_nothing_can_end_is_an_error_under_any_limit(limit):
    with pytest.raises(glowcfg.ModelError, match=r"'rows' \(Loop\): it never ends"):
        run(scanning("Identity (go)", '""'), {"runtime.max_loop_trips": limit})


def test_a_huge_trip_count_is_no_error_if_the_condition_ends_the_loop():
    np.testing.assert_array_equal(run(scanning("Less (i, last)"), last=4), [-ROW] * 5)
    assert len(run(scanning("Less (n, last)"), last=0)) == 1
    assert len(run(scanning("Identity (go)"), starts=False)) == 0


def test_the_size_of_what_is_carried_may_end_a_loop():
    text = """m (int64 n, int64 last, float[L] x) => (float[K] y) {
        y = Loop (n, "", x) <body = trip (int64 i, bool go, float[A] old) => (bool on, float[B] new) {
            new = Concat <axis = 0> (old, x)  length = Size (new)  on = Less (length, last)
        }>
    }"""
    assert len(run(model(text), last=1000)) == 1024


@pytest.mark.parametrize("inputs", [{"n": 7}, {"last": 6}], ids=["count", "condition"])
def test_the_limit_is_exact_and_holds_for_each_run_anew(inputs):
    given = {"n": ENDLESS, "last": ENDLESS, "starts": True, "x": ROW} | inputs
    network = glowcfg.compile(scanning("Less (i, last)"), config({"runtime.max_loop_trips": 7}))
    assert [len(network.run(given)["y"]) for _ in range(2)] == [7, 7]
    with pytest.raises(glowcfg.ModelError, match="more than 6 trips"):
        run(scanning("Less (i, last)"), {"runtime.max_loop_trips": 6}, **inputs)


def test_nested_loops_share_the_limit():
    text = """m (int64 n) => (int64[A, B] y) {
        y = Loop (n, "") <body = outer (int64 i, bool go) => (bool on, int64[B] row) {
            on = Identity (go)
            row = Loop (n, "") <body = inner (int64 j, bool still) => (bool more, int64 sum) {
                more = Identity (still)  sum = Add (i, j)
            }>
        }>
    }"""
    sums = run(model(text), {"runtime.max_loop_trips": 5 + 25}, n=5)
    np.testing.assert_array_equal(sums, np.add.outer(range(5), range(5)))
    with pytest.raises(glowcfg.ModelError, match="more than 29 trips"):
        run(model(text), {"runtime.max_loop_trips": 29}, n=5)


def test_rows_that_cannot_fit_are_an_error_before_they_are_made():
    with pytest.raises(glowcfg.ModelError, match=r"'rows' \(Loop\).* 1 PiB by trip 1,099,511,627,776"):
        run(scanning("Identity (go)"), {"runtime.max_loop_trips": 0}, n=2**40)


@pytest.mark.usefixtures("small_host")
def test_rows_are_counted_as_they_come_if_the_loop_may_end_early():
    assert len(run(scanning("Less (i, last)"), last=99)) == 100
    with pytest.raises(glowcfg.ModelError, match=r"101 KiB by trip 101, but a loop may hold 100 KiB"):
        run(scanning("Less (i, last)"))


def collecting(step):
    text = f"""m (int64 n, int64 last, float[256] x) => (float[K] y) {{
        first = SequenceConstruct (x)
        [rows] all = Loop (n, "", first) <body = trip (int64 i, bool go, seq(float[256]) old)
            => (bool on, seq(float[256]) new) {{
            on = Less (i, last)  row = Neg (x)  more = SequenceInsert (old, row)  new = {step} (more)
        }}>
        y = ConcatFromSequence <axis = 0> (all)
    }}"""
    return model(text)


@pytest.mark.usefixtures("small_host")
def test_a_sequence_counts_what_it_holds():
    assert len(run(collecting("SequenceErase"), last=500)) == 256
    with pytest.raises(glowcfg.ModelError, match=r"'rows' \(Loop\).* 101 KiB"):
        run(collecting("Identity"))


def test_appending_to_a_sequence_copies_nothing_and_changes_no_other():
    first = HeldSequence.of(ROW)
    longer = first.inserted(-ROW)
    other, turned = first.inserted(2 * ROW), longer.inserted(3 * ROW, np.array(0))
    assert longer.shared is first.shared
    held = [[array[1] for array in each.arrays] for each in (first, longer, other, turned, turned.erased())]
    assert held == [[1], [1, -1], [1, 2], [3, 1, -1], [3, 1]]
    assert first.at(np.array(-1))[1] == 1


def test_a_profile_gives_each_step_of_a_loop_once():
    inputs = {"n": ENDLESS, "starts": True, "x": ROW}
    short, long = (
        glowcfg.profile(scanning("Less (i, last)"), config(), inputs=inputs | {"last": last}, seconds=0)
        for last in (0, 30)
    )
    assert short.steps and [each.nodes for each in long.steps] == [each.nodes for each in short.steps]


def test_small_rows_take_little_more_memory_than_the_result():
    text = """m (int64 n) => (int64[N] y) {
        y = Loop (n, "") <body = trip (int64 i, bool go) => (bool on, int64 at) {
            on = Identity (go)  at = Neg (i)
        }>
    }"""
    network = glowcfg.compile(model(text), config())
    network.run({"n": 2})
    tracemalloc.start()
    try:
        result = network.run({"n": 3000})["y"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.tolist() == [-each for each in range(3000)] and peak < 5 * result.nbytes


def test_an_empty_tensor_is_not_split_into_countless_parts():
    text = """m (float[N, M] x, int64 n) => (int64 y) {
        [cut] parts = SplitToSequence (x)
        kept = Loop (n, "", parts) <body = trip (int64 i, bool go, seq(float[1, M]) old)
            => (bool on, seq(float[1, M]) new) { on = Identity (go)  new = Identity (old) }>
        y = SequenceLength (kept)
    }"""
    assert run(model(text), x=np.zeros((5, 0), np.float32), n=1) == 5
    with pytest.raises(glowcfg.ModelError, match=r"'cut' .* more than 1,000,000 parts"):
        run(model(text), x=np.zeros((2**40, 0), np.float32), n=1)


def test_countless_empty_slices_are_not_sorted():
    source = model("m (float[N, M] x) => (float[K, M] y) { y = Unique <axis = 0> (x) }")
    assert run(source, x=np.zeros((5, 0), np.float32)).shape == (1, 0)
    with pytest.raises(glowcfg.ModelError, match="too little free memory"):
        run(source, x=np.zeros((2**50, 0), np.float32))


def test_a_trip_count_must_be_an_integer():
    text = """m (float n) => (int64[N] y) {
        [rows] y = Loop (n, "") <body = trip (int64 i, bool go) => (bool on, int64 at) {
            on = Identity (go)  at = Neg (i)
        }>
    }"""
    with pytest.raises(glowcfg.ModelError, match=r"'rows' \(Loop\).*float"):
        run(model(text), n=np.float32("inf"))
