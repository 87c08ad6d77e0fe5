import numpy as np
import pytest

import glowcfg
from glowcfg.engine.runtime import program_of
from glowcfg.engine.runtime.compiling import compilation
from tests.effects.table import mlp, model, normal
from tests.engine.runtime.support import (
    assert_same_as_on_one_device,
    config,
    devices,
    on_devices,
    recommender,
)


def spread(source, *settings, **flags):
    network = glowcfg.compile(source, config(*settings, sparsenn={"enabled": True, **flags}))
    assert_same_as_on_one_device(network, source)
    return network.report


def count(kind, report):
    return [each["nodes"].get(kind, 0) for each in report["partitions"]]


def test_it_takes_the_fewest_cards_that_divide_the_host_and_saturates_the_rest():
    report = spread(recommender(), devices(4, 14), {"generic.saturate_host": True})
    assert on_devices(report) == [[0, 2], [1, 3], [0, 1, 2, 3]]


def test_tables_that_do_not_fit_beside_the_rest_are_left_to_a_simpler_scheme():
    report = spread(recommender((250, 250)), devices(3, 17))
    assert report["scheme"] != "SparseNN" and "sparsenn.enabled" in report["inert_flags"]
    assert report["notes"][0].startswith("SparseNN gave no plan, as the tables do not fit")


def test_a_model_without_lookups_is_left_to_a_simpler_scheme():
    assert "the model has no embedding lookup" in spread(mlp())["notes"][0]


def test_the_budget_is_never_evaded_and_the_refusal_gives_one_that_works():
    for budget in (0, 7):
        with pytest.raises(
            glowcfg.ModelError, match=r"16,384 bytes.*sls_table_kbytes_per_card=8 would make them fit"
        ):
            spread(recommender(), devices(2, 0), sls_table_kbytes_per_card=budget)
    assert count("SparseLengthsSum", spread(recommender(), devices(2, 0), sls_table_kbytes_per_card=8)) == [
        2,
        2,
        0,
    ]


def test_too_few_devices_are_refused():
    with pytest.raises(glowcfg.SettingsError, match=r"Set generic\.num_devices=3"):
        spread(recommender(), devices(2, 0), num_cards=3)


def test_clips_stay_with_their_lookups():
    source = recommender(after="Clip ({}, low, high)", low=np.float32(-1), high=np.float32(1))
    assert count("Clip", spread(source, devices(2, 0), num_cards=2)) == [2, 2, 0]


def test_a_concat_that_feeds_a_tanh_is_split_with_it():
    source, sinking = recommender(after="Tanh ({})"), {"generic.sink_tanh_below_concat": True}
    report = spread(
        source, devices(2, 0), sinking, num_cards=2, pair_sls_with="Concat,Tanh", concat_split_size=2
    )
    assert (count("Tanh", report), count("Concat", report)) == ([1, 1, 0], [1, 1, 1])


def test_a_whole_concat_keeps_its_tables_on_one_card():
    report = spread(
        recommender(after="Tanh ({})"),
        devices(2, 0),
        num_cards=2,
        pair_sls_with="Concat,Tanh",
        concat_split_size=4,
    )
    assert count("SparseLengthsSum", report) == [4, 0]


def test_lookups_that_share_a_table_or_feed_each_other_share_a_card():
    text = """m (int64[4, 3] i, int64[4, 3] j) => (float[4, 3] y, float[4, 3] c) {
        k = Abs (i)
        ga = Gather (shared, k)  a = ReduceSum <keepdims = 0> (ga, one)
        gb = Gather (shared, j)  b = ReduceSum <keepdims = 0> (gb, one)
        gc = Gather (own, k)     c = ReduceSum <keepdims = 0> (gc, one)
        weights = Unsqueeze (b, two)
        gd = Gather (last, j)  wd = Mul (gd, weights)  d = ReduceSum <keepdims = 0> (wd, one)
        y = Add (a, d)
    }"""
    tables = {name: normal(20, 3, seed=seed) for seed, name in enumerate(("shared", "own", "last"))}
    report = spread(model(text, one=[1], two=[2], **tables), devices(2, 0), num_cards=2, add_sls_concats=True)
    assert count("SparseLengthsSum", report) == [2, 1, 0] and count("SparseLengthsWeightedSum", report) == [
        1,
        0,
        0,
    ]
    assert count("Abs", report) == [1, 1, 0]


def test_with_resident_tensors_the_rest_runs_where_most_of_them_are():
    source, direct = (
        recommender(lengths=(30, 2, 2, 2)),
        {"runtime.enable_drt": True, "runtime.enable_p2p": True},
    )
    report = spread(source, devices(2, 0), direct, num_cards=2, balance_perf_model=True)
    assert report["copies"]["peer_to_peer"]["count"] == 1 and [
        each["runs"] for each in report["devices"]
    ] == [1, 2]


def test_copies_of_the_rest_are_compiled_only_as_often_as_can_be_of_use(monkeypatch):
    monkeypatch.setattr(compilation, "usable_cores", lambda: 2)
    source = recommender()
    network = glowcfg.compile(source, config(devices(20, 0), sparsenn={"enabled": True, "num_cards": 20}))
    assert_same_as_on_one_device(network, source)
    *_, executables = program_of(network).latest.executables.values()
    assert [device.id for device in executables] == list(range(20))
    assert len(set(executables.values())) == 8
