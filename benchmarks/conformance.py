"""Runs onnx's own node cases through glowcfg and ONNX Runtime, and writes docs/engine/operators.md.

python -m benchmarks.conformance [SETTING ...]

It also adds the cases that pass to the list that the tests insist on. With settings, it only prints the
counts. The exit status is 1 if a case crashes or gives a wrong answer.
"""

import os
import sys
import textwrap
import warnings
from collections import Counter, defaultdict
from enum import Enum
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import glowcfg
from glowcfg.engine.onnx import import_route
from glowcfg.engine.onnx.operators import microsoft  # noqa: F401  (this registers their converters)
from glowcfg.engine.onnx.operators.registry import CONVERTERS
from glowcfg.engine.onnx.operators.vendor import DOMAIN
from glowcfg.files import replacing

PAGE = Path(__file__).parent.parent / "docs/engine/operators.md"
PINNED = Path(__file__).parent.parent / "tests/engine/onnx/passing_node_cases.txt"


class Verdict(Enum):
    PASSED = "passed"
    REFUSED = "refused"
    DRAWN = "drew other numbers"
    WRONG = "wrong"
    CRASHED = "crashed"


PASSING = (Verdict.PASSED, Verdict.DRAWN)


def pinned_cases():
    """The names of the cases that have passed, in any release of onnx."""
    return set(PINNED.read_text().split())


def pin(cases, verdicts):
    """It never drops a name: giving a case up is a decision, and an edit by hand."""
    passing = {case.name for case, verdict in zip(cases, verdicts, strict=True) if verdict in PASSING}
    with replacing(PINNED) as stream:
        stream.write("".join(f"{name}\n" for name in sorted(pinned_cases() | passing)).encode())


@cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some cases overflow on purpose
        cases = collect_testcases(None)
    # Older releases of onnx give this case wrong indices, which have since been corrected.
    is_old = onnx.defs.onnx_opset_version() < 29
    return [it for it in cases if not (is_old and it.name == "test_maxunpool_export_with_output_shape")]


def as_arrays(values):
    return [
        onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values
    ]


def expects_one_draw(case, inputs):
    """Whether the expected outputs are one generator's random numbers, which ONNX does not specify."""
    op_types = {node.op_type for node in case.model.graph.node}
    if op_types == {"Dropout"}:
        return len(inputs) == 3 and all(inputs[1:])  # a ratio above 0, in training mode
    return any(each.startswith(("Random", "Bernoulli", "Multinomial")) for each in op_types)


def assert_similar(expected, outputs, case):
    """As onnx's newest runner does. Older ones cannot compare bfloat16 values."""
    assert len(outputs) == len(expected), f"it gives {len(outputs)} outputs"
    for wanted, found in zip(expected, outputs, strict=True):
        rtol = case.rtol
        if all(str(getattr(each, "dtype", "")) == "bfloat16" for each in (wanted, found)):
            wanted, found, rtol = wanted.astype(np.float32), found.astype(np.float32), max(rtol, 2**-6)
        Runner.assert_similar_outputs([wanted], [found], rtol=rtol, atol=case.atol)


def judge(case, run, refusal=glowcfg.Error):
    """The verdict on `run(model, inputs)`, and the reason for it."""
    for inputs, expected in case.data_sets:
        try:
            outputs = run(case.model, as_arrays(inputs))
        except refusal as error:
            return Verdict.REFUSED, str(error)
        except Exception as error:
            return Verdict.CRASHED, repr(error)
        if expects_one_draw(case, as_arrays(inputs)):
            ours, theirs = ([(x.dtype, x.shape) for x in each] for each in (outputs, as_arrays(expected)))
            return (Verdict.DRAWN, "") if ours == theirs else (Verdict.WRONG, f"it gives {ours}")
        try:
            assert_similar(as_arrays(expected), list(outputs), case)
        except (AssertionError, TypeError, ValueError) as error:
            return Verdict.WRONG, str(error)
    return Verdict.PASSED, ""


def run_onnxruntime(runtime, model, inputs):
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    arrays = [np.asarray(each) if isinstance(each, np.generic) else each for each in inputs]
    return session.run(
        None, {each.name: array for each, array in zip(model.graph.input, arrays, strict=True)}
    )


def operator_of(case, by_name):
    """The operator that a case is about. An `_expanded` case runs the function body of its namesake."""
    nodes = by_name.get(case.name.partition("_expanded")[0], case).model.graph.node
    return nodes[-1].domain, nodes[-1].op_type


def vendor_operators():
    prefix = f"{DOMAIN}."
    return sorted(name.removeprefix(prefix) for name in CONVERTERS if name.startswith(prefix))


def page(cases, ours, theirs, runtime_version):
    by_name = {case.name: case for case in cases}
    counts = defaultdict(Counter)
    for case, our_verdict, their_verdict in zip(cases, ours, theirs, strict=True):
        passes = {"ours": our_verdict is Verdict.PASSED, "theirs": their_verdict is Verdict.PASSED}
        counts[operator_of(case, by_name)].update(
            cases=1, **{name: int(each) for name, each in passes.items()}
        )
    rows = []
    for domain, name in sorted({(each.domain, each.name) for each in onnx.defs.get_all_schemas()}):
        count = counts[domain, name]
        route = import_route(onnx.defs.get_schema(name, domain)) or "not supported"
        label = f"{domain}.{name}" if domain else name
        rows.append(f"| {label} | {route} | {count['cases']} | {count['ours']} | {count['theirs']} |")
    our, their = Counter(ours), Counter(theirs)
    return "\n".join(
        [
            "# Operators",
            "",
            "To learn whether glowcfg runs an ONNX operator, find it in the long table below.",
            "",
            f"`make conformance` writes this page. It runs the {len(cases):,} operator test cases",
            f"of onnx {onnx.__version__} through `glowcfg.backend` and ONNX Runtime {runtime_version},",
            "on the CPU with default settings, and judges both with onnx's own comparison.",
            "",
            "| | Passed | Not supported | Random | Wrong answer | Crashed |",
            "|---|--:|--:|--:|--:|--:|",
            f"| glowcfg | {' | '.join(f'{our[each]:,}' for each in Verdict)} |",
            f"| ONNX Runtime | {' | '.join(f'{their[each]:,}' for each in Verdict)} |",
            "",
            "A case is *not supported* if glowcfg says so in an error, or if ONNX Runtime raises any",
            "exception. For ONNX Runtime, that includes opsets newer than it knows, and element types that",
            "its Python interface cannot take. A *random* case expects one particular draw, which ONNX does",
            "not specify, so only its types and shapes are compared.",
            "",
            "The last two columns below count the cases that pass. A *converter* is glowcfg's own code for",
            "an operator. A *function body* is ONNX's definition of it in simpler operators. Where a",
            "supported operator misses cases, they use types or features that are",
            "[not supported](onnx.md#what-is-not-supported).",
            "",
            "| Operator | Imported by | Cases | glowcfg | ONNX Runtime |",
            "|---|---|--:|--:|--:|",
            *rows,
            "",
            "## ONNX Runtime's operators",
            "",
            "These operators of the domain `com.microsoft` run too. onnx has no cases for them, so the tests",
            "compare them with ONNX Runtime. [ONNX models](onnx.md#optimised-models) gives their limits.",
            "",
            textwrap.fill(", ".join(vendor_operators()) + ".", 110),
            "",
        ]
    )


def main(settings):
    cases = node_cases()
    run = partial(glowcfg.backend.run_model, config=glowcfg.compose(settings))
    ours = []
    for case in cases:
        verdict, reason = judge(case, run)
        ours.append(verdict)
        if verdict in (Verdict.WRONG, Verdict.CRASHED):
            print(f"{case.name}: {verdict.value}: {' '.join(reason.split())[:300]}")
    print("glowcfg:", ", ".join(f"{ours.count(each)} {each.value}" for each in Verdict))
    if not settings:
        pin(cases, ours)
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
        import onnxruntime

        theirs = [judge(case, partial(run_onnxruntime, onnxruntime), refusal=Exception)[0] for case in cases]
        print(f"ONNX Runtime: {theirs.count(Verdict.PASSED)} passed")
        with replacing(PAGE) as stream:
            stream.write(page(cases, ours, theirs, onnxruntime.__version__).encode())
    return int(Verdict.WRONG in ours or Verdict.CRASHED in ours)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
