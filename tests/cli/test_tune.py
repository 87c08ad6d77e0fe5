"""`tune`. Timings are scripted here, so that no test depends on the machine's speed."""

import random
from itertools import product
from math import inf
from pathlib import Path

import numpy as np
import pytest
import yaml

import glowcfg
from glowcfg.engine.runtime import program_of
from glowcfg.engine.tools.tuning import search, space, tuner
from glowcfg.engine.tools.tuning.measurements import cost, duel, median_range
from tests.workflows.experiments import read, save_inputs, save_model

AMPLE = 600
FLOAT_WEIGHTS = "quantization.weights=float"
#: Fixing these leaves few candidates, which a test can afford to exhaust.
FEW = "cpu.isa=auto", "cpu.matmul_precision=fp32", "fp16.clip_to_fp16=false", FLOAT_WEIGHTS


@pytest.fixture
def timed_by(monkeypatch):
    """Replaces the clock by a function of the configuration, on a machine of four cores."""
    monkeypatch.setattr(space, "usable_cores", lambda: 4)
    return lambda seconds: monkeypatch.setattr(
        tuner, "cost", lambda network, *_: seconds(program_of(network).config)
    )


def tuned(run, *arguments):
    return run("tune", *arguments, f"--budget={AMPLE}", "--out", "out", "--format", "json").json


def tried(found):
    return {key for trial in found["trials"] for key in trial["settings"]}


def test_least_memory_gives_a_sparse_preset_that_loads_and_passes_check(run):
    found = run("tune", "example:dlrm", "--objective=memory", "--atol=0.005", "--name=small", *FEW)
    assert found.status == 0 and "quantization.tables=int8" in found.out
    [folder] = Path("multirun").iterdir()
    preset = yaml.safe_load((folder / "preset/small.yaml").read_text())
    assert preset["quantization"] == {"tables": "int8"} and preset.keys() <= {"quantization", "fp16"}
    settings = "--config-dir", str(folder), "preset=small"
    assert " ".join(settings) in found.out
    checked = run("check", "example:dlrm", *settings, "--atol=0.005", "--format=json").json
    result = read(folder / "record.json")["result"]
    assert checked["ok"] and checked["partitions"][0]["bytes"] == result["best"]["memory_bytes"]
    assert result["gain"] == result["start"]["memory_bytes"] / result["best"]["memory_bytes"] > 2
    assert any("quantization.keep_float" in trial["settings"] for trial in result["trials"])  # with 4 bits
    assert run("replay", str(folder)).status == 0


def test_the_preset_holds_only_what_mattered(run, timed_by):
    timed_by(lambda config: (0.5 if config.cpu.threads == 2 else 1) - 0.001 * config.fp16.convert_to_fp16)
    found = tuned(run, "example:cnn", "--atol=1", *FEW)
    assert min(found["trials"], key=lambda trial: trial["value"])["settings"] != found["settings"]
    assert (found["settings"], found["gain"], found["best"]["value"]) == ({"cpu.threads": 2}, 2, 500)
    assert glowcfg.compose(["--config-dir", "out", "preset=tuned"]).changed() == {"cpu.threads": 2}


def test_a_winner_by_luck_is_measured_again_and_no_gain_is_claimed(run, timed_by):
    chance = random.Random(0)
    timed_by(lambda config: chance.uniform(0.5, 1.5))
    found = tuned(run, "example:cnn", "--atol=1", *FEW)
    assert min(trial["value"] for trial in found["trials"]) < 0.8 * found["start"]["value"]
    assert (found["settings"], found["gain"]) == ({}, None)
    assert yaml.safe_load(Path(found["preset"]).read_text()) is None


def test_flags_that_the_user_set_stay_fixed(run, timed_by, monkeypatch):
    timed_by(lambda config: 1 / config.cpu.threads)
    monkeypatch.setenv("FLAGS_cpu_threads", "1")
    found = tuned(run, "example:dlrm", "--atol=1", "fp16=default", *FEW)
    assert tried(found) == {"quantization.tables"}
    assert found["usage"][-1] == "cpu.threads=1"


def test_only_settings_that_can_matter_are_searched(run, timed_by):
    timed_by(lambda config: 1)
    for_memory = tuned(run, "example:cnn", "--objective=memory", "--atol=1")
    assert tried(for_memory) == {"fp16.convert_to_fp16", "fp16.clip_to_fp16", "quantization.weights"}
    assert tried(tuned(run, "example:dlrm", "--objective=memory")) == set()  # no tolerance, so no loss
    assert tried(tuned(run, "example:cnn", "onnxifi.backend_name=Interpreter", "fp16=default")) == set()
    on_nnpi = tuned(run, "example:cnn", "onnxifi.backend_name=NNPI", "fp16=clip", "cpu=default")
    assert tried(on_nnpi) == {"nnpi.num_parallel_chunks"}


def test_throughput_may_take_more_devices(run, timed_by):
    timed_by(lambda config: 1 / config.generic.num_devices)
    found = tuned(run, "example:cnn", "--objective=throughput", "fp16=default", "cpu=default")
    assert found["settings"] == {"generic.num_devices": 4, "generic.saturate_host": True}
    assert (found["start"]["value"], found["best"]["value"]) == (1, 4)


def test_real_inputs_let_it_calibrate_for_int8(run):
    model, inputs = save_model("model.onnx"), save_inputs("inputs.npz")
    found = tuned(
        run, model, "--inputs", inputs, "--objective=memory", "--atol=0.2", "fp16=default", FLOAT_WEIGHTS
    )
    assert found["settings"] == {"quantization.load_profile": str(Path("out/tuned.profile.yaml").absolute())}
    assert run("check", model, "--inputs", inputs, *found["usage"]).status == 0


def test_a_start_beyond_the_tolerance_is_mended_or_refused(run):
    arguments = save_model("model.onnx", scale=1e5), "--dim=batch=4", "--objective=memory", FLOAT_WEIGHTS
    found = tuned(run, *arguments, "fp16.convert_to_fp16=true", "--atol=1e6")
    assert (found["settings"], found["gain"]) == ({"fp16.clip_to_fp16": True}, None)
    refused = run("tune", *arguments, "fp16=convert", "--atol=1")
    assert refused.status == 2 and "beyond the tolerance" in refused.err
    assert not Path("multirun").exists()


@pytest.mark.parametrize("objective", ["latency", "throughput"])
def test_a_spent_budget_still_measures_the_start(tmp_path, objective):
    found = glowcfg.tune("example:cnn", objective=objective, budget=1e-6, out=tmp_path)
    assert len(found.trials) == 1 < found.candidates and found.start.value > 0 and not found.settings


@pytest.mark.parametrize("objective", ["latency", "throughput"])
def test_cost_runs_every_batch_equally_often(objective):
    class Counting(list):
        run = list.append

    network = Counting()
    assert cost(network, ["a", "b"], objective, 0.01) > 0
    assert network.count("a") == network.count("b") > 0


def test_a_duel_is_interleaved():
    order = []
    found = duel(lambda: order.append("a") or 3, lambda: order.append("b") or 2, seconds=0)
    assert "".join(order).startswith("abbaabba") and tuple(found) == (3, 2, 1.5, 1.5, 1.5)


@pytest.mark.parametrize("rounds", [9, 20, 41])
def test_pure_noise_seldom_looks_like_a_gain(rounds):
    chance = random.Random(0)
    ranges = [median_range([chance.lognormvariate(0, 0.3) for _ in range(rounds)]) for _ in range(2000)]
    assert 0 < sum(low > 1 for low, _ in ranges) <= 30


def test_the_search_tries_each_valid_choice_once():
    valid, asked = [each for each in product(range(3), range(2), range(3)) if each[1] <= each[0]], []

    def cost_of(choice):
        asked.append(choice)
        return inf if choice[2] == 1 else -sum(choice)

    costs = search.search([3, 2, 3], valid, cost_of, lambda: True, seed=0)
    assert asked[0] == (0, 0, 0) and sorted(asked) == valid and min(costs, key=costs.get) == (2, 1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget", "soon"], "such as 60s, 5m or 1h"),
        (["--budget", "0s"], "a time above 0"),
        (["--atol=-1"], "not below 0"),
        (["--name", "../up"], "a preset cannot be named"),
        (["--name", "mine", "--out", "conf"], "mine.yaml exists, and glowcfg did not write it"),
        (["runtime.cpu_memory=1"], "runtime.cpu_memory"),
    ],
)
def test_refusals(run, arguments, message):
    Path("conf/preset").mkdir(parents=True)
    Path("conf/preset/mine.yaml").write_text("cpu: {threads: 1}\n")
    found = run("tune", "example:cnn", *arguments)
    assert found.status == 2 and message in found.err
    assert not Path("multirun").exists()


def test_the_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setattr("glowcfg.experiments.tuning.study.find_spec", lambda name: None)
    assert "pip install 'glowcfg[tune]'" in run("tune", "example:cnn").err


def test_the_command_that_it_prints_runs_as_it_stands(run, timed_by):
    timed_by(lambda config: 0.5 if config.cpu.threads == 2 else 1)
    np.savez("in.npz", **glowcfg.compile("example:cnn").seeded_inputs())
    found = run("tune", "example:cnn", "--inputs", "in.npz", f"--budget={AMPLE}", "--out", "out", *FEW)
    command = found.out.splitlines()[-1].split()
    assert command[:5] == ["glowcfg", "run", "example:cnn", "--inputs", "in.npz"]
    assert run(*command[1:]).status == 0
