"""The first seeds of the search, and proof that it finds a wrong pass. `make fuzz-graphs` is the long run."""

from collections import Counter

import numpy as np
import onnx.parser
import pytest

from glowcfg.engine.passes.rules import arithmetic
from tests.fuzz.graphs.judging import Fault, judge
from tests.fuzz.graphs.models import Sample
from tests.fuzz.graphs.search import try_seed
from tests.fuzz.graphs.shrinking import shrink

BATCH = 50


@pytest.mark.parametrize("first", range(0, 100, BATCH))
def test_settings_never_change_the_outputs(first, tmp_path):
    totals = Counter()
    for seed in range(first, first + BATCH):
        counts, fault = try_seed(seed, tmp_path)
        assert not fault, fault
        totals += counts
    assert totals["runs against the Interpreter"] > 0.8 * BATCH
    assert totals["runs against ONNX Runtime"] > 0.6 * BATCH
    assert totals["ill-scaled runs against the Interpreter"] > 0.4 * BATCH
    assert totals["runs that needed no compile, at several sizes"] > 0.4 * BATCH
    assert totals["graphs run, steered by values"] > 0.1 * BATCH


def test_a_huge_output_hides_no_wrong_pass(tmp_path, monkeypatch):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17]>
        m (float[8, 4] x) => (float[8, 1] y) <float factor = {1.001}, float[4, 1] w = {1, 2, 3, 4}> {
            a = MatMul (x, w)  y = Mul (a, factor)
        }""")
    zeros, x = np.zeros((8, 4), np.float32), np.ones((8, 4), np.float32)
    x[0, 0] = 1e8
    sample = Sample(model, [{"x": zeros}], ill_scaled=[{"x": x}])
    assert judge(sample, {}, tmp_path)["ill-scaled runs against the Interpreter"]
    monkeypatch.setattr(arithmetic, "uniform_value", lambda node: 1 if node.kind == "Splat" else None)
    with pytest.raises(Fault, match="8 of 8 in y") as found:
        judge(sample, {}, tmp_path)
    small, _, _ = shrink(sample, {}, found.value, tmp_path)
    assert [node.op_type for node in small.model.graph.node] == ["Mul"]


def test_a_square_of_negative_values_hides_no_wrong_pass(tmp_path, monkeypatch):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17]>
        m (float[4] x) => (float[4] y) <float two = {2}, float factor = {1.2}> {
            a = Pow (x, two)  y = Mul (a, factor)
        }""")

    def is_factor(node):
        return node.kind == "Splat" and node.value != 2

    sample, flags = Sample(model, [{"x": np.float32([-1, -2, -3, -4])}]), {"fp16.convert_to_fp16": True}
    assert judge(sample, flags, tmp_path)["graphs run"]
    monkeypatch.setattr(arithmetic, "uniform_value", lambda node: 1 if is_factor(node) else None)
    with pytest.raises(Fault, match="4 of 4 in y"):
        judge(sample, flags, tmp_path)


def test_a_product_may_vanish_in_float16(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17]>
        m (float[2] x) => (bool[2] y) <float factor = {0.35}> { a = Mul (x, factor)  y = Cast <to = 9> (a) }
    """)
    x = np.float32([5e-8, 1e-6])
    assert (x.astype(np.float16) * np.float16(0.35)).astype(bool).tolist() == [False, True]
    counts = judge(Sample(model, [{"x": x}]), {"fp16.convert_to_fp16": True}, tmp_path)
    assert counts["runs against the Interpreter"] == 1


@pytest.mark.parametrize(
    ("flags", "factor"),
    [
        ({"cpu.threads": 2}, 1.2),
        ({"fp16.convert_to_fp16": True}, 1.2),
        ({"quantization.load_profile": "profile.yaml"}, -1.0),  # int8's own noise hides a small error
    ],
)
def test_a_wrong_pass_is_found_and_shrunk_to_its_node(flags, factor, tmp_path, monkeypatch):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        m (float[64] x) => (float[64] y) <float factor = {{{factor}}}> {{
            a = Tanh (x)  b = Mul (a, factor)  c = Sin (b)  y = Add (c, a)
        }}""")
    sample = Sample(model, [{"x": np.linspace(-2, 2, 64, dtype=np.float32)}])
    assert judge(sample, flags, tmp_path)["graphs run"]
    monkeypatch.setattr(arithmetic, "uniform_value", lambda node: 1 if node.kind == "Splat" else None)
    with pytest.raises(Fault, match="differs from the Interpreter") as found:
        judge(sample, flags, tmp_path)
    small, fewer, _ = shrink(sample, flags, found.value, tmp_path)
    assert ([node.op_type for node in small.model.graph.node], fewer) == (["Mul"], {})
