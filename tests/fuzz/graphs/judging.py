"""Running a sample under some settings, against the unoptimised Interpreter and ONNX Runtime."""

import os
import re
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import glowcfg
from glowcfg.engine.runtime.network import program_of
from tests.fuzz.graphs import quantized_models
from tests.fuzz.graphs.rounding import Rounding, unequal, with_tables_as_inputs
from tests.fuzz.graphs.settings import configured
from tests.fuzz.graphs.steps import off_step

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

#: Under this, each shape has a plan of its own, so an oracle owes nothing to the plans that serve many.
_FIXED = {"generic.disable_free_compilation_resource": True}
PLAIN = glowcfg.GlowConfig({"pipeline.optimize": False, "onnxifi.backend_name": "Interpreter", **_FIXED})
#: Valid settings that do not suit the model: too little memory, an operator that the accelerator lacks, or
#: a tensor with no finite value to take a scale from.
_RIGHT_REFUSALS = re.compile(
    r"runtime\.cpu_memory|NNPI|Habana|inputs that give it finite values|cannot be calibrated on"
)
_ABORTS_PEER = "a sequence of 0 steps"  # ONNX Runtime's GRU ends the process on one
_MAX_ELEMENTS = 20_000_000  # the oracles keep several float64 copies of each tensor


class Fault(Exception):
    """Its first argument is the kind of fault, which shrinking keeps."""


def judge(sample, flags, folder):
    """Counts what was compared and which rules fired, or raises a Fault."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return _judge(sample, flags, folder)
        except Fault:
            raise
        except Exception as error:
            raise Fault(type(error).__name__, "".join(traceback.format_exception(error)[-4:])) from error


def _judge(sample, flags, folder):
    counts, plain, valid, answers, unfit = Counter(), None, [], [], []
    session = _session(sample.model) if sample.is_standard and sample.has_peer else None
    for batch in sample.batches:
        try:
            plain = plain or glowcfg.compile(sample.model, PLAIN)
            expected = plain.run(batch)
        except glowcfg.Error as error:
            if batch is sample.batches[0] and _ABORTS_PEER not in str(error) and _run_peer(session, batch):
                raise Fault("refused", str(error)) from error
            unfit += [batch] if isinstance(error, glowcfg.ModelError) else []
            continue
        if sum(output.size for output in expected.values()) > _MAX_ELEMENTS:
            counts["runs too large to compare"] += 1
            continue
        if theirs := _run_peer(session, batch):
            counts["runs against ONNX Runtime"] += _compare(sample, batch, theirs, expected, None)
        valid.append(batch)
        answers.append(expected)
    if not valid:
        return Counter(["graphs that neither runtime takes"])
    try:
        config = configured(flags, replace(sample, batches=valid), folder)
        network, profile = glowcfg.compile(sample.model, config), config.quantization.load_profile
        for batch, expected in zip(valid, answers, strict=True):
            counts["runs against the Interpreter"] += _compare(
                sample, batch, network.run(batch), expected, flags, profile and Path(profile)
            )
        if sample.varies:
            counts += _judge_sizes(sample.model, network, config, valid, unfit)
        if not profile:  # which they would leave far behind
            counts["ill-scaled runs against the Interpreter"] += sum(
                _compare_ill_scaled(sample, batch, network, plain, flags) for batch in sample.ill_scaled
            )
    except glowcfg.Error as error:
        if not _RIGHT_REFUSALS.search(str(error)):
            raise Fault("refused under settings", str(error)) from error
        return counts + Counter(["graphs that the settings do not suit"])
    program = program_of(network)
    plans = [each.plan for each in (program.performed.bindings if program.script else [program.latest])]
    counts["graphs in several partitions"] += any(len(plan.stages) > 1 for plan in plans)
    fired = {(run.name, rule) for plan in plans for run in plan.passes for rule in run.fired}
    return counts + Counter(["graphs run", *fired, *{(name, "") for name, _ in fired}])


def _judge_sizes(model, network, config, valid, unfit):
    """What ran before changes no bit, and a size that breaks the model gets its usual error."""
    other = glowcfg.compile(model, config)
    for batch in reversed(valid):
        ours, others = network.run(batch), other.run(batch)
        if any(ours[name].tobytes() != others[name].tobytes() for name in ours):
            raise Fault("depends on what ran before", f"at {[x.shape for x in batch.values()]}")
        for plan in program_of(network).workshop.holdings.plans:
            if "could not be compiled" in plan.why_fixed:
                raise Fault("fails for sizes that vary", plan.why_fixed)
    for batch in unfit[:1]:
        found, wanted = (
            _refusal(each, batch) for each in (network, glowcfg.compile(model, config.replace(_FIXED)))
        )
        # A script's segments meet faulty nodes in another order, and leave out those that nothing reads.
        may_differ = program_of(network).script and (found or not _blames_a_live_node(model, wanted or ""))
        if found != wanted and not may_differ:
            raise Fault("is refused otherwise", f"{found}, where a plan of its own gives {wanted}")
    reused = len(valid) - program_of(other).workshop.compiles
    return Counter({"runs that needed no compile": max(reused, 0), "sizes that are refused": len(unfit[:1])})


def _blames_a_live_node(model, message):
    live = {output.name for output in model.graph.output}
    for node in reversed(model.graph.node):
        if live.intersection(node.output):
            live.update(node.input, re.findall(r'input: "(.+)"', "".join(map(str, node.attribute))))
    dead = (node.name or node.output[0] for node in model.graph.node if live.isdisjoint(node.output))
    return not any(f"node '{name}'" in message for name in dead)


def _refusal(network, batch):
    try:
        network.run(batch)
    except glowcfg.Error as error:
        return str(error)
    return None


def _session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:  # it lacks kernels for many types, and its errors have no common base
        return None


def _run_peer(session, batch):
    try:
        names = [output.name for output in session.get_outputs()] if session else None
        return names and dict(zip(names, session.run(names, batch), strict=True))
    except Exception:
        return None


def _suits_peer(model, rounding):
    is_in_range = rounding.has_integers_that_fit and rounding.largest <= _peer_limit(model)
    return is_in_range and not rounding.normalizes_lone_values


def _peer_limit(model):
    """ONNX Runtime's squares overflow beyond this. Its LRN slides a sum along, which a large value spoils."""
    return 30 if any(node.op_type == "LRN" for node in model.graph.node) else 1e18


def _coarseness(flags):
    noise = {
        "fp16.convert_to_fp16": 2e-3,
        "cpu.matmul_precision": 1e-2,
        "quantization.tables": 1e-2,
        "quantization.load_profile": 3e-2,
    }
    return sum(share for key, share in noise.items() if flags.get(key))


def _compare_ill_scaled(sample, batch, network, plain, flags):
    try:
        expected = plain.run(batch)
    except glowcfg.Error:  # a spoilt value has become an index or a divisor
        return False
    return _compare(sample, batch, network.run(batch), expected, flags)


def _compare(sample, batch, outputs, expected, flags, profile=None):
    """Whether there was a verdict. `flags` is None for the outputs of ONNX Runtime."""
    kind = "differs from ONNX Runtime" if flags is None else "differs from the Interpreter"
    types = [{name: (x.dtype, x.shape) for name, x in each.items()} for each in (outputs, expected)]
    if types[0] != types[1]:
        raise Fault(f"{kind} in type", f"{types[0]}, where the Interpreter has {types[1]}")
    if sample.model.graph.name == quantized_models.NAME and not _coarseness(flags or {}):
        if account := off_step(sample.model, batch, outputs):
            raise Fault("ONNX Runtime rounds otherwise" if flags is None else "changes a rounding", account)
        return True
    inexact = (name for name in expected if not np.array_equal(outputs[name], expected[name]))
    if not any(unequal(outputs[name], expected[name]).any() for name in inexact):
        return True
    model, batch = with_tables_as_inputs(sample.model, batch) if flags is None else (sample.model, batch)
    rounding, coarseness = Rounding(model, batch, profile), _coarseness(flags or {})
    # ONNX leaves open what many operators do with NaN, and narrow types cannot hold every value.
    if (flags is None or coarseness) and not rounding.is_finite:
        return False
    if rounding.nears_overflow:
        return False
    if flags is None and not _suits_peer(model, rounding):
        return False
    if (coarseness and rounding.largest > 3e4) or not rounding.has_finite_filters:
        return False
    for reach in rounding.reaches(coarseness):
        beyond = {name: unequal(outputs[name], expected[name], allowed) for name, allowed in reach.items()}
        if not any(wrong.any() for wrong in beyond.values()):
            return True
    name, wrong = next(each for each in beyond.items() if each[1].any())
    raise Fault(
        kind,
        f"{wrong.sum()} of {wrong.size} in {name}, from {np.argwhere(wrong)[0]}: "
        f"{outputs[name][wrong][:4]}, where the Interpreter has {expected[name][wrong][:4]}",
    )
