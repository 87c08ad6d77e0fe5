"""One plan for many shapes: what it computes, when it compiles again, and what it refuses."""

import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import onnxruntime
import pytest

import glowcfg
from glowcfg.engine.backends.processor import supported_isas
from glowcfg.engine.diagnosis.step_times import time_steps
from glowcfg.engine.runtime import program_of
from tests.effects.table import model, normal
from tests.engine.runtime.support import INTERPRETER, PATIENCE, TABLE, chain, config, devices

OWN_PLANS = {"generic.disable_free_compilation_resource": True}
ONE, ZERO = np.array([1]), np.array([0])


def assert_like_onnxruntime(source, batches, settings=(), tolerance=1e-4):
    """Runs the batches through one network, and gives it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(source.SerializeToString(), options)
    network = glowcfg.compile(source, config(dict(settings)))
    for batch in batches:
        for ours, theirs in zip(network.run(batch).values(), session.run(None, batch), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max(initial=0))
    return network


def compiles(network):
    return network.report["compiles"]


def encoder():
    """Learnt positions, and attention in 4 heads of 6, as PyTorch exports them."""
    text = """encoder (float[B, S, 24] x, float[B, S] mask) => (float[B, S, 24] y) {
        shape = Shape (x)  b = Gather (shape, zero)  s = Gather (shape, one)
        places = Slice (table, zero, s)  h = Add (x, places)
        split = Concat <axis = 0> (b, s, heads)
        p = MatMul (h, w)  r = Reshape (p, split)
        q = Transpose <perm = [0, 2, 1, 3]> (r)  k = Transpose <perm = [0, 2, 3, 1]> (r)
        scores = MatMul (q, k)  hidden = Unsqueeze (mask, middle)  logits = Add (scores, hidden)
        weights = Softmax (logits)  mixed = MatMul (weights, q)
        back = Transpose <perm = [0, 2, 1, 3]> (mixed)  joined = Reshape (back, shape)
        y = MatMul (joined, v)
    }"""
    weights = {"table": normal(40, 24), "w": normal(24, 24, seed=1) / 8, "v": normal(24, 24, seed=2)}
    return model(text, zero=ZERO, one=ONE, heads=np.array([4, 6]), middle=np.array([1, 2]), **weights)


def sentences(batch, length):
    return {"x": normal(batch, length, 24), "mask": normal(batch, length, seed=1)}


def decoder():
    """Two heads of keys and values serve six of queries, under a causal mask."""
    text = """decoder (float[B, S, 80] x, float[B, 2, P, 8] old_k, float[B, 2, P, 8] old_v)
        => (float[B, 6, S, 8] y, float[B, 2, T, 8] k, float[B, 2, T, 8] v) {
        p = MatMul (x, w)  r = Reshape (p, split)  heads = Transpose <perm = [0, 2, 1, 3]> (r)
        q, new_k, new_v = Split <axis = 1> (heads, parts)
        k = Concat <axis = 2> (old_k, new_k)  v = Concat <axis = 2> (old_v, new_v)
        b = Shape <end = 1> (k)  t = Shape <start = 2, end = 3> (k)
        past = Shape <start = 2, end = 3> (old_k)
        spread = Concat <axis = 0> (b, groups, t, width)  flat = Concat <axis = 0> (b, six, t, width)
        k1 = Unsqueeze (k, two)  k2 = Expand (k1, spread)  keys = Reshape (k2, flat)
        v1 = Unsqueeze (v, two)  v2 = Expand (v1, spread)  values = Reshape (v2, flat)
        total = Squeeze (t)  first = Squeeze (past)
        columns = Range (none, total, step)  places = Range (first, total, step)
        rows = Unsqueeze (places, one)
        seen = LessOrEqual (columns, rows)  bias = Where (seen, open, shut)
        turned = Transpose <perm = [0, 1, 3, 2]> (keys)  scores = MatMul (q, turned)
        logits = Add (scores, bias)
        weights = Softmax (logits)  y = MatMul (weights, values)
    }"""
    lists = {
        "split": [0, 0, 10, 8],
        "parts": [6, 2, 2],
        "groups": [2, 3],
        "six": [6],
        "width": [8],
        "two": [2],
    }
    scalars = {"none": np.array(0), "step": np.array(1), "open": np.float32(0), "shut": np.float32(-np.inf)}
    return model(text, w=normal(80, 80) / 9, one=ONE, **scalars, **{k: np.array(v) for k, v in lists.items()})


def step(length, past, batch=1):
    cache = {f"old_{name}": normal(batch, 2, past, 8, seed=seed) for seed, name in enumerate("kv")}
    return {"x": normal(batch, length, 80, seed=past), **cache}


@pytest.mark.parametrize("settings", [{"cpu.threads": 1}, {"cpu.threads": 3}, INTERPRETER])
def test_one_compile_serves_every_length(settings):
    batches = [sentences(3 + length % 3, length) for length in range(2, 40)]
    network = assert_like_onnxruntime(encoder(), batches, settings)
    assert compiles(network) == 1
    assert network.report["outputs"]["y"]["shape"] == [3, 39, 24]
    assert network.report["recompiles"] == {} and network.report["why_fixed"] == []


def test_sizes_of_0_and_1_and_equal_sizes_give_the_same_bits_whatever_ran_before():
    batches = [
        sentences(b, s) for b, s in [(4, 4), (1, 1), (6, 4), (1, 6), (4, 1), (24, 24), (2, 40), (5, 7)]
    ]
    forward, backward = assert_like_onnxruntime(encoder(), batches), glowcfg.compile(encoder(), config())
    for batch in reversed(batches):
        assert forward.run(batch)["y"].tobytes() == backward.run(batch)["y"].tobytes()
    assert forward.run(sentences(0, 5))["y"].shape == (0, 5, 24)
    assert forward.run(sentences(5, 0))["y"].shape == (5, 0, 24)


@pytest.mark.parametrize("wrong", [sentences(2, 41), sentences(2, 5) | {"mask": normal(2, 6)}])
def test_a_size_that_breaks_the_model_gets_the_error_of_a_plan_of_its_own(wrong):
    network, messages = glowcfg.compile(encoder(), config()), []
    network.run(sentences(2, 9))
    for each in (network, glowcfg.compile(encoder(), config(OWN_PLANS))):
        with pytest.raises(glowcfg.Error, match=r"do not broadcast") as found:
            each.run(wrong)
        messages.append(str(found.value))
    assert messages[0] == messages[1] and "<v" not in messages[0]
    network.run(sentences(2, 10))
    assert compiles(network) == 1


@pytest.mark.parametrize("isa", supported_isas())
def test_a_cache_grows_without_a_compile_and_is_read_in_place(isa):
    batches = [step(5, 0), *(step(1, past) for past in (*range(5, 30), 511, 512, 513, 1100))]
    network = assert_like_onnxruntime(decoder(), batches, {"cpu.isa": isa})
    assert compiles(network) == 2
    kernels = {each.cost.kernel for each in time_steps(network, step(1, 31))}
    assert "single_attention" in kernels and "pack" not in kernels


@pytest.mark.parametrize("threads", [1, 3])
def test_attention_takes_any_number_of_keys(threads):
    network = assert_like_onnxruntime(
        decoder(), [step(50, past) for past in (9, 6700, 9000)], {"cpu.threads": threads}
    )
    assert compiles(network) == 1
    assert "attention" in {each.cost.kernel for each in time_steps(network, step(50, 9000))}


@pytest.mark.parametrize("isa", supported_isas())
def test_one_query_copes_with_huge_values_and_with_keys_that_are_masked_out(isa):
    source = model("""m (float[2, 1, 5] q, float[2, T, 5] k, float[2, T, 70] v, float[2, 1, T] mask)
        => (float[2, 1, 70] y) {
        t = Transpose <perm = [0, 2, 1]> (k)  s = MatMul (q, t)  l = Add (s, mask)
        w = Softmax (l)  y = MatMul (w, v)
    }""")
    mask = np.zeros((2, 1, 4096), np.float32)
    mask[0, 0, :1500] = mask[1] = -np.inf
    inputs = {
        "q": normal(2, 1, 5),
        "k": normal(2, 4096, 5),
        "v": np.full((2, 4096, 70), 3e38, "f"),
        "mask": mask,
    }
    y = glowcfg.compile(source, config({"cpu.isa": isa})).run(inputs)["y"]
    np.testing.assert_allclose(y[0], 3e38, 1e-4)
    assert np.isnan(y[1]).all()


def test_a_later_run_changes_no_array_that_an_earlier_one_returned():
    network, inputs, kept = glowcfg.compile(decoder(), config()), step(3, 0), []
    for _ in range(6):
        outputs = network.run(inputs)
        kept += [(array, array.copy()) for array in outputs.values()]
        inputs = {"x": normal(1, 1, 80), "old_k": outputs["k"], "old_v": outputs["v"]}
    assert all(np.array_equal(array, copy) and array.flags.owndata for array, copy in kept)


def test_images_of_any_size_share_a_few_plans():
    source = model(
        """m (float[N, 16, H, W] x) => (float[N, 16, H, W] y, float[N, 16, 1, 1] mean) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w)  r = Relu (a)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
        d = Conv <group = 16, auto_pad = "SAME_UPPER", strides = [2, 2]> (p, depthwise)
        up = Resize <mode = "nearest"> (d, "", twice)
        shape = Shape (x)  back = Resize <mode = "linear"> (up, "", "", shape)
        y = Add (back, x)  mean = GlobalAveragePool (r)
    }""",
        w=normal(16, 16, 3, 3) / 12,
        depthwise=normal(16, 1, 3, 3),
        twice=np.float32([1, 1, 2, 2]),
    )
    batches = [{"x": normal(2, 16, height, 77 - height)} for height in range(17, 60, 3)]
    assert compiles(assert_like_onnxruntime(source, batches)) <= 3


@pytest.mark.parametrize(
    "body",
    [
        'y = Pad <mode = "wrap"> (x, pads)',
        "y = Hardmax (x)",
        "t = Transpose <perm = [0, 2, 3, 1]> (x)  y = GridSample (x, t)",
        'n = Shape (x)  grid = AffineGrid (theta, n)  y = GridSample <padding_mode = "border"> (x, grid)',
        "z, at = MaxPool <kernel_shape = [2, 2], pads = [1, 0, 1, 0]> (x)  y = Cast <to = 1> (at)",
        "y = DeformConv (x, filter, x)",
        'y = Resize <coordinate_transformation_mode = "tf_crop_and_resize"> (x, region, scales)',
        "size = Shape <start = 2> (x)  c = Reshape (x, columns)  y = Col2Im (c, size, ones)",
        't = Transpose <perm = [0, 1, 3, 2]> (x)  s = MatMul (x, t)  d = Einsum <equation = "abii->abi"> (s)'
        "  y = Unsqueeze (d, zero)",
        "y = Attention <is_causal = 1> (x, x, x)",
        "n = Shape (x)  odd = Mod (n, moduli)  p = Concat <axis = 0> (odd, odd)  y = Pad (x, p)",
        "n = Shape (x)  odd = Mod (n, moduli)  crop = Neg (odd)  p = Concat <axis = 0> (crop, odd)"
        '  y = Pad <mode = "edge"> (x, p)',
        'y = Conv <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, pairs)',
        "y = AveragePool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1, count_include_pad = 1> (x)",
        'y = Resize <axes = [2, 3], keep_aspect_ratio_policy = "not_larger"> (x, "", "", box)',
        "n = Shape <start = 3> (x)  more = Add (n, single)  third = Div (more, three)  size = Squeeze (third)"
        "  half = Add (size, size)  parts = SplitToSequence <axis = 3> (x, half)"
        "  y = SequenceAt (parts, last)",
        "n = Shape <start = 3> (x)  i = ArgMax <axis = 3, keepdims = 0> (x)  y = OneHot (i, n, levels)",
        "n = Shape (x)  w = Shape <start = 3> (x)  s = ScatterElements (n, zero, w)  y = Expand (x, s)",
        "n = Shape (x)  old = Cast <to = 1> (n)  new = Add (old, margins)  by = Div (new, old)"
        '  y = Resize <mode = "linear"> (x, "", by)',
        "n = Shape <start = 3> (x)  w = Squeeze (n)  f = Cast <to = 1> (w)  end = Sqrt (f)"
        "  step = Reciprocal (f)  r = Range (step, end, step)  rows = Reshape (r, along_first)"
        "  y = Mul (x, rows)",
    ],
)
def test_an_operator_takes_any_size(body):
    constants = {
        "pads": np.array([0, 0, 2, 1, 0, 0, 1, 3]),
        "theta": normal(1, 2, 3),
        "filter": normal(3, 2, 1, 1),
        "region": np.float32([0, 0, -0.21, 0.13, 1, 1, 0.77, 1.19]),
        "scales": np.float32([1, 1, 2, 3]),
        "columns": np.array([1, 2, -1]),
        "ones": np.array([1, 1]),
        "zero": ZERO,
        "moduli": np.array([1, 1, 2, 3]),
        "pairs": normal(3, 2, 2, 2),
        "box": np.array([17, 23]),
        "single": ONE,
        "three": np.array([3]),
        "last": np.array(-1),
        "levels": np.float32([-1, 2]),
        "margins": np.float32([0, 0, 3.5, 4.5]),
        "along_first": np.array([-1, 1, 1, 1]),
    }
    source = model(f"m (float[1, 2, H, W] x) => (float[A, B, C, D] y) {{ {body} }}", **constants)
    source.opset_import[0].version = 23
    batches = [{"x": normal(1, 2, size, size + 3)} for size in range(5, 10)]
    assert compiles(assert_like_onnxruntime(source, batches)) == 1


def test_hardmax_of_an_empty_axis_is_empty():
    source = model("m (float[2, N] x) => (float[2, N] y) { y = Hardmax (x) }")
    assert_like_onnxruntime(source, [{"x": normal(2, length)} for length in (3, 0)])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing_takes_any_size(mode):
    text = f"""m (float[1, 2, H, W] x) => (float[1, 2, 5, 5] y) {{
        y = Resize <mode = "{mode}", antialias = 1, exclude_outside = 1, axes = [2, 3]> (x, "", "", box)
    }}"""
    batches = [{"x": normal(1, 2, size, size + 1)} for size in (11, 13, 16, 19, 21, 28, 39, 90)]
    assert compiles(assert_like_onnxruntime(model(text, box=np.array([5, 5])), batches)) == 1


def test_antialiasing_needs_no_more_nodes_to_shrink_further():
    def nodes(length):
        text = f"""m (float[1, 1, 3, {length}] x) => (float[1, 1, 3, 2] y) {{
            y = Resize <mode = "linear", antialias = 1, axes = [3]> (x, "", "", two)
        }}"""
        batches = [{"x": normal(1, 1, 3, length)}]
        return assert_like_onnxruntime(model(text, two=np.array([2])), batches).report["nodes"]

    assert nodes(16_000) == nodes(16)


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_a_large_padded_pool_takes_any_size(kind):
    text = f"""m (float[N, 3, H, W] x) => (float[N, 3, H, W] y) {{
        y = {kind} <kernel_shape = [41, 35], pads = [20, 17, 20, 17]> (x)
    }}"""
    batches = [{"x": normal(2, 3, size, size + 3)} for size in (9, 30, 50, 64)]
    assert compiles(assert_like_onnxruntime(model(text), batches)) == 1


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resizing_one_pixel_repeats_it(mode):
    text = f"""m (float[1, 2, 1, 1] x, float[1, 2, H, W] like) => (float[1, 2, H, W] y) {{
        size = Shape (like)  y = Resize <mode = "{mode}"> (x, "", "", size)
    }}"""
    x = np.float32([-np.inf, 0.1]).reshape(1, 2, 1, 1)
    y = glowcfg.compile(model(text), config()).run({"x": x, "like": normal(1, 2, 3, 5)})["y"]
    np.testing.assert_array_equal(y, np.broadcast_to(x, (1, 2, 3, 5)))


def test_unbind_as_torch_writes_it_drops_the_axis():
    text = """m (float[B, 3, 4] x) => (float[B, 4] y) {
        rows = SplitToSequence <axis = 1, keepdims = 0> (x, one)  y = SequenceAt (rows, one)
    }"""
    assert_like_onnxruntime(model(text, one=np.array(1)), [{"x": normal(3, 3, 4)}])


def test_a_size_of_1_is_not_blamed_on_a_node_that_fixes_another():
    text = """m (float[B, N] x) => (float[B, N] y) {
        columns = SplitToSequence <axis = 1> (x)  y = ConcatFromSequence <axis = 1> (columns)
    }"""
    network = assert_like_onnxruntime(model(text), [{"x": normal(batch, 3)} for batch in (2, 1)])
    assert compiles(network) == 2 and network.report["recompiles"] == {}


def test_bags_take_any_number_of_indices():
    text = "m (int64[B, L] i) => (float[B, 4] y) { g = Gather (t, i)  y = ReduceSum <keepdims = 0> (g, one) }"
    batches = [{"i": np.arange(b * n).reshape(b, n) % 10} for b in (2, 5) for n in (2, 3, 9)]
    network = assert_like_onnxruntime(model(text, t=TABLE, one=ONE), batches)
    assert compiles(network) == 1 and "SparseLengthsSum" in network.report["nodes"]


def features(dims, axis):
    """Five lists of indices, each of its own length."""
    inputs = ", ".join(f"int64[{dims}{at}] i{at}" for at in range(5))
    sums = " ".join(f"g{at} = Gather (t, i{at})  s{at} = ReduceSum (g{at}, axis)" for at in range(5))
    text = f"m ({inputs}) => (float[...] y) {{ {sums}  y = Sum (s0, s1, s2, s3, s4) }}"
    return model(text.replace("...", f"{dims}, 4"), t=TABLE, axis=np.array([axis]))


@pytest.mark.parametrize("settings", [{}, {"cpu.threads": 3}, INTERPRETER])
def test_ragged_lists_share_one_plan_even_if_some_have_one_index_or_none(settings):
    random = np.random.default_rng(0)
    batches = [{f"i{at}": random.integers(0, 10, random.integers(4)) for at in range(5)} for _ in range(20)]
    assert compiles(assert_like_onnxruntime(features("N", 0), batches, settings)) == 1


def test_many_mixes_of_sizes_of_1_are_warned_of():
    network = glowcfg.compile(features("B, N", 1), config())
    with pytest.warns(RuntimeWarning, match="sizes of 0 and 1"):
        for lengths in list(product((1, 2), repeat=5))[:17]:
            network.run({f"i{at}": np.zeros((2, length), np.int64) for at, length in enumerate(lengths)})


def test_the_tables_of_large_shapes_are_not_hoarded():
    text = "m (float[1, 1, H, W] x) => (float[1, 1, A, B] y) { y = MaxPool <kernel_shape = [2, 2]> (x) }"
    network, image = glowcfg.compile(model(text), config()), normal(1, 1, 600, 600)
    tracemalloc.start()
    try:
        for height in range(580, 600):
            network.run({"x": image[:, :, :height]})
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 50e6


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        (devices(3, 14), 1e-4),
        ({"fp16.convert_to_fp16": True}, 1e-2),
        ({"generic.num_devices": 2, "generic.saturate_host": True}, 1e-4),
    ],
)
def test_partitions_and_float16_take_varying_shapes_too(settings, tolerance):
    batches = [sentences(1, length) for length in range(5, 15)]
    network = assert_like_onnxruntime(encoder(), batches, settings, tolerance)
    assert compiles(network) <= 2


@pytest.mark.parametrize("is_balanced", [True, False])
def test_one_cut_serves_every_size_that_fits(is_balanced):
    settings = {**devices(3, 200), "generic.enable_load_balanced_partitioning": is_balanced}
    batches = [{"t0": normal(rows, 64)} for rows in (3, 40, 9, 17, 2, 33)]
    network = assert_like_onnxruntime(chain(*[64] * 25, batch="N"), batches, settings)
    assert compiles(network) == 1 and len(network.report["partitions"]) == 3
    with pytest.raises(glowcfg.ModelError, match=r"runtime\.cpu_memory"):
        network.run({"t0": normal(400, 64)})


def test_dynamic_quantization_has_one_plan_for_few_values_and_many():
    text = "g (float[N, 8] x) => (uint8[N, 8] y) { y, scale, zero = DynamicQuantizeLinear (x) }"
    batches = [{"x": normal(rows, 8)} for rows in (2, 300, 40_000, 5)]
    assert compiles(assert_like_onnxruntime(model(text), batches, tolerance=1 / 255)) == 1


def test_int8_weights_may_meet_a_depth_that_is_a_product_of_sizes():
    text = "g (uint8[N, H, W] x) => (int32[N, 4] y) { rows = Flatten (x)  y = MatMulInteger (rows, w) }"
    source = model(text, w=np.arange(48, dtype=np.int8).reshape(12, 4))
    batches = [{"x": np.full(dims, 7, np.uint8)} for dims in ((2, 3, 4), (5, 4, 3), (3, 2, 6))]
    assert compiles(assert_like_onnxruntime(source, batches)) == 1


@pytest.mark.parametrize("margin", [0, 1])
def test_many_open_axes_do_not_blow_up_a_formula(margin):
    axes = ", ".join(f"D{axis}" for axis in range(20))
    text = f"g (int8[{axes}] x) => (int8[?] y) {{ padded = Pad (x, pads)  y = Reshape (padded, flat) }}"
    source = model(text, pads=np.array([0] * 20 + [-margin] * 20), flat=np.array([-1]))
    network = glowcfg.compile(source, config())
    assert network.run({"x": np.ones((2,) * 20, np.int8)})["y"].sum() == (2 - margin) ** 20


def test_int8_takes_varying_shapes_too():
    glowcfg.calibrate(encoder(), [sentences(4, 39)], "profile.yaml")
    settings = {"quantization.load_profile": "profile.yaml"}
    network, fixed = (glowcfg.compile(encoder(), config(settings, more)) for more in ({}, OWN_PLANS))
    for length in range(9, 15):
        ours, theirs = (each.run(sentences(2, length))["y"] for each in (network, fixed))
        np.testing.assert_allclose(ours, theirs, 0, 0.02 * np.abs(theirs).max())
    assert compiles(network) == 1 and "Quantize" in network.report["nodes"]


def test_float16_does_not_round_the_arithmetic_on_positions():
    text = """m (float[N] x) => (float[N] y) {
        n = Size (x)  at = Range (zero, n, one)  f = Cast <to = 1> (at)  parity = Mod <fmod = 1> (f, two)
        y = Add (x, parity)
    }"""
    source = model(text, zero=np.array(0), one=np.array(1), two=np.float32(2))
    network = glowcfg.compile(source, config({"fp16.convert_to_fp16": True}))
    np.testing.assert_array_equal(network.run({"x": np.zeros(5000, "f")})["y"], np.arange(5000) % 2)


def test_check_and_profile_see_the_sizes_of_their_inputs():
    inputs = sentences(2, 7)
    assert glowcfg.check(encoder(), config(), inputs=inputs).ok
    steps = time_steps(glowcfg.compile(encoder(), config()), inputs)
    assert sum(each.cost.operations for each in steps) == 2 * 2 * 7 * 24 * (24 + 24 + 7 + 7)


def test_memory_is_enforced_at_each_size_beside_other_networks():
    source = model("m (float[N, 64] x) => (float[N, 64] y) { y = Neg (x) }")
    host = glowcfg.Host(config(devices(1, 10)))
    first, second = host.add("first", source), host.add("second", source)
    first.run({"x": normal(4, 64)})
    second.run({"x": normal(12, 64)})
    first.run({"x": normal(8, 64)})
    with pytest.raises(glowcfg.ModelError, match="would make the model fit"):
        first.run({"x": normal(9, 64)})
    host.remove("second")
    first.run({"x": normal(20, 64)})
    assert compiles(first) == 1 and host.statistics()["devices"][0]["used"] == 10 * 1024


def test_a_node_that_needs_a_fixed_size_is_named_and_warned_of_once():
    text = """m (float[B, N] x) => (float[B, N] y) {
        [apart] columns = SplitToSequence <axis = 1> (x)  y = ConcatFromSequence <axis = 1> (columns)
    }"""
    network = glowcfg.compile(model(text), config())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for length in range(2, 20):
            for batch in (2, 3):
                x = normal(batch, length)
                np.testing.assert_array_equal(network.run({"x": x})["y"], x)
    [warning] = caught
    assert "apart" in str(warning.message) and "apart" in network.report["why_fixed"][0]
    assert compiles(network) == 18 and sum(network.report["recompiles"].values()) == 17


def test_the_sizes_given_as_dims_have_a_plan_of_their_own():
    network = glowcfg.compile(encoder(), config({"runtime.max_plans": 1}), dims={"B": 2, "S": 5})
    exact = network.report["nodes"]
    network.run(sentences(2, 6))
    assert network.report["nodes"] != exact
    network.run(sentences(2, 5))
    assert network.report["nodes"] == exact


def test_a_request_does_not_wait_for_one_that_is_in_progress():
    network = glowcfg.compile(model("m (float[N] x) => (float[N] y) { y = Neg (x) }"), config())
    network.run({"x": normal(5)})
    binding, is_inside, may_end = program_of(network).latest, threading.Event(), threading.Event()
    [plan] = next(iter(binding.executables.values())).values()
    plan._stages.insert(0, lambda workspace: is_inside.set() or may_end.wait(PATIENCE))
    with ThreadPoolExecutor(2) as pool:
        long = pool.submit(network.run, {"x": normal(5)})
        assert is_inside.wait(PATIENCE)
        try:
            np.testing.assert_array_equal(
                pool.submit(network.run, {"x": normal(3)}).result(5)["y"], -normal(3)
            )
        finally:
            may_end.set()
        np.testing.assert_array_equal(long.result()["y"], -normal(5))


def test_runs_at_once_give_the_bits_of_runs_alone():
    network = glowcfg.compile(decoder(), config({"cpu.threads": 3}))
    batches = [step(20 + at, 300 + at, batch=2) for at in range(8)] * 6
    alone = [network.run(batch)["y"].tobytes() for batch in batches]
    with ThreadPoolExecutor(6) as pool:
        assert [each["y"].tobytes() for each in pool.map(network.run, batches)] == alone
