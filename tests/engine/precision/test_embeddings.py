"""Each embedding node, loaded from Glow's own operators, against sums written out by hand."""

import numpy as np
import pytest

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.ir import Constant, ElemKind
from glowcfg.engine.ir import SplitEmbeddingPoolingMode as Pooling
from glowcfg.engine.ir import SplitEmbeddingSparseType as RowType
from glowcfg.engine.reference.rowwise import dequantize_rows, quantize_rows
from tests.engine.onnx.support import floats, ints, normal, oracle
from tests.engine.precision.support import everywhere, model_of, outcome, output, placeholder, saved

TABLE = normal(12, 6)
GIVEN = {
    "indices": ints(3, 11, 0, 7, 7, 5, 99),  # the last is padding, which no bag takes
    "lengths": np.array([2, 0, 3, 1], np.int32),
    "offsets": ints(0, 2, 2, 5, 6),
    "weights": normal(7),
}
BAGS = [slice(0, 2), slice(2, 2), slice(2, 5), slice(5, 6)]


def given(*names):
    return [placeholder(name, GIVEN[name]) for name in names]


def computed(node, *settings, **changes):
    inputs = {
        each.name: changes.get(each.name, GIVEN.get(each.name))
        for each in node.operands
        if each.name in GIVEN
    }
    y, report = outcome(saved(node), inputs, *settings)
    assert report["numpy_steps"] == []
    return y


def sums(table, weighted=False, mean=False):
    weights = GIVEN["weights"] if weighted else np.ones(7)
    pooled = [weights[bag] @ table[GIVEN["indices"][bag]] for bag in BAGS]
    return np.array(pooled) / (np.maximum(GIVEN["lengths"], 1)[:, None] if mean else 1)


def fused(kind, table=TABLE):
    return Constant(ir.fused_type(kind, *table.shape), ir.Payload(quantize_rows(table, kind)))


def bag_nodes(mean):
    """Each with the table that it stands for, and whether it is weighted."""
    table, steps = Constant.of(TABLE), np.arange(72, dtype=np.uint8).reshape(12, 6)
    scales, offsets = normal(12) / 50, normal(12, seed=1)
    by_lengths, by_offsets = given("weights", "indices", "lengths"), given("weights", "indices", "offsets")
    yield ir.SparseLengthsSum(table, *by_lengths[1:], mean=mean), TABLE, False
    yield ir.SparseLengthsWeightedSum(table, *by_lengths, mean=mean), TABLE, True
    yield ir.EmbeddingBag(table, *by_offsets, True, mean=mean), TABLE, True
    parts = map(Constant.of, (steps, scales, offsets))
    node = ir.RowwiseQuantizedSparseLengthsWeightedSum(*parts, *by_lengths, mean=mean)
    yield node, steps * scales[:, None] + offsets[:, None], True
    for kind in ir.FUSED_ROWS:
        data, options = fused(kind), {"mean": mean, "to": ElemKind.FLOAT}
        values = dequantize_rows(data.array, kind)
        yield ir.FusedRowwiseQuantizedSparseLengthsSum(data, *by_lengths[1:], **options), values, False
        yield ir.FusedRowwiseQuantizedSparseLengthsWeightedSum(data, *by_lengths, **options), values, True
        yield ir.EmbeddingBagByteRowwiseOffsets(data, *by_offsets, True, **options), values, True


@everywhere
@pytest.mark.parametrize("mean", [False, True])
def test_every_kind_of_bag(setup, mean):
    for node, table, weighted in bag_nodes(mean):
        np.testing.assert_allclose(computed(node, *setup), sums(table, weighted, mean), atol=1e-5)


@pytest.mark.parametrize("mean", [False, True])
def test_every_kind_of_bag_in_standard_operators(mean):
    for node, table, weighted in bag_nodes(mean):
        inputs = {each.name: GIVEN[each.name] for each in node.operands if each.name in GIVEN}
        (y,) = oracle(saved(node, custom_ops=False), inputs)
        np.testing.assert_allclose(y, sums(table, weighted, mean), atol=1e-5)


@everywhere
@pytest.mark.parametrize(
    ("lengths", "value"), [([2, -1, 3, 1], -1), ([2, 0, 3, 3], 3), ([2**31 - 1] * 4, 2**31 - 1)]
)
def test_a_length_out_of_range_is_named(setup, lengths, value):
    node = ir.SparseLengthsSum(Constant.of(TABLE), *given("indices", "lengths")).named("bag")
    with pytest.raises(glowcfg.InputError, match=f"node 'bag' .*length {value} is out of range"):
        computed(node, *setup, lengths=np.array(lengths, np.int32), indices=np.zeros(7, np.int64))


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        (ElemKind.UINT8_FUSED, bytes([0, 255, 17, 34]) + floats(15 / 255, -1).tobytes()),
        (ElemKind.UINT8_FUSED_FP16, bytes([0, 255, 17, 34]) + np.float16([15 / 255, -1]).tobytes()),
        (ElemKind.UINT4_FUSED, bytes([0xF0, 0x21]) + floats(1, -1).tobytes()),
        (ElemKind.UINT4_FUSED_FP16, bytes([0xF0, 0x21]) + np.float16([1, -1]).tobytes()),
    ],
)
def test_the_bytes_of_a_fused_row(kind, row):
    assert quantize_rows(floats(-1, 14, 0, 1)[None], kind).tobytes() == row
    assert dequantize_rows(quantize_rows(np.full((1, 4), 2.5, "f"), kind), kind).tolist() == [[2.5] * 4]


@everywhere
def test_embedding_gives_zeros_for_padding(setup):
    indices = ints(1, 7, -5, 0).reshape(2, 2)
    node = ir.Embedding(Constant.of(TABLE), placeholder("indices", indices), pad_index=7)
    expected = TABLE[indices] * np.array([[1, 0], [0, 1]])[..., None]
    np.testing.assert_array_equal(computed(node, *setup, indices=indices), expected)
    np.testing.assert_array_equal(oracle(saved(node, custom_ops=False), {"indices": indices})[0], expected)
    np.testing.assert_allclose(
        computed(node, "quantization.tables=int8", *setup, indices=indices), expected, atol=0.02
    )


@everywhere
def test_unary_bags(setup):
    data = normal(3, 20, 1)
    node = ir.BatchedUnaryEmbeddingsBags(
        Constant.of(data), Constant.of(ints(0, 12, 20)), *given("offsets", "indices")
    )
    totals = [
        data[:, start + GIVEN["indices"][bag], 0].sum(1)
        for start, bag in zip((0, 0, 12, 12), BAGS, strict=True)
    ]
    np.testing.assert_allclose(computed(node, *setup), np.reshape(totals, (2, 2, 3)).T, atol=1e-6)
    with pytest.raises(glowcfg.InputError, match="index 12 is out of range"):
        computed(node, *setup, indices=ints(12, 0, 0, 0, 0, 0, 0))


def split_rows(row_type, header):
    """Twelve rows of eight values, as padded bytes and as numbers."""
    bits = {RowType.EST_INT8: 8, RowType.EST_INT4: 4, RowType.EST_INT2: 2}.get(row_type)
    if bits is None:
        values = normal(12, 8).astype(np.float32 if row_type is RowType.EST_FLOAT else np.float16)
        return values.view(np.uint8).ravel(), values.astype(np.float32)
    steps, pairs = np.random.default_rng(0).integers(2**bits, size=(12, 8)), normal(12, 2).astype(header)
    packed = (steps.reshape(12, -1, 8 // bits) << np.arange(0, 8, bits)).sum(2).astype(np.uint8)
    rows = np.hstack([pairs.view(np.uint8), packed])
    return np.pad(rows, [(0, 0), (0, 16 - rows.shape[1])]).ravel(), steps * pairs[:, :1] + pairs[:, 1:]


def split_node(row_type, header=np.float16, placements=(3, 1), weighted=False, **options):
    (first, one), (second, other) = split_rows(RowType.EST_FLOAT16, header), split_rows(row_type, header)
    descriptions = (
        np.array(placements, np.int32),
        ints(0, 16),
        np.array([RowType.EST_FLOAT16.value, row_type.value], np.uint8),
        np.array([0, 8, 16], np.int32),
    )
    operands = [
        *map(Constant.of, (first, np.pad(second, (16, 0)), *descriptions)),
        *given("indices", "offsets"),
    ]
    kind = ir.IntNBitSplitEmbeddingWeightedBags if weighted else ir.IntNBitSplitEmbeddingBags
    mean = options.get("pooling") is Pooling.EP_MEAN
    expected = np.hstack([sums(one, weighted, mean)[:2], sums(other, weighted, mean)[2:]])
    return kind(*operands, *given("weights") * weighted, total_dims=16, **options), expected


@everywhere
@pytest.mark.parametrize("row_type", list(RowType)[:-1])
@pytest.mark.parametrize(("pooling", "weighted"), [(Pooling.EP_SUM, True), (Pooling.EP_MEAN, False)])
def test_split_tables(setup, row_type, pooling, weighted):
    node, expected = split_node(row_type, weighted=weighted, pooling=pooling)
    np.testing.assert_allclose(computed(node, *setup), expected, rtol=1e-5, atol=1e-4)
    with pytest.raises(glowcfg.InputError, match="index 12 is out of range"):
        computed(node, *setup, indices=ints(0, 0, 0, 12, 0, 0, 0))


@everywhere
def test_split_tables_under_the_precision_flags(setup):
    node, expected = split_node(RowType.EST_INT8, np.float32, output_type=RowType.EST_FLOAT16)
    y = computed(node, "fp32.convert_fused_scale_offset_to_fp32=true", *setup)
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, expected, rtol=1e-3)
    node, expected = split_node(RowType.EST_INT4)
    np.testing.assert_array_equal(computed(node, "fp16=convert", *setup), expected.astype(np.float16))


def test_a_table_on_the_device_is_refused():
    with pytest.raises(glowcfg.Error, match="table 1 has the placement 0"):
        computed(split_node(RowType.EST_INT8, placements=(3, 0))[0])


def recommender(table):
    return model_of(
        """net (int64[B,L] indices) => (float[B,D] y) {
            [lookup] rows = Gather (table, indices)  y = ReduceSum <keepdims = 0> (rows, axes) }""",
        table=table,
        axes=ints(1),
    )


WIDE = normal(300, 32)
LOOKUPS = {"indices": np.random.default_rng(0).integers(300, size=(8, 5))}


def weight_bytes(report):
    return report["partitions"][0]["weight_bytes"]


@everywhere
@pytest.mark.parametrize(
    ("settings", "steps", "row_bytes"),
    [
        (["quantization=tables_int8"], 255, 40),
        (["quantization=tables_int4"], 15, 20),
        (["quantization=tables_int4", "fp32.convert_fused_scale_offset_to_fp32=true"], 15, 24),
        (["quantization=tables_int8", "fp16=convert"], 255, 40),
        (
            ["quantization=tables_int8", "fp16=convert", "fp16.convert_fused_scale_offset_to_fp16=true"],
            255,
            36,
        ),
    ],
)
def test_tables_are_quantized(setup, settings, steps, row_bytes):
    y, report = outcome(recommender(WIDE), LOOKUPS, *settings, *setup)
    bound = np.ptp(WIDE, axis=1)[LOOKUPS["indices"]].sum(1, keepdims=True) / steps / 2
    assert 0 < (np.abs(y - WIDE[LOOKUPS["indices"]].sum(1)) / bound).max() < 1.1
    assert weight_bytes(report) == 300 * row_bytes
    assert report["inert_flags"] == report["numpy_steps"] == []


def test_a_plain_gather_and_an_odd_width_are_quantized_too():
    table = normal(300, 33)
    model = model_of(
        "net (int64[B,L] indices) => (float[B,L,D] y) { y = Gather (table, indices) }", table=table
    )
    y, report = outcome(model, LOOKUPS, "quantization=tables_int4")
    assert 0 < np.abs(y - table[LOOKUPS["indices"]]).max() < 0.02
    assert "1 of odd width kept 8 bits" in report["effects"]["quantization.tables"]


@pytest.mark.parametrize("name", ["lookup", "table", "Gather"])
def test_a_table_may_be_left_alone(name):
    y = output(recommender(WIDE), LOOKUPS, "quantization=tables_int4", f"quantization.keep_float={name}")
    assert y.tobytes() == output(recommender(WIDE), LOOKUPS).tobytes()


@everywhere
def test_only_quantized_rows_are_summed_in_float16(setup):
    model, inputs = recommender(np.ones((3, 4), "f")), {"indices": np.zeros((1, 3000), np.int64)}
    assert output(model, inputs, "fp16=convert", *setup)[0, 0] == 3000
    settings = "fp16=convert", "quantization=tables_int8", *setup
    assert output(model, inputs, *settings)[0, 0] == 2048
    y, report = outcome(model, inputs, *settings, "fp16.force_sls_to_fp16_accum=false")
    assert (y[0, 0], report["inert_flags"]) == (3000, [])


@everywhere
def test_widened_scales_keep_the_values_and_the_result_type(setup):
    node = ir.FusedRowwiseQuantizedSparseLengthsSum(
        fused(ElemKind.UINT4_FUSED_FP16), *given("indices", "lengths")
    )
    inputs = {name: GIVEN[name] for name in ("indices", "lengths")}
    narrow, before = outcome(saved(node), inputs, *setup)
    wide, after = outcome(saved(node), inputs, "fp32.convert_fused_scale_offset_to_fp32=true", *setup)
    assert (wide.dtype, wide.tobytes()) == (np.float16, narrow.tobytes())
    assert after["partitions"][0]["bytes"] - before["partitions"][0]["bytes"] == 12 * 4
