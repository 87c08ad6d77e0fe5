"""onnx's own node cases, through `glowcfg.backend`."""

from functools import partial

import onnx
from packaging.version import Version

import glowcfg.backend
from benchmarks.conformance import PASSING, Verdict, judge, node_cases, pinned_cases
from tests.engine.onnx.support import INTERPRETER, configuration

#: Older releases of onnx expect align_corners to go by the output's size before it is rounded.
MISTAKEN = {
    f"test_resize_downsample_scales_{mode}_align_corners"
    for mode in ("linear", "cubic")
    if Version(onnx.__version__) < Version("1.24")
}


def test_each_case_passes_or_is_refused():
    """In one test, since each test worker that had a share would have to generate all the cases."""
    cases = [case for case in node_cases() if case.name not in MISTAKEN]
    run = partial(glowcfg.backend.run_model, config=configuration())
    results = {case.name: judge(case, run) for case in cases}
    assert {
        name: why for name, (verdict, why) in results.items() if verdict in (Verdict.WRONG, Verdict.CRASHED)
    } == {}
    # Only a case that has never passed may be refused, such as one that a new onnx adds.
    pinned = pinned_cases() & results.keys()
    assert {name: results[name][1] for name in pinned if results[name][0] not in PASSING} == {}
    assert len(pinned) > len(cases) / 2, "onnx has renamed its cases: run `make conformance`"

    interpret = partial(glowcfg.backend.run_model, config=configuration(*INTERPRETER))
    assert [case.name for case in cases[::9] if judge(case, interpret)[0] != results[case.name][0]] == []
