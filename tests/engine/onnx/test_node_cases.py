"""onnx's own node cases, through `glowcfg.backend`."""

from functools import partial

import pytest

import glowcfg.backend
from benchmarks.conformance import Verdict, judge, node_cases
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
    assert sum(verdict is Verdict.PASSED for verdict, _ in results.values()) > 0.84 * len(cases)


def test_the_interpreter_passes_what_the_cpu_does():
    cases = node_cases()[::9]
    cpu, interpreter = (
        {case.name: judge(case, partial(glowcfg.backend.run_model, config=config))[0] for case in cases}
        for config in (configuration(), configuration(*INTERPRETER))
    )
    assert interpreter == cpu
