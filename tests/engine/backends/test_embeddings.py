import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from glowcfg.errors import InputError
from tests.engine.backends.harness import build_plan

LENGTHS = [3, 0, 40, 1, 0]
ROWS = 50


def lookup(graph):
    """Weights, indices with two to spare, and lengths."""
    indices = graph.random.integers(-ROWS, ROWS, sum(LENGTHS) + 2)
    return graph.input(len(indices)), graph.given(indices), graph.given(LENGTHS, np.int32)


def quantized_rows(graph, rows, width, bits, pair_dtype):
    """The bytes of each row's values, and those of its scale and offset."""
    values = graph.random.integers(0, 256, (rows, width * bits // 8), np.uint8)
    return values, graph.random.uniform(-0.1, 0.1, (rows, 2)).astype(pair_dtype).view(np.uint8)


@pytest.mark.parametrize("row", [(), (1,), (7,), (64,), (3, 50)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_bags_of_floats(graph, processor, row, dtype):
    table, (weights, indices, lengths) = graph.constant(ROWS, *row, dtype=dtype), lookup(graph)
    offsets = graph.given([1, 4, 4, 44])
    graph.check(
        processor,
        ir.SparseLengthsSum(table, indices, lengths),
        ir.SparseLengthsSum(table, graph.given([], np.int64), graph.given([0, 0])),
        ir.SparseLengthsWeightedSum(table, weights, indices, lengths, mean=True),
        ir.EmbeddingBag(table, weights, indices, offsets),
        ir.EmbeddingBag(table, ir.Splat(weights.type, 1), indices, offsets, has_end_offset=True, mean=True),
        tolerance=np.finfo(dtype).eps * 2,
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_bags_are_summed_straight_into_the_matrix_that_joins_them(graph, processor, axis):
    _, indices, lengths = lookup(graph)
    first, second = (ir.SparseLengthsSum(graph.constant(ROWS, 7), indices, lengths) for _ in range(2))
    joined = ir.Concat((first, graph.input(5, 7), second), axis)
    steps = build_plan(graph.function(joined), processor).steps
    assert sum(isinstance(step.node, ir.Concat) for step in steps) == 1

    again = ir.Concat((second, first, first), 1 - axis)
    twice = ir.Concat((third := ir.SparseLengthsSum(graph.constant(ROWS, 7), indices, lengths), third), axis)
    graph.check(processor, joined, again, twice, first, ir.Neg(second), ir.Neg(joined))


@pytest.mark.parametrize("kind", ir.FUSED_ROWS)
@pytest.mark.parametrize("width", [2, 18, 64, 150])
def test_bags_of_fused_rows(graph, processor, kind, width):
    bits, pair = ir.FUSED_ROWS[kind]
    rows = np.hstack(quantized_rows(graph, ROWS, width, bits, pair.dtype))
    table, (weights, indices, lengths) = (
        ir.Constant(ir.Type(kind, rows.shape), ir.Payload(rows)),
        lookup(graph),
    )
    graph.check(
        processor,
        ir.FusedRowwiseQuantizedSparseLengthsSum(table, indices, lengths),
        ir.FusedRowwiseQuantizedSparseLengthsWeightedSum(table, weights, indices, lengths, to=ElemKind.FLOAT),
        ir.EmbeddingBagByteRowwiseOffsets(
            table, weights, indices, graph.given([0, 9]), fp16_accumulation=True
        ),
        tolerance=0,
    )


def test_rows_with_separate_scales(graph, processor):
    table, scales, offsets = (
        graph.constant(ROWS, 2, 11, dtype=np.uint8),
        graph.constant(ROWS),
        graph.constant(ROWS),
    )
    graph.check(
        processor, ir.RowwiseQuantizedSparseLengthsWeightedSum(table, scales, offsets, *lookup(graph))
    )


def test_embedding_with_a_padding_row(graph, processor):
    indices = graph.given([[0, 2], [-3, 4]])
    tables = graph.constant(5, 9), graph.input(5, 9)
    graph.check(processor, *(ir.Embedding(table, indices, pad) for table in tables for pad in (-1, 2)))


def test_unary_tables(graph, processor):
    indices, offsets = graph.given([0, 3, 1, 5, 2, 0]), graph.given([0, 2, 3, 3, 6])
    node = ir.BatchedUnaryEmbeddingsBags(
        graph.constant(3, 10, 1), ir.Constant.of([0, 4, 10]), offsets, indices
    )
    graph.check(processor, node)


@pytest.mark.parametrize("pair", [np.float16, np.float32])
def test_split_tables_of_every_type(graph, processor, pair):
    widths = [5, 20, 70, 18, 36]
    tables = [graph.array((4, 5), np.float32), graph.array((4, 20), np.float16)]
    for width, bits in zip(widths[2:], (8, 4, 2), strict=True):
        tables.append(np.hstack(quantized_rows(graph, 4, width, bits, pair)[::-1]))
    padded = [
        np.pad(rows := each.view(np.uint8), [(0, 0), (0, -rows.shape[1] % 16)]).ravel() for each in tables
    ]
    node = ir.IntNBitSplitEmbeddingWeightedBags(
        ir.Constant.of(np.concatenate(padded)),
        ir.Constant.of([], np.uint8),
        ir.Constant.of([ir.WeightsPlacement.HOST.value] * 5),
        ir.Constant.of(np.cumsum([0, *map(len, padded)])[:-1]),
        ir.Constant.of(range(5)),
        ir.Constant.of(np.cumsum([0, *widths])),
        graph.given(graph.random.integers(0, 4, 30)),
        graph.given(np.arange(0, 31, 3)),
        graph.input(30),
        total_dims=sum(widths),
        pooling=ir.SplitEmbeddingPoolingMode.EP_MEAN,
        fp32_headers=pair is np.float32,
    )
    graph.check(processor, node)


@pytest.mark.parametrize(
    ("indices", "bounds", "are_lengths"),
    [
        ([0, ROWS], [0, 1], False),
        ([0, -(2**63)], [0, 1], False),
        ([0, 1], [0, 3], False),
        ([0, 1], [2, 1], False),
        ([0, 1], [-1, 1], False),
        ([0, 1], [1, 2], True),
        ([0, 1], [1, -1], True),
        ([0, 1], [2**63 - 1, 2**63 - 1], True),
    ],
)
def test_faults_are_worded_as_the_reference_words_them(graph, processor, indices, bounds, are_lengths):
    kind = ir.SparseLengthsWeightedSum if are_lengths else ir.EmbeddingBag
    node = kind(graph.constant(ROWS, 8), graph.input(2), graph.given(indices), graph.given(bounds)).named(
        "bag"
    )
    with pytest.raises(InputError, match="'bag'") as found:
        graph.run(graph.function(node), processor)
    with pytest.raises(InputError) as expected:
        graph.expected(node)
    assert str(found.value) == str(expected.value)
