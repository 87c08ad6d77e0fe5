"""Fixes for published models, tried on other sentences and exported."""

import pytest

from benchmarks.mending import mend

pytestmark = pytest.mark.large


def test_flan_t5_keeps_nine_tenths_of_its_weights_in_float16(models, tmp_path):
    failed, _, on_others, in_onnx_runtime, file_bytes = mend(models / "flan_t5.onnx", tmp_path)
    assert failed.first_bad_node == "/model/encoder/block.1/layer.0/layer_norm/Pow"
    assert failed.fix_narrow.weights >= 0.9 and len(failed.fix[0]) < 200
    assert on_others.ok and in_onnx_runtime.relative <= on_others.relative <= 0.02
    assert file_bytes == pytest.approx(failed.fix_narrow.weight_bytes, rel=0.03)


def test_minilm_keeps_half_of_its_arithmetic_in_int8(models, tmp_path):
    failed, _, on_others, in_onnx_runtime, file_bytes = mend(models / "minilm.onnx", tmp_path)
    assert failed.ranking[0].nodes[0].endswith("/output/dense/MatMul")
    assert failed.fix_narrow.arithmetic >= 0.5
    assert failed.fix_errors["last_hidden_state"].cosine_similarity >= 0.98
    ours = on_others.outputs["last_hidden_state"]
    assert in_onnx_runtime.cosine_similarity == pytest.approx(ours.cosine_similarity, abs=0.005)
    assert file_bytes == pytest.approx(failed.fix_narrow.weight_bytes, rel=0.03)
