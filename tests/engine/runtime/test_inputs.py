"""Partial tensors, sanitising, seeded inputs, and weights that arrive after compiling."""

import numpy as np
import pytest

import glowcfg
from glowcfg import Partial
from tests.effects.table import model, normal
from tests.engine.runtime.support import (
    TABLE,
    WEIGHTS,
    bags_by_lengths,
    bags_by_offsets,
    config,
    devices,
    negation,
    on_devices,
    weightless,
)

BACKENDS = pytest.mark.parametrize("backend", ["CPU", "Interpreter", "NNPI", "Habana"])
SANITIZING = {"runtime.sanitize_inputs_percent": 100}


def compiled(source, *settings, **options):
    return glowcfg.compile(source, config(*settings), **options)


@BACKENDS
def test_an_input_may_lie_in_memory_in_any_order(backend):
    source = model("m (float[3, 4] x) => (float[3, 4] y) { y = Neg (x) }")
    network = compiled(source, {"onnxifi.backend_name": backend})
    views = normal(4, 3).T, normal(3, 8)[:, ::2], normal(3, 4)[::-1], np.broadcast_to(normal(4), (3, 4))
    for view in (normal(3, 4), *views):
        np.testing.assert_array_equal(network.run({"x": view})["y"], -view)


@BACKENDS
def test_a_partial_input_is_padded_with_zeros(backend):
    network = compiled(negation(), {"onnxifi.backend_name": backend}, dims={"N": 4})
    assert network.run({"x": Partial(np.float32([1, 2]))})["y"].tolist() == [-1, -2, 0, 0]
    assert network.submit({"x": Partial([3.0], rows=2)}).result()["y"].tolist() == [-3, 0]


def test_only_an_input_that_is_marked_may_be_short_and_none_may_be_long():
    network, lengths = compiled(bags_by_lengths()), np.int32([1, 1, 1])
    with pytest.raises(glowcfg.InputError, match=r"shape \[3\]; expected int32\[8\]"):
        network.run({"indices": np.int32([1, 2, 3]), "lengths": lengths})
    with pytest.raises(glowcfg.InputError, match="at most 8 rows"):
        network.run({"indices": Partial(np.ones(9, np.int32)), "lengths": lengths})
    with pytest.raises(glowcfg.InputError, match=r"Partial\(values, rows=N\)"):
        compiled(negation()).run({"x": Partial([1.0])})


@BACKENDS
@pytest.mark.parametrize("has_end_offset", [True, False])
def test_short_offsets_give_empty_bags(backend, has_end_offset):
    network = compiled(bags_by_offsets(has_end_offset), {"onnxifi.backend_name": backend}, SANITIZING)
    offsets = [0, 2, 3] if has_end_offset else [0, 2]
    bags = network.run(
        {"indices": Partial([4, 5, 6]), "weights": Partial([1, 1, 2]), "offsets": Partial(offsets)}
    )["y"]
    np.testing.assert_allclose(bags[:2], [TABLE[4] + TABLE[5], 2 * TABLE[6]], rtol=1e-6)
    assert not bags[2:].any()


def test_a_bag_never_takes_in_padding():
    with pytest.raises(glowcfg.InputError, match="it has 2 indices, but the bags of 'lengths' take 3"):
        compiled(bags_by_lengths()).run({"indices": Partial([4, 5]), "lengths": [1, 1, 1]})
    with pytest.raises(glowcfg.InputError, match="it has 3 indices, but the bags of 'offsets' take 8"):
        compiled(bags_by_offsets(False)).run(
            {"indices": Partial([4, 5, 6]), "weights": [1] * 8, "offsets": [0, 1, 2, 2]}
        )


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"indices": [0] * 7 + [-1]}, "the index -1; expected 0 to 9"),
        ({"indices": [0] * 7 + [10]}, "the index 10; expected 0 to 9"),
        ({"offsets": [1, 2, 4, 8]}, "start at 1"),
        ({"offsets": [0, 4, 2, 8]}, "fall from 4 to 2"),
        ({"offsets": [0, 2, 4, 7]}, "end at 7, for 8 indices"),
        ({"weights": Partial([1, 1])}, "2 weights for 8 indices"),
    ],
)
def test_sanitizing_names_the_input_and_the_node(changes, problem):
    network = compiled(bags_by_offsets(), SANITIZING)
    good = {"indices": [0] * 8, "weights": [1] * 8, "offsets": [0, 2, 4, 8]}
    assert network.run(good)["y"].any() and not network.run(good | {"offsets": [0] * 4})["y"].any()
    with pytest.raises(glowcfg.InputError, match=f"input '{next(iter(changes))}' of node 'bags'.*{problem}"):
        network.run(good | changes)


@pytest.mark.parametrize("percent", [1, 30, 99])
def test_just_that_share_of_runs_is_sanitized(percent):
    network = compiled(bags_by_lengths(), {"runtime.sanitize_inputs_percent": percent})
    futures = [network.submit({"indices": [0] * 8, "lengths": [1, 1, 1]}) for _ in range(100)]
    assert sum(future.exception() is not None for future in futures) == percent


@pytest.mark.parametrize(
    "source", [bags_by_lengths(), bags_by_offsets(), bags_by_offsets(False), "example:dlrm"], ids=range(4)
)
def test_seeded_inputs_pass_sanitizing(source):
    network = compiled(source, SANITIZING)
    [output] = network.run(network.seeded_inputs()).values()
    assert output.all()


def test_deferred_weights_are_pulled_one_by_one_once_the_devices_hold_the_rest():
    host, buffer, used_when_pulled = glowcfg.Host(config(devices(2, 20))), np.empty((64, 64), np.float32), []

    def loader():
        for name, array in WEIGHTS.items():
            used_when_pulled.append(sum(each["used"] for each in host.statistics()["devices"]))
            buffer[...] = array
            yield name, buffer

    network = host.add("m", weightless(), dims={"N": 2}, static=["a", "b"], weights=loader())
    assert (
        list(network.inputs) == list(network.seeded_inputs({"N": 1})) == ["x"]
        and min(used_when_pulled) > 32768
    )
    assert (
        on_devices(network.report) == [[0], [1]] and network.report["partitions"][0]["weight_bytes"] == 16384
    )
    for x in (normal(2, 64), normal(3, 64)):
        np.testing.assert_allclose(
            network.run({"x": x})["y"], np.tanh(x @ WEIGHTS["a"]) @ WEIGHTS["b"], atol=1e-4
        )


def test_deferred_weights_are_not_copied_on_each_run():
    host = glowcfg.Host(glowcfg.compose(["preset=nnpi_fp16"]))
    network, x = host.add("m", weightless(), static=WEIGHTS, weights=WEIGHTS), normal(2, 64) / 8
    np.testing.assert_allclose(
        network.run({"x": x})["y"], np.tanh(x @ WEIGHTS["a"]) @ WEIGHTS["b"], atol=0.05
    )
    assert network.report["copies"]["host_to_device"] == {"count": 1, "bytes": x.nbytes}


def broken_loader():
    yield "a", WEIGHTS["a"]
    raise OSError("the disk is gone")


@pytest.mark.parametrize(
    ("weights", "problem"),
    [
        (None, "no weight was loaded for the static input 'a' and 1 other"),
        ({"a": WEIGHTS["a"]}, "no weight was loaded for the static input 'b'. Give"),
        (WEIGHTS | {"c": 1}, "'c' is not one of the static inputs"),
        (WEIGHTS | {"b": normal(2, 2)}, r"'b' has shape \[2, 2\]"),
        (WEIGHTS | {"b": np.ones((64, 64))}, "'b' is float64"),
        (broken_loader(), "OSError: the disk is gone"),
    ],
)
def test_a_fault_in_the_deferred_weights_fails_the_add_and_takes_no_memory(weights, problem):
    host = glowcfg.Host(config())
    with pytest.raises(glowcfg.InputError, match=problem):
        host.add("m", weightless(), dims={"N": 2}, static=["a", "b"], weights=weights)
    assert host.statistics()["devices"][0]["used"] == 0 and not host.statistics()["networks"]
    host.add("m", weightless(), static=["a", "b"], weights=WEIGHTS)


def test_a_negative_seed_is_refused():
    with pytest.raises(glowcfg.Error, match="the seed is -1"):
        glowcfg.compile("example:overflow").seeded_inputs(seed=-1)
