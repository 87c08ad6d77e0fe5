"""Whether a configuration gives the model's answers and, if not, where they are lost and what mends it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.api import Source, or_current
from glowcfg.engine.diagnosis.causes import Fault
from glowcfg.engine.diagnosis.choices import ClippedConstant, Shares
from glowcfg.engine.diagnosis.culprit import NodeError, errors_by_node, fault_in_constant, locate
from glowcfg.engine.diagnosis.differences import Tolerance
from glowcfg.engine.diagnosis.masks import possible_masks
from glowcfg.engine.diagnosis.ranges import NodeRange, ranges_by_node
from glowcfg.engine.diagnosis.trace import Trace
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.onnx.identity import operator_types
from glowcfg.engine.runtime import program_of
from glowcfg.engine.tools.accuracy import TOLERANCES, Accuracy, Criterion, OutputError
from glowcfg.engine.tools.documents import plain
from glowcfg.engine.tools.fixes.ranking import Harm
from glowcfg.engine.tools.fixes.search import find_fix
from glowcfg.engine.tools.fixes.trials import Trials
from glowcfg.engine.tools.narrow_nodes import choices_of, narrows
from glowcfg.engine.tools.typed_settings import settings
from glowcfg.engine.tools.workload import Inputs, Tensors, Workload
from glowcfg.errors import InputError
from glowcfg.problems import warn
from glowcfg.reads.verdict import answer_for

#: After this, a fix that passes is not made smaller.
_SEARCH_SECONDS = 120


@dataclass(frozen=True)
class Check:
    ok: bool
    outputs: Mapping[str, OutputError]
    precision: str  # the loosest in use
    tolerance: float
    atol: float
    min_cosine: float | None
    mask: str | None
    batches: int
    failing_batches: Sequence[str]
    report: Mapping[str, Any] = field(repr=False)
    first_bad_node: str | None = None  # by the model's own name
    operator: str | None = None  # that node's
    cause: str | None = None
    detail: str | None = None
    fix: Sequence[str] = ()  # settings to add, with which the check was seen to pass
    fix_errors: Mapping[str, OutputError] = field(default_factory=dict)  # the outputs', with the fix
    fix_narrow: Shares | None = None  # how much stays narrow with the fix
    ranking: Sequence[Harm] = field(default=(), repr=False)
    needs_float: bool = False  # whether it passes only once no node is narrow
    was_cut_short: bool = False  # whether the search ran out of time, so that a smaller fix may exist
    suggested_mask: str | None = None  # an input under whose zeros all the failures lie
    narrow: Shares | None = None  # after a pass, how much is narrow
    clipped_constants: Sequence[ClippedConstant] = ()  # after a pass, those that fp16=clip cut
    errors_by_node: Sequence[NodeError] = field(default=(), repr=False)
    ranges_by_node: Sequence[NodeRange] = field(default=(), repr=False)

    @property
    def verdict(self) -> str:
        """The outputs, against the tolerance."""
        others = [f"{self.atol:g} absolute"] if self.atol else []
        if self.min_cosine is not None:
            others.append(f"{self.min_cosine:g} in cosine similarity")
        bounds = [f"{self.tolerance:g}", *others] if self.tolerance or not others else others
        limit = f"the tolerance of {' or '.join(bounds)}"
        if self.tolerance == TOLERANCES[self.precision] and not others:
            limit += f" for {self.precision}"
        if self.mask is not None:
            limit += f", where {self.mask} is not 0"
        count = self.batches if self.ok else f"{len(self.failing_batches)} of {self.batches}"
        extent = f", in {count} batches" if self.batches > 1 else ""
        return f"{'within' if self.ok else 'beyond'} {limit}{extent}"

    def to_dict(self) -> dict[str, Any]:
        """As `--format json` prints it: with the report's keys, and null for an infinite error."""
        own = {name: value for name, value in vars(self).items() if name != "report"}
        own["errors"] = own.pop("outputs")
        return {name: plain(value) for name, value in own.items()} | dict(self.report)


def check(
    model: Source,
    config: GlowConfig | None = None,
    *,
    inputs: Inputs | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    atol: float = 0,
    min_cosine: float | None = None,
    mask: str | None = None,
    expect: Inputs | None = None,
    by_node: bool = False,
    strict: bool = False,
    out: str | os.PathLike[str] = ".",
) -> Check:
    """Compares the configured network with the unoptimised float32 graph, or with `expect`.

    Only the positions where the input `mask` is not 0 are judged. `by_node` also measures the error and the
    range at each node.
    """
    config, workload = or_current(config), Workload(model, inputs, dims, seed)
    criterion = Criterion(workload, tolerance, atol, expect, min_cosine=min_cosine, mask=mask)
    network = workload.network(config, out)
    accuracy, report = criterion.judge(network, config), network.report
    del network
    answer_for(report["inert"], strict)
    for doubt in doubts(accuracy, workload):
        warn(doubt)
    return examine(criterion, config, accuracy, report, by_node)


def doubts(accuracy: Accuracy, workload: Workload) -> list[str]:
    """What a pass does not show."""
    found = [
        f"'{name}' holds NaN, and passes only because what it is compared with does too."
        for name in accuracy.expected_nan
    ]
    if workload.is_seeded:
        found.append("A pass on seeded inputs says little about real ones.")
    return found if accuracy.ok else []


def examine(
    criterion: Criterion,
    config: GlowConfig,
    accuracy: Accuracy,
    report: Mapping[str, Any],
    by_node: bool,
    seeks_fix: bool = True,
) -> Check:
    """Looks inside a copy of the graph, after the network itself has been judged."""
    workload = criterion.workload
    failing, batches = accuracy.failing, workload.batches.readers
    result = Check(
        accuracy.ok,
        accuracy.outputs,
        accuracy.precision,
        accuracy.tolerance.relative,
        accuracy.tolerance.absolute,
        accuracy.tolerance.min_cosine,
        criterion.mask,
        len(batches),
        failing,
        report,
    )
    if accuracy.ok and narrows(config):
        choices, _ = choices_of(workload, config)
        clipped = choices.clipped_constants if config.fp16.clip_to_fp16 else ()
        result = replace(result, narrow=choices.shares, clipped_constants=clipped)
    if accuracy.ok and not by_node:
        return result
    name = next(iter(failing or batches))
    batch = workload.with_draws(name, batches[name](), config)
    with _traced(workload, batch, config) as trace:
        if by_node:
            errors, ranges = errors_by_node(trace), ranges_by_node(trace.baseline)
            result = replace(result, errors_by_node=errors, ranges_by_node=ranges)
        if accuracy.ok:
            return result
        if not criterion.is_attainable(accuracy, config):
            detail = (
                "The unoptimised float32 graph differs from the expected outputs too: no setting is at fault."
            )
            return replace(result, detail=detail)
        fault = _fault(trace, criterion, accuracy, batch, workload.expected(name, batch))
    del trace
    result = replace(result, suggested_mask=_hiding_mask(criterion, config, batch))
    if seeks_fix:
        result = _with_fix(result, Trials(criterion, config, accuracy.worst_first, _SEARCH_SECONDS), fault)
    if fault is None:
        return replace(
            result, detail="No one node was found at fault. `glowcfg bisect` looks for the setting."
        )
    operator = operator_types(workload.model).get(fault.node, fault.tensor.kind)
    return replace(
        result, first_bad_node=fault.node, operator=operator, cause=fault.cause, detail=fault.detail
    )


def _with_fix(result: Check, trials: Trials, fault: Fault | None) -> Check:
    changes, ranking, needs_float = find_fix(trials, fault and fault.cause)
    result = replace(result, ranking=ranking, needs_float=needs_float, was_cut_short=trials.was_cut_short)
    if not changes:
        return result
    workload, mended = trials.criterion.workload, trials.config.replace(changes)
    with workload.trial(mended) as network:
        errors = trials.criterion.judge(network, mended).outputs
    narrow = choices_of(workload, mended)[0].shares if narrows(mended) else None
    return replace(result, fix=settings(changes), fix_errors=errors, fix_narrow=narrow)


def _hiding_mask(criterion: Criterion, config: GlowConfig, failing: Tensors) -> str | None:
    """An input with which as the mask the check would pass."""
    if criterion.mask is not None or not (names := possible_masks(failing)):
        return None
    with criterion.workload.trial(config) as network:
        for name in names:
            with suppress(InputError):  # it suits no output
                if criterion.with_mask(name).judge(network, config).ok:
                    return name
    return None


def _fault(
    trace: Trace, criterion: Criterion, accuracy: Accuracy, batch: Tensors, exact: Tensors
) -> Fault | None:
    """Under a tight tolerance the first rounding fails, which would hide a graver fault after it."""
    expected = {name: exact[name] for name in accuracy.outputs}

    def first_beyond(allowed: Tolerance) -> Fault | None:
        return locate(trace, lambda outputs: criterion.excess_of(batch, outputs, expected, allowed))

    usual = TOLERANCES[accuracy.precision]
    is_tight = accuracy.tolerance.relative < usual < accuracy.relative
    grave = first_beyond(accuracy.tolerance._replace(relative=usual)) if is_tight else None
    wrong = next(name for name, error in accuracy.outputs.items() if not error.ok)
    return grave or first_beyond(accuracy.tolerance) or fault_in_constant(trace, wrong, expected[wrong])


@contextmanager
def _traced(workload: Workload, batch: Tensors, config: GlowConfig) -> Iterator[Trace]:
    with workload.trial(config, compiled=False) as network:
        program = program_of(network)
        if workload.is_seeded and not program.script:  # as `dims` did for the network that ran
            program.planner.specialize_for({name: ir.Type.of(array) for name, array in batch.items()})
        yield Trace(program, batch)
