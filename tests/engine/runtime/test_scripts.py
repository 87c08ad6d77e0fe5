"""Shapes, branches and loops that depend on values."""

import numpy as np
import pytest

import glowcfg
from glowcfg.engine.backends.cpu.selection import find_non_zero, group_equals, suppress_overlaps
from glowcfg.engine.diagnosis.trace import Trace
from glowcfg.engine.onnx.operators.selection import SELECTIONS, suppressed
from glowcfg.engine.runtime import program_of
from tests.effects.table import model, normal
from tests.engine.runtime.support import INTERPRETER, config, devices
from tests.engine.runtime.test_varying_shapes import ONE, ZERO, assert_like_onnxruntime, compiles

NONE, STEP = np.array(0), np.array(1)


def detector():
    text = """detector (float[1, 30, 8] x) => (int64[K, 3] kept, float[K, 4] found) {
        h = MatMul (x, w)  s = Sigmoid (h)  boxes, turned = Split <axis = 2> (s, parts)
        scores = Transpose <perm = [0, 2, 1]> (turned)
        kept = NonMaxSuppression <center_point_box = 1> (boxes, scores, most, overlap, least)
        which = Gather <axis = 1> (kept, last)  all = Squeeze (boxes, zero)  found = Gather (all, which)
    }"""
    limits = {"most": np.array([9]), "overlap": np.float32([0.3]), "least": np.float32([0.9])}
    return model(text, w=normal(8, 7), parts=np.array([4, 3]), last=np.array(2), zero=ZERO, **limits)


@pytest.mark.parametrize("settings", [{}, INTERPRETER, devices(2, 0)])
def test_a_detector_is_not_compiled_again_for_other_images(settings):
    images = [{"x": normal(1, 30, 8, seed=seed)} for seed in range(12)]
    network = assert_like_onnxruntime(detector(), images, settings)
    assert len({len(network.run(image)["kept"]) for image in images}) > 3
    assert compiles(network) == 2 and network.report["numpy_steps"] == network.report["shaping_inputs"] == []
    assert network.run({"x": np.zeros((1, 30, 8), "f")})["found"].shape == (0, 4)
    assert network.submit(images[0]).result()["kept"].tolist() == network.run(images[0])["kept"].tolist()


def test_the_tools_take_a_model_with_cuts():
    inputs = {"x": normal(1, 30, 8)}
    assert glowcfg.check(detector(), config(), inputs=inputs).ok
    assert glowcfg.profile(detector(), config(), inputs=inputs)
    network = glowcfg.compile(detector(), config({"fp16.convert_to_fp16": True}), strict=True)
    network.run(inputs)
    assert network.report["nodes"]["ConvertTo"] and len(network.report["partitions"]) == 2


@pytest.mark.parametrize("seed", range(40))
def test_suppression_in_c_chooses_as_the_reference_does(seed):
    random = np.random.default_rng(seed)
    images, classes, count = random.integers([1, 1, 0], [3, 4, 60])
    boxes = random.integers(0, 8, (images, count, 4)).astype("f")  # with ties, and some without area
    scores = random.choice([0.1, 0.5, 0.7, 0.9, np.nan, np.inf, -np.inf], (images, classes, count)).astype(
        "f"
    )
    boxes[random.random(boxes.shape) < 0.02] = random.choice([np.nan, np.inf])
    limits = (
        np.array([random.choice([-1, 0, 3, 2**63 - 1])]),
        np.float32([random.random()]),
        np.float32([0.1]),
    )
    operands = boxes, scores, *limits[: 1 + seed % 3]
    with np.errstate(invalid="ignore"):
        ours = suppressed(*operands, center_point_box=seed % 2, choose=suppress_overlaps)
        np.testing.assert_array_equal(ours, suppressed(*operands, center_point_box=seed % 2))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("dims", [(), (0,), (3, 0, 2), (1000,), (7, 1), (4, 5, 6)])
def test_non_zero_and_unique_in_c_agree_with_numpy(dims, dtype):
    random = np.random.default_rng(len(dims))
    odd = [-0.0, np.nan, -np.nan, np.inf] if dtype.startswith("f") else []
    x = random.choice([*[0] * 40, *range(1, 90), *odd * 5], dims).astype(dtype).T
    np.testing.assert_array_equal(find_non_zero(x), np.nonzero(np.atleast_1d(x)))
    ours = SELECTIONS["Unique"](x, sorted=1, group=group_equals)
    for found, expected in zip(ours, np.unique(x.ravel(), True, True, True), strict=True):
        np.testing.assert_array_equal(found, expected)
    assert (np.diff(SELECTIONS["Unique"](x, sorted=0, group=group_equals)[1]) > 0).all()


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("float[K] y", "at = NonZero (r)  flat = Squeeze (at, zero)  y = Gather (x, flat)"),
        ("float[K] y", "is = Cast <to = 9> (r)  kept = Compress (x, is)  y = Exp (kept)"),
        ("float[K] y, int64[N] back", "whole = Round (r)  u, first, back, n = Unique (whole)  y = Neg (u)"),
        ("int64[K] y", "top = ArgMax <keepdims = 0> (x)  y = Range (none, top, step)"),
        ("float[K] y", "top = ArgMax (x)  y = Slice (x, zero, top)"),
        ("float[K, L] y", "top = ArgMax (x)  to = Concat <axis = 0> (top, one)  y = Expand (x, to)"),
        ("float[K] y, int64[K] i", "top = ArgMax (x)  y, i = TopK (x, top)"),
    ],
)
def test_a_size_that_follows_from_values_needs_no_compile(outputs, body):
    source = model(
        f"m (float[N] x) => ({outputs}) {{ r = Relu (x)  {body} }}", zero=ZERO, one=ONE, none=NONE, step=STEP
    )
    batches = [{"x": normal(20 + seed, seed=seed)} for seed in range(10)]
    for seed, batch in enumerate(batches):
        batch["x"][2 + seed] = 5 + seed
    network = assert_like_onnxruntime(source, batches)
    assert compiles(network) == 2
    network.run({"x": -np.ones(4, "f")})


def test_a_selection_that_follows_from_a_size_needs_no_compile():
    text = """m (float[N] x) => (float[1, N] y) {
        n = Shape (x)  ones = ConstantOfShape <value = int64[1] {1}> (n)
        places = NonZero (ones)  y = Gather (x, places)
    }"""
    assert compiles(assert_like_onnxruntime(model(text), [{"x": normal(n)} for n in range(2, 8)])) == 2


def test_a_shape_that_is_an_input_needs_no_compile():
    source = model("m (float[N] x, int64[2] to) => (float[A, B] y) { r = Reshape (x, to)  y = Softmax (r) }")
    batches = [
        {"x": normal(rows * columns), "to": np.array([rows, -1])} for rows in (2, 5) for columns in (3, 4)
    ]
    network = assert_like_onnxruntime(source, batches)
    assert compiles(network) == 1
    with pytest.raises(glowcfg.ModelError, match=r"20 elements cannot take the shape \[3, -1\]"):
        network.run({"x": normal(20), "to": np.array([3, -1])})


def test_a_decoder_with_a_switch_for_its_cache_has_a_plan_for_each_side():
    text = """m (float[S, 4] x, float[P, 4] past, bool[1] use_cache) => (float[T, 4] present) {
        present = If (use_cache) <
            then_branch = cached () => (float[T, 4] a) { k = MatMul (x, w)  a = Concat <axis = 0> (past, k) },
            else_branch = first () => (float[T, 4] b) { b = MatMul (x, w) }>
    }"""
    prompts = [{"x": normal(n, 4), "past": normal(0, 4), "use_cache": np.array([False])} for n in (3, 5)]
    tokens = [{"x": normal(1, 4), "past": normal(n, 4), "use_cache": np.array([True])} for n in range(3, 9)]
    assert compiles(assert_like_onnxruntime(model(text, w=normal(4, 4)), [*prompts, *tokens, *prompts])) == 2


def test_a_branch_on_a_computed_value_runs_compiled_code():
    text = """m (float[N] x) => (float[K] y) {
        total = ReduceSum <keepdims = 0> (x)  is_up = Greater (total, level)
        z = If (is_up) <
            then_branch = up () => (float[K] a) {
                at = NonZero (x)  f = Cast <to = 1> (at)  a = Squeeze (f, zero)
            },
            else_branch = down () => (float[K] b) { b = Mul (x, total) }>
        y = Neg (z)
    }"""
    batches = [{"x": normal(5 + seed, seed=seed)} for seed in range(12)]
    network = assert_like_onnxruntime(model(text, level=np.float32(0), zero=ZERO), batches)
    assert compiles(network) == 4


def doubling():
    text = """m (float[N] x, int64 most) => (float[K] y, float[T] peaks) {
        top = ReduceMax <keepdims = 0> (x)  starts = Less (top, limit)
        y, peaks = Loop (most, starts, x) <body = trip (int64 i, bool go, float[L] v)
            => (bool on, float[M] next, float peak) {
            twice = Add (v, v)  next = Concat <axis = 0> (twice, tail)
            peak = ReduceMax <keepdims = 0> (next)  on = Less (peak, limit)
        }>
    }"""
    return model(text, limit=np.float32(1000), tail=np.float32([0]))


def test_a_loop_ends_when_its_values_say_so_and_may_grow_what_it_carries():
    batches = [
        {"x": np.full(3, first, "f"), "most": np.array(most)} for first in (1e-3, 1, 600) for most in (2, 50)
    ]
    network = assert_like_onnxruntime(doubling(), batches)
    assert compiles(network) == 2
    x = np.full(3, 2000, "f")
    outputs = network.run({"x": x, "most": np.array(5)})
    assert outputs["peaks"].shape == (0,) and outputs["y"].tolist() == x.tolist() and outputs["y"] is not x


def test_a_loop_that_depends_on_values_is_not_bound_by_the_limit_on_unrolling():
    text = """m (int64 n) => (int64 total) {
        total = Loop (n, "", none) <body = trip (int64 i, bool go, int64 sum) => (bool on, int64 more) {
            on = Identity (go)  more = Add (sum, i)
        }>
    }"""
    assert glowcfg.compile(model(text, none=NONE), config()).run({"n": 10_500})["total"] == sum(range(10_500))


@pytest.mark.parametrize("settings", [{}, INTERPRETER])
@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_cell_takes_any_length(kind, gates, settings):
    text = f"""m (float[T, B, 5] x, int32[B] lengths) => (float[T, 2, B, 6] y, float[2, B, 6] last) {{
        y, last = {kind} <hidden_size = 6, direction = "bidirectional"> (x, w, r, b, lengths)
    }}"""
    rows = 6 * gates
    source = model(text, w=normal(2, rows, 5), r=normal(2, rows, 6, seed=1) / 3, b=normal(2, 2 * rows))
    batches = [{"x": normal(n, 3, 5), "lengths": np.int32([n, 1, n - 1])} for n in (2, 3, 6, 7, 40)]
    network = assert_like_onnxruntime(source, batches, settings)
    assert compiles(network) == 1 and network.report["nodes"]["Recurrence"] == 2
    assert glowcfg.check(source, config(settings), inputs=batches[1]).ok


def cell_between_products(kind, dtype="float"):
    text = f"""m ({dtype}[T, B, 5] x) => ({dtype}[T, 2, B, 3] y, {dtype}[2, B, 3] z) {{
        [cell] all, last = {kind} <hidden_size = 6, direction = "bidirectional"> (x, w, r)
        y = MatMul (all, v)  z = MatMul (last, v)
    }}"""
    rows = 6 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    weights = {"w": normal(2, rows, 5) / 2, "r": normal(2, rows, 6, seed=1) / 4, "v": normal(6, 3)}
    return model(
        text, **{name: each.astype("f2" if dtype == "float16" else "f") for name, each in weights.items()}
    )


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        ("float", {"fp16.convert_to_fp16": True, "fp16.clip_to_fp16": True}),
        ("float", {"fp16.convert_to_fp16": True, "fp16.keep_fp32": ["cell"]}),
        ("float16", {}),
        ("float16", {"fp16.convert_to_fp16": True}),
    ],
)
def test_a_cell_in_float16_takes_any_length_and_rounds_as_if_unrolled(kind, dtype, settings):
    source = cell_between_products(kind, dtype)
    network = glowcfg.compile(source, config(settings))
    for length in (3, 2):
        inputs = {"x": normal(length, 2, 5).astype(network.inputs["x"].dtype)}
        outputs = network.run(inputs)
    unrolled = glowcfg.compile(source, config(settings), dims={"T": 2, "B": 2}).run(inputs)
    assert compiles(network) == 1
    for name in "yz":
        assert np.mean(outputs[name] == unrolled[name]) > 0.9


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_cell_under_int8_takes_any_length(kind, tmp_path):
    source, x, profile = cell_between_products(kind), normal(9, 4, 5), str(tmp_path / "profile.yaml")
    batches = [{"x": x[:length]} for length in (9, 5, 4)]
    profiling = glowcfg.compile(source, config({"quantization.dump_profile": profile}))
    for batch in batches:
        profiling.run(batch)
    settings = {"quantization.load_profile": profile}
    network = assert_like_onnxruntime(source, batches, settings, 0.05)
    assert compiles(network) == 1
    assert "stayed float" not in network.report["effects"]["quantization.load_profile"]
    assert glowcfg.check(source, config(settings), inputs={"x": x}, tolerance=0.05, by_node=True).ok


def test_float16_reaches_a_cell_whose_length_a_later_node_fixes():
    text = """m (float[T, 1, 5] x) => (float[24] y) {
        all = RNN <hidden_size = 6> (x, w, r)  y = Reshape (all, flat)
    }"""
    source = model(text, w=normal(1, 6, 5), r=normal(1, 6, 6) / 3, flat=np.array([24]))
    settings = {"fp16.convert_to_fp16": True, "fp16.keep_fp32": ["Tanh"]}
    network = assert_like_onnxruntime(source, [{"x": normal(4, 1, 5)}], settings, 1e-2)
    assert network.report["why_fixed"][0].endswith("needs its sizes to be fixed")


@pytest.mark.parametrize(
    "body",
    [
        """last, y = Scan <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
            body = trip (float[4] state, float[4] row) => (float[4] next, float[4] out) {
                mixed = MatMul (state, w)  sum = Add (mixed, row)  next = Tanh (sum)  out = Neg (next)
            }> (first, x)""",
        """n = Shape <end = 1> (x)  trips = Squeeze (n)
        last, y = Loop (trips, "", first) <body = trip (int64 i, bool go, float[4] state)
            => (bool on, float[4] next, float[4] out) {
            on = Identity (go)  row = Gather (x, i)  mixed = MatMul (state, w)
            next = Add (mixed, row)  out = Neg (next)
        }>""",
    ],
)
def test_a_loop_over_an_axis_takes_any_length(body):
    source = model(
        f"m (float[T, 4] x) => (float[4] last, float[A, B] y) {{ {body} }}",
        w=normal(4, 4) / 3,
        first=normal(4),
    )
    assert compiles(assert_like_onnxruntime(source, [{"x": normal(n, 4)} for n in range(2, 9)])) == 1


@pytest.mark.parametrize(
    "body",
    [
        "all = SequenceInsert (both, picked)",
        "more = SequenceInsert (both, picked, none)  fewer = SequenceErase (more)  all = Identity (fewer)",
        "more = SequenceInsert (both, picked, step)  n = SequenceLength (more)  i = Sub (n, step)"
        "  last = SequenceAt (more, i)  all = SequenceConstruct (picked, last)",
        "parts = SplitToSequence (x, pair)  all = SequenceInsert (parts, picked)",
        "parts = SplitToSequence (x)  all = SequenceInsert (parts, picked, step)",
    ],
)
def test_a_sequence_may_cross_a_cut(body):
    text = f"""m (float[N] x) => (float[K] y) {{
        minus = Neg (x)  both = SequenceConstruct (x, minus)
        r = Relu (x)  at = NonZero (r)  flat = Squeeze (at, zero)  picked = Gather (x, flat)
        {body}  joined = ConcatFromSequence <axis = 0> (all)  y = Exp (joined)
    }}"""
    source = model(text, zero=ZERO, none=NONE, step=STEP, pair=np.array(2))
    network = assert_like_onnxruntime(source, [{"x": normal(n)} for n in range(20, 30)])
    assert network.report["recompiles"] == {}


def test_a_position_outside_a_sequence_names_the_node():
    text = """m (float[N] x, int64 i) => (float[K] y) {
        at = NonZero (x)  flat = Squeeze (at, zero)  picked = Gather (x, flat)  n = Size (picked)
        both = SequenceConstruct (x, x)  j = Add (i, n)  [pick] y = SequenceAt (both, j)
    }"""
    with pytest.raises(glowcfg.ModelError, match=r"'pick' \(SequenceAt\): position 4 is outside .* of 2"):
        glowcfg.compile(model(text, zero=ZERO), config()).run({"x": normal(3), "i": 1})


@pytest.mark.parametrize(
    "loop",
    [
        """empty = SequenceEmpty ()
        rows = Loop (trips, "", empty) <body = trip (int64 i, bool go, seq(float[4]) old)
            => (bool on, seq(float[4]) new) {
            on = Identity (go)  row = Gather (x, i)  h = MatMul (row, w)  new = SequenceInsert (old, h)
        }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (rows)""",
        """y = Loop (trips, "", x) <body = trip (int64 i, bool go, float[K, 4] old)
            => (bool on, float[L, 4] new) {
            on = Identity (go)  h = MatMul (x, w)  new = Concat <axis = 0> (old, h)
        }>""",
        """y = Loop (trips, "", x) <body = trip (int64 i, bool go, float[T, 4] old)
            => (bool on, float[T, 4] new) {
            on = Identity (go)  end = Add (i, one)  seen = Slice (old, zero, end)  p = MatMul (seen, w)
            total = ReduceSum (p, zero)  sum = Add (old, total)  new = Tanh (sum)
        }>""",
        """y = Loop ("", starts, x) <body = trip (int64 i, bool go, float[T, 4] old)
            => (bool on, float[T, 4] new) {
            on = Less (i, trips)  p = MatMul (old, w)  new = Tanh (p)
        }>""",
        """y = Loop (trips, "") <body = trip (int64 i, bool go) => (bool on, float[4] mean) {
            on = Identity (go)  end = Add (i, one)  seen = Slice (x, zero, end)
            mean = ReduceMean <keepdims = 0> (seen, zero)
        }>""",
    ],
    ids=["appends", "grows", "slices", "counts", "averages"],
)
def test_a_loop_whose_trips_differ_takes_any_length(loop):
    text = f"m (float[T, 4] x) => (float[A, 4] y) {{ n = Shape <end = 1> (x)  trips = Squeeze (n)  {loop} }}"
    source = model(text, w=normal(4, 4) / 3, zero=ZERO, one=ONE, starts=np.array(True))
    assert compiles(assert_like_onnxruntime(source, [{"x": normal(n, 4)} for n in range(3, 23)])) <= 7


@pytest.mark.parametrize(
    "pooling",
    [
        "rows = Slice (x, start, end)  total = ReduceSum <keepdims = 0> (rows, zero)",
        "some = Slice (ids, start, end)  rows = Gather (x, some)  sum = ReduceSum <keepdims = 0> (rows, zero)"
        "  total = Tanh (sum)",
    ],
)
def test_a_loop_that_only_resembles_embedding_bags_takes_any_offsets(pooling):
    text = f"""m (float[9, 4] x, int64[9] ids, float[3] marks) => (float[2, 4] y) {{
        edges = Cast <to = 7> (marks)
        y = Loop (two, "") <body = trip (int64 i, bool go) => (bool on, float[4] total) {{
            on = Identity (go)  at = Add (i, zero)  next = Add (i, one)
            start = Gather (edges, at)  end = Gather (edges, next)  {pooling}
        }}>
    }}"""
    given = {"x": normal(9, 4), "ids": np.arange(9)[::-1].copy()}
    batches = [given | {"marks": np.float32([0, cut, end])} for cut in (2, 3, 4) for end in (6, 7, 8)]
    network = assert_like_onnxruntime(model(text, zero=ZERO, one=ONE, two=np.array(2)), batches)
    assert network.report["recompiles"] == {}


def two_stages():
    text = """m (float[N, 8] x, bool[N] wanted) => (float[K, 8] y) {
        [first] h = MatMul (x, w)  turned = Transpose (h)
        at = NonZero (wanted)  flat = Squeeze (at, zero)  picked = Gather <axis = 1> (turned, flat)
        back = Transpose (picked)  [second] y = MatMul (back, v)
    }"""
    batches = [{"x": normal(40, 8, seed=n), "wanted": np.arange(40) < n} for n in range(10, 20)]
    return model(text, w=normal(8, 8), v=normal(8, 8, seed=1), zero=ZERO), batches


@pytest.mark.parametrize("word", ["second", "v", "sec*"])
def test_a_flag_may_name_a_node_of_any_segment(word):
    source, batches = two_stages()
    settings = {"fp16.convert_to_fp16": True, "fp16.keep_fp32": word}
    network = assert_like_onnxruntime(source, batches, settings, 1e-2)
    assert compiles(network) == 2 and "fp16.keep_fp32" in network.report["effects"]
    with pytest.raises(glowcfg.SettingsError, match="Did you mean second"):
        glowcfg.compile(source, config(settings | {"fp16.keep_fp32": "secnod"})).run(batches[0])


def test_int8_reaches_the_products_on_both_sides_of_a_cut():
    source, batches = two_stages()
    glowcfg.calibrate(source, batches, "profile.yaml")
    network = assert_like_onnxruntime(source, batches, {"quantization.load_profile": "profile.yaml"}, 0.05)
    assert compiles(network) == 2
    assert [each["nodes"].get("Dequantize") for each in network.report["partitions"]] == [1, 1]


def router():
    """One product only decides which rows the other one takes."""
    text = """m (float[N, 4] x) => (float[K, 4] y) {
        [gate] scores = MatMul (x, g)  [test] passes = Greater (scores, least)
        [pick] rows = Compress <axis = 0> (x, passes)  [expert] y = MatMul (rows, w)
    }"""
    return model(text, g=np.float32([1, 0, 0, 0]), least=np.float32(1), w=normal(4, 4))


def test_a_product_that_only_decides_a_shape_stays_float_under_int8(tmp_path):
    batches, profile = [{"x": 2 * normal(30, 4)}], str(tmp_path / "profile.yaml")
    glowcfg.compile(router(), config({"quantization.dump_profile": profile})).run(batches[0])
    network = assert_like_onnxruntime(router(), batches, {"quantization.load_profile": profile}, 0.03)
    assert "quantized" in network.report["effects"]["quantization.load_profile"]


def test_check_follows_the_choice_that_the_configured_model_makes():
    text = """m (float[N] x) => (float[1, K] y) {
        [lower] less = Sub (x, least)  [find] places = NonZero (less)  [look] y = Gather (x, places)
    }"""
    source, x = model(text, least=np.float32(1)), np.float32([1.0001, 5, 7])
    program = program_of(glowcfg.compile(source, config({"fp16.convert_to_fp16": True})))
    assert not Trace(program, {"x": x}).probes  # float16 finds two places, and float32 three
    assert "look" in {tensor.name for tensor in Trace(program, {"x": x + 1}).probes}
