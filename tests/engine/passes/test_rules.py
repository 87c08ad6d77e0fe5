"""Each pass fires where it should, stays away where it should, and never changes the outputs."""

import pkgutil
from functools import cache
from importlib import import_module

import pytest

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import Target
from glowcfg.engine.passes.driver import PASSES, Context
from glowcfg.engine.passes.names import GLOW_PASSES, LOWER
from glowcfg.engine.passes.pipeline import Pipeline
from glowcfg.engine.passes.stages import common_stages
from tests.engine.passes import cases
from tests.engine.passes.cases.table import CASES
from tests.engine.passes.graphs import assert_same_outputs, function_of, shape_of

for module in pkgutil.iter_modules(cases.__path__):
    import_module(f"{cases.__name__}.{module.name}")

TARGET = Target("test", fuses_activation=lambda convolution, activation: convolution.group == 1)
COMMON_PASSES = {entry.name for stage in common_stages(Pipeline(), GlowConfig()) for entry in stage.pipeline}
# DCE needs nodes that no output reads, and one pass is lossy: test_special_passes.py has them.
TESTED_ELSEWHERE = {"DCE", "EmptyPass", "ReplaceZeroScaleFP16QuantNodes", LOWER}


@cache
def outcome(number, has_chosen_scales=True):
    case = CASES[number]
    function = function_of(*case.outputs)
    function.has_chosen_scales = has_chosen_scales
    context = Context(function, GlowConfig(case.flags), Journal(), TARGET)
    return context, PASSES[case.name].run(context)


@pytest.mark.parametrize("number", range(len(CASES)), ids=[f"{case.name}: {case.title}" for case in CASES])
def test_case(number):
    case, (context, fired) = CASES[number], outcome(number)
    original = function_of(*case.outputs)
    assert shape_of(context.function) == (case.becomes or shape_of(original))
    assert bool(fired) == bool(case.becomes)
    ir.verify(context.function)
    assert_same_outputs(original, context.function, case.error)
    assert not PASSES[case.name].run(context), "a second run must report no change, or no fixed point ends"


def test_no_case_moves_a_rounding_of_the_models_own():
    for number, case in enumerate(CASES):
        original = function_of(*case.outputs)
        if original.of_kind(ir.ConvertTo) or any(node.type.kind.is_quantized for node in original):
            assert_same_outputs(original, outcome(number, has_chosen_scales=False)[0].function)


def test_glow_has_sixty_passes():
    assert len(set(GLOW_PASSES)) == 60


@pytest.mark.parametrize("name", sorted({*GLOW_PASSES, *COMMON_PASSES} - TESTED_ELSEWHERE))
def test_every_rule_fires_in_some_case_and_every_pass_stays_in_one(name):
    fired = [outcome(number)[1] for number, case in enumerate(CASES) if case.name == name]
    rules = {rule.__name__ for rule in (*PASSES[name].sweeps, *(rule for _, rule in PASSES[name].rules))}
    assert rules == {rule for each in fired for rule in each}
    assert not all(fired)
