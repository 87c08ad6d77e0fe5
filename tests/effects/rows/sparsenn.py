from functools import partial

import numpy as np

from tests.effects.table import Case, assert_same_outputs, normal, row, threads_started_by
from tests.engine.runtime.support import on_devices, recommender

ENABLED = {"generic.num_devices": 2, "sparsenn.enabled": True}
TWO_CARDS = ENABLED | {"sparsenn.num_cards": 2}
PLAIN, DISABLED = Case(recommender, TWO_CARDS), Case(recommender)
ON_NNPI = Case(
    partial(recommender, batch=4096),
    {"sparsenn.enabled": True, "onnxifi.backend_name": "NNPI", "cpu.threads": 8},
)

with_tanh = partial(recommender, after="Tanh ({})")
with_norm = partial(recommender, after="LayerNormalization ({}, scale)", scale=normal(16))
with_tile = partial(recommender, after="Tile ({}, repeats)", batch=1, repeats=np.array([4, 1]))


def count(kind, trial):
    return [each["nodes"].get(kind, 0) for each in trial.partitions]


def assert_moves_to_the_lookups(kind, off, on):
    assert (count(kind, off), count(kind, on)) == ([0, 0, 4], [2, 2, 0])
    assert_same_outputs(off, on)


@row("sparsenn.enabled", True, Case(recommender), idle=Case())
def sets_the_lookups_apart(off, on):
    assert [each["name"] for each in on.partitions] == ["SLSPartition_0", "NonSLSPartition_"]
    assert (count("SparseLengthsSum", off), count("SparseLengthsSum", on)) == ([4], [4, 0])
    assert_same_outputs(off, on)


@row("sparsenn.num_cards", 2, Case(recommender, ENABLED), idle=DISABLED)
@row("sparsenn.sls_table_kbytes_per_card", 8, Case(recommender, ENABLED), idle=PLAIN)
def takes_a_second_card(off, on):
    assert (on_devices(off.report), on_devices(on.report)) == ([[0], [0]], [[0], [1], [0, 1]])
    assert_same_outputs(off, on, 0)


def speed_ups(off, on):
    pairs = zip(off.partitions, on.partitions, strict=True)
    return [round(before["modelled_ms"] / after["modelled_ms"], 6) for before, after in pairs]


@row("sparsenn.num_cores_sls", 4, ON_NNPI, idle=PLAIN)
def gives_the_lookups_threads(off, on):
    assert threads_started_by(on) - threads_started_by(off) == 3
    assert speed_ups(off, on) == [4, 1]
    assert_same_outputs(off, on)


@row("sparsenn.num_cores_other", 3, ON_NNPI, idle=PLAIN)
def gives_the_rest_threads(off, on):
    assert threads_started_by(on) - threads_started_by(off) == 2
    assert speed_ups(off, on) == [1, 3]
    assert_same_outputs(off, on)


@row("sparsenn.add_sls_concats", True, PLAIN, idle=Case(partial(recommender, (64, 64)), TWO_CARDS))
def sends_one_tensor_from_each_card(off, on):
    assert [trial.report["copies"]["device_to_host"]["count"] for trial in (off, on)] == [4, 2]
    assert_same_outputs(off, on, 0)


@row(
    "sparsenn.balance_perf_model",
    True,
    Case(partial(recommender, lengths=(30, 2, 2, 2)), TWO_CARDS),
    idle=PLAIN,
)
def gives_a_busy_table_a_card_of_its_own(off, on):
    assert (count("SparseLengthsSum", off), count("SparseLengthsSum", on)) == ([2, 2, 0], [1, 3, 0])
    assert_same_outputs(off, on, 0)


@row("sparsenn.pair_ln_with_sls", True, Case(with_norm, TWO_CARDS), idle=PLAIN)
def moves_the_normalizations(off, on):
    assert_moves_to_the_lookups("LayerNormalization", off, on)


@row(
    "sparsenn.pair_tile_with_sls",
    True,
    Case(with_tile, TWO_CARDS),
    idle=Case(partial(with_tile, batch=2), TWO_CARDS),
)
def moves_the_tiles(off, on):
    assert_moves_to_the_lookups("Tile", off, on)


@row("sparsenn.pair_sls_with", "Tanh", Case(with_tanh, TWO_CARDS), idle=PLAIN)
def moves_the_tanhs(off, on):
    assert_moves_to_the_lookups("Tanh", off, on)


@row(
    "sparsenn.concat_split_size",
    2,
    Case(with_tanh, TWO_CARDS | {"sparsenn.pair_sls_with": "Tanh,Concat"}),
    idle=Case(with_tanh, TWO_CARDS),
)
def gives_each_card_a_piece_of_the_concat(off, on):
    assert (count("Concat", off), count("Concat", on)) == ([0, 0, 1], [1, 1, 1])
    assert_same_outputs(off, on, 0)
