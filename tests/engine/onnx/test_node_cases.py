"""onnx's own node cases, through `glowcfg.backend`."""

from functools import partial

import pytest

import glowcfg.backend
from benchmarks.conformance import PASSING, Verdict, judge, node_cases, pinned_cases
from tests.engine.onnx.support import INTERPRETER, configuration

SHARES = 4  # so that the cases spread over the test workers


@pytest.mark.parametrize("share", range(SHARES))
def test_each_case_passes_or_is_refused(share):
    cases = node_cases()[share::SHARES]
    run = partial(glowcfg.backend.run_model, config=configuration())
    results = {case.name: judge(case, run) for case in cases}
    assert {
        name: why for name, (verdict, why) in results.items() if verdict in (Verdict.WRONG, Verdict.CRASHED)
    } == {}
    # Only a case that has never passed may be refused, such as one that a new onnx adds.
    pinned = pinned_cases() & results.keys()
    assert {name: results[name][1] for name in pinned if results[name][0] not in PASSING} == {}
    assert len(pinned) > len(cases) / 2, "onnx has renamed its cases: run `make conformance`"


def test_the_interpreter_passes_what_the_cpu_does():
    cases = node_cases()[::9]
    cpu, interpreter = (
        {case.name: judge(case, partial(glowcfg.backend.run_model, config=config))[0] for case in cases}
        for config in (configuration(), configuration(*INTERPRETER))
    )
    assert interpreter == cpu
