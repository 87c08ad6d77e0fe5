import itertools

import pytest

import glowcfg
from glowcfg.composition.config import snapshot_of
from glowcfg.engine.backends import CpuBackend
from glowcfg.engine.runtime.compiling.compilation import Compiler
from glowcfg.experiments.bisecting.search import smallest
from tests.effects.table import mlp, model
from tests.workflows import wrong_passes
from tests.workflows.models import LARGE, MILD, concat_of_tanh, floats, rms

DEFAULTS = glowcfg.GlowConfig()


def bisect(made, *settings, **options):
    return glowcfg.bisect(made, glowcfg.compose(settings), **options)


def innocents(count):
    flags = snapshot_of(DEFAULTS).registry.flags
    groups = "generic", "debug", "sparsenn", "nnpi", "interpreter", "runtime"
    keys = [key for key, it in flags.items() if it.group in groups and isinstance(it.default, bool)]
    return {key: not DEFAULTS[key] for key in keys[:count]}


def test_when_nothing_fails_it_says_so():
    found = bisect(rms(), "fp16=clip", inputs=MILD)
    assert (found.fault, found.culprits, found.compiles) == (None, [], 1)


def test_one_culprit_among_thirty_takes_at_most_fifteen_compiles(monkeypatch, tmp_path):
    compiles, lower = [], Compiler.lower
    monkeypatch.setattr(Compiler, "lower", lambda *given: compiles.append(1) or lower(*given))
    monkeypatch.chdir(tmp_path)
    config = DEFAULTS.replace(innocents(29) | {"fp16.convert_to_fp16": True})
    assert len(config.changed()) == 30
    found = glowcfg.bisect(rms(), config, inputs=LARGE)
    assert found.culprits == ["fp16.convert_to_fp16"] and found.settings == ["fp16.convert_to_fp16=true"]
    assert found.compiles == len(compiles) <= 15
    assert not list(tmp_path.iterdir())


def test_any_one_or_two_culprits_are_found_quickly():
    suspects = [f"flag{number}" for number in range(30)]
    for count, limit in (1, 7), (2, 14):
        for culprits in itertools.combinations(suspects, count):
            trials = []

            def fails(chosen, culprits=culprits, trials=trials):
                trials.append(chosen)
                return set(culprits) <= set(chosen)

            assert smallest(suspects, fails) == list(culprits) and len(trials) <= limit


def test_a_setting_that_only_makes_up_for_another_is_dropped():
    def fails(chosen):
        return "c" in chosen and ("a" not in chosen or "d" in chosen)

    assert smallest(list("abcd"), fails) == ["c"]


def test_a_pair_of_settings():
    settings = "cpu.threads=1", "onnxifi.backend_name=Habana", "fp16=clip", "runtime.enable_p2p=true"
    found = bisect(mlp(), *settings)
    assert found.culprits == ["fp16.convert_to_fp16", "onnxifi.backend_name"]
    assert found.refused and "float16" in found.fault


def test_a_refusal_that_only_the_search_causes_is_not_the_fault():
    made = model(
        "m (float[2] x) => (float[2] y) { s = Mul (x, x)  r = Sqrt (s)  y = Add (r, w) }", w=floats(1, 2)
    )
    found = bisect(made, "fp16=convert", "fp16.clip_quant_range_to_fp16=true", inputs=LARGE)
    assert (found.culprits, found.refused) == (["fp16.convert_to_fp16"], False)
    found = bisect(mlp(), "runtime.cpu_memory=20", "generic.num_devices=3", "runtime.available_devices=0,1,7")
    assert found.culprits == ["runtime.available_devices"]


@pytest.mark.parametrize("name", ["OptimizeArithmeticNodes", "FuseGelu"])
def test_a_wrong_rule_in_a_pass_of_glow_or_of_the_cpu(monkeypatch, name):
    wrong_passes.register(monkeypatch, name, wrong_passes.tanh_to_sigmoid)
    found = bisect(mlp(), "cpu.threads=1", "fp16=clip")
    assert found.culprits == [name] and found.compiles <= 10


def test_a_wrong_pass_of_the_tests_own(monkeypatch):
    wrong_passes.register(monkeypatch, "Sabotage", wrong_passes.tanh_to_sigmoid)
    target = CpuBackend.target
    monkeypatch.setattr(CpuBackend, "target", target._replace(own_passes=("Sabotage", *target.own_passes)))
    assert bisect(mlp()).culprits == ["Sabotage"]


def test_a_pair_of_passes(monkeypatch):
    wrong_passes.register(monkeypatch, "OptimizeClips", wrong_passes.mirror_tanh)
    wrong_passes.register(monkeypatch, "FuseBias", wrong_passes.drop_negation)
    assert bisect(concat_of_tanh()).culprits == ["OptimizeClips", "FuseBias"]


def test_a_pass_that_breaks_the_graph(monkeypatch):
    wrong_passes.register(monkeypatch, "HoistCode", wrong_passes.break_types)
    found = bisect(mlp(), "cpu.threads=1")
    assert found.culprits == ["HoistCode"] and found.refused and found.compiles <= 12


def test_a_setting_and_the_pass_that_it_brings_in(monkeypatch):
    def when_asked(node: wrong_passes.ir.Tanh, context):
        return context.config.generic.sink_tanh_below_concat and wrong_passes.tanh_to_sigmoid(node, context)

    wrong_passes.register(monkeypatch, "SinkConversions", when_asked)
    found = bisect(concat_of_tanh(), "generic.sink_tanh_below_concat=true", "cpu.threads=1")
    assert found.culprits == ["generic.sink_tanh_below_concat", "SinkConversions"]


def test_bad_inputs_are_refused_and_not_bisected():
    with pytest.raises(glowcfg.InputError, match="input 'x' is missing"):
        bisect(rms(), "fp16=clip", inputs={})
