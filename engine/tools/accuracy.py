"""A network's outputs against those of the model as it was written, or against stored ones."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from glowcfg.engine.diagnosis.differences import Difference, Tolerance, difference, worst_of
from glowcfg.engine.diagnosis.masks import covers, masked
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.ir import Array
from glowcfg.engine.runtime import Network, program_of
from glowcfg.engine.tools.batches import files_in
from glowcfg.engine.tools.tensor_files import check_expected, read_like
from glowcfg.engine.tools.workload import Inputs, Tensors, Workload
from glowcfg.errors import InputError, SettingsError, did_you_mean
from glowcfg.files import user_path

_MATMUL_PRECISION = flag_key("cpu.matmul_precision")
_QUANTIZATION_DYNAMIC = flag_key("quantization.dynamic")
_LOAD_PROFILE = flag_key("quantization.load_profile")
_QUANTIZATION_TABLES = flag_key("quantization.tables")
_QUANTIZATION_WEIGHTS = flag_key("quantization.weights")

#: The relative error that each precision is allowed.
TOLERANCES = {
    "float32": 1e-4,
    "float16": 0.02,
    "int8 tables": 0.05,
    "int8 weights": 0.05,
    "bfloat16": 0.05,
    "int8": 0.2,
    "int4 tables": 0.25,
    "int4 weights": 0.25,
}

_ROUNDING_TO_FLOAT16 = (
    flag_key("fp16.convert_to_fp16"),
    flag_key("fp16.convert_constants_to_fp16"),
    flag_key("fp16.convert_placeholders_to_fp16"),
    flag_key("fp16.convert_fused_scale_offset_to_fp16"),
)

#: Gives what a batch's outputs should be, from its name, its inputs and the network's outputs.
Oracle: TypeAlias = Callable[[str, Tensors, Tensors], Tensors]


class OutputError(NamedTuple):
    """Each figure is the worst among the batches. An unexpected NaN or infinity makes the errors inf."""

    absolute: float  # the largest difference
    relative: float  # the largest over its element's scale; for integers, the share that differ
    cosine_similarity: float | None  # the lowest of any row; None for integers, and for rows of one value
    not_finite: int  # how many values are wrongly NaN or infinite, or wrongly not
    ok: bool

    @property
    def figures(self) -> tuple[str, str, str]:
        """As tables show them."""
        similarity = "" if self.cosine_similarity is None else f"{self.cosine_similarity:.6f}"
        return f"{self.absolute:.3g}", f"{self.relative:.3g}", similarity


@dataclass(frozen=True)
class Accuracy:
    outputs: Mapping[str, OutputError]
    tolerance: Tolerance
    precision: str  # the loosest in use
    excesses: Mapping[str, float]  # for each batch, how many times the allowed error it has
    expected_nan: tuple[str, ...]  # the outputs that are meant to hold one

    @property
    def failing(self) -> tuple[str, ...]:
        """The batches, by name."""
        return tuple(name for name, excess in self.excesses.items() if excess > 1)

    @property
    def worst_first(self) -> list[str]:
        return sorted(self.failing, key=lambda name: -self.excesses[name])

    @property
    def ok(self) -> bool:
        return not self.failing

    @property
    def absolute(self) -> float:
        return max((each.absolute for each in self.outputs.values()), default=0)

    @property
    def relative(self) -> float:
        return max((each.relative for each in self.outputs.values()), default=0)

    @property
    def complaint(self) -> str:
        """What is wrong with the first output that fails."""
        name, error = next((name, error) for name, error in self.outputs.items() if not error.ok)
        if error.not_finite:
            return f"output '{name}' has {error.not_finite:,} wrong NaN or infinite values"
        if self.tolerance.min_cosine is not None and error.cosine_similarity is not None:
            return f"output '{name}' has a row with a cosine similarity of {error.cosine_similarity:.6g}"
        if self.tolerance.absolute and not self.tolerance.relative:
            return f"output '{name}' has an absolute error of {error.absolute:.2g}"
        return f"output '{name}' has a relative error of {error.relative:.2g}"


class _AccuracyFindings(NamedTuple):
    differences: dict[str, dict[str, Difference]]  # by batch, and then by output
    with_nan: dict[str, None]  # the outputs that are meant to hold one

    def against(self, allowed: Tolerance, precision: str) -> Accuracy:
        by_output: dict[str, list[Difference]] = {}
        excesses = {}
        for batch, found in self.differences.items():
            excesses[batch] = max(map(allowed.excess, found.values()), default=0)
            for name, each in found.items():
                by_output.setdefault(name, []).append(each)
        errors = {
            name: OutputError(*worst_of(found), ok=max(map(allowed.excess, found)) <= 1)
            for name, found in by_output.items()
        }
        return Accuracy(errors, allowed, precision, excesses, tuple(self.with_nan))


class Criterion:
    """What counts as right for a workload. With no bound given, the precision decides the tolerance."""

    def __init__(
        self,
        workload: Workload,
        tolerance: float | None = None,
        atol: float = 0,
        expect: Inputs | None = None,
        *,
        min_cosine: float | None = None,
        mask: str | None = None,
    ) -> None:
        for name, bound in ("tolerance", tolerance or 0), ("atol", atol):
            if not isinstance(bound, int | float | np.floating) or not 0 <= bound < inf:
                raise SettingsError(f"{name} is {bound!r}; expected a number, 0 or more.")
        is_number = isinstance(min_cosine, int | float | np.floating)
        if min_cosine is not None and not (is_number and 0 < min_cosine <= 1):
            raise SettingsError(f"min_cosine is {min_cosine!r}; expected a number above 0, and up to 1.")
        self.workload, self.mask = workload, mask
        self._bounds_an_error = tolerance is not None or bool(atol)
        self._given = Tolerance(float(tolerance or 0), float(atol), min_cosine and float(min_cosine))
        self._expect = expect

    def with_mask(self, mask: str) -> "Criterion":
        other = copy(self)
        other.mask = mask
        return other

    def require_mask(self) -> None:
        """Refuses a mask that is no input, or that leaves nothing to judge."""
        mask, inputs = self.mask, self.workload.batches.first
        if mask is None:
            return
        if not isinstance(mask, str) or mask not in inputs:
            advice = did_you_mean(str(mask), inputs) or f" The inputs are: {', '.join(inputs) or 'none'}."
            raise InputError(f"the mask must be one of the inputs, and there is no {mask!r}.{advice}")
        if not any(batch[mask].any() for batch in self.workload.batches if mask in batch):
            raise InputError(f"the mask '{mask}' is 0 everywhere, which leaves nothing to judge.")

    def batch(self, name: str, config: GlowConfig) -> Tensors:
        return self.workload.with_draws(name, self.workload.batches.readers[name](), config)

    def judge(self, network: Network, config: GlowConfig) -> Accuracy:
        """Runs every batch."""
        self.require_mask()
        findings = self._compare(self.workload.outputs(network))
        precision = _loosest_precision(self.workload, network, config)
        return findings.against(self.allowed(precision), precision)

    def excess(self, network: Network, config: GlowConfig, batches: Sequence[str]) -> float:
        """How many times the allowed error these batches have. It stops at the first that fails."""
        worst = 0.0
        for name in batches:
            batch = self.batch(name, config)
            outputs = network.run(batch)
            allowed = self.allowed(_loosest_precision(self.workload, network, config))
            worst = max(worst, self.excess_of(batch, outputs, self._oracle(name, batch, outputs), allowed))
            if worst > 1:
                break
        return worst

    def excess_of(self, batch: Tensors, outputs: Tensors, expected: Tensors, allowed: Tolerance) -> float:
        return max(map(allowed.excess, self._differences(batch, outputs, expected).values()), default=0)

    def is_attainable(self, judged: Accuracy, config: GlowConfig) -> bool:
        """False if the stored outputs are not even those of the model as it was written."""
        if self._expect is None:
            return True
        batches = ((name, self.batch(name, config)) for name in self.workload.batches.readers)
        exact = ((name, batch, self.workload.expected(name, batch)) for name, batch in batches)
        return self._compare(exact).against(judged.tolerance, judged.precision).ok

    def allowed(self, precision: str) -> Tolerance:
        if self._bounds_an_error:
            return self._given
        if self._given.min_cosine is None:
            return Tolerance(TOLERANCES[precision])
        return self._given._replace(without_rows=TOLERANCES[precision])

    @cached_property
    def _oracle(self) -> Oracle:
        if self._expect is None:
            return lambda name, batch, _: self.workload.expected(name, batch)
        return _stored_outputs(self.workload, self._expect)

    def _compare(self, runs: Iterable[tuple[str, Tensors, Tensors]]) -> _AccuracyFindings:
        findings, is_masked = _AccuracyFindings({}, {}), False
        for name, batch, outputs in runs:
            expected = self._oracle(name, batch, outputs)
            findings.differences[name] = self._differences(batch, outputs, expected)
            for key in findings.differences[name]:
                is_masked |= self._is_masked(batch, key, expected[key])
                if np.isnan(self._shown(batch, key, expected[key])).any():
                    findings.with_nan[key] = None
        if self.mask is not None and not is_masked:
            shapes = ", ".join(f"'{key}' is {list(array.shape)}" for key, array in expected.items())
            raise InputError(
                f"the mask '{self.mask}' suits no output. Its shape must be how an output's begins, "
                f"but it is {list(np.shape(batch.get(self.mask, ())))}, and {shapes}."
            )
        return findings

    def _differences(self, batch: Tensors, outputs: Tensors, expected: Tensors) -> dict[str, Difference]:
        return {
            key: difference(self._shown(batch, key, outputs[key]), self._shown(batch, key, expected[key]))
            for key in outputs
            if key in expected
        }

    def _is_masked(self, batch: Tensors, output: str, values: Array) -> bool:
        return self.mask is not None and covers(self.workload.model, self.mask, output, batch, values)

    def _shown(self, batch: Tensors, output: str, values: Array) -> Array:
        return masked(values, batch[str(self.mask)]) if self._is_masked(batch, output, values) else values


def _loosest_precision(workload: Workload, network: Network, config: GlowConfig) -> str:
    """Of those that the network really has. A flag that left every node as it was loosens nothing."""
    acted, quantization = program_of(network).effects, config.quantization
    used = {
        "float32": True,
        "float16": config.fp16.convert_to_fp16 and not acted.keys().isdisjoint(_ROUNDING_TO_FLOAT16),
        "bfloat16": config.cpu.matmul_precision == "bf16" and _MATMUL_PRECISION in acted,
        "int8": _LOAD_PROFILE in acted or _QUANTIZATION_DYNAMIC in acted,
        f"{quantization.weights} weights": _QUANTIZATION_WEIGHTS in acted,
        f"{quantization.tables} tables": _QUANTIZATION_TABLES in acted,
    }
    return [name for name in TOLERANCES if used.get(name) or name in workload.own_precisions][-1]


def _stored_outputs(workload: Workload, expect: Inputs) -> Oracle:
    """`expect` has the form of the inputs: a folder's files go by name, and other batches by position."""
    names = list(workload.batches.readers)
    sources: list[Path | Mapping[str, object]]
    if not isinstance(expect, str | os.PathLike):
        sources = (
            list(expect) if isinstance(expect, Iterable) and not isinstance(expect, Mapping) else [expect]
        )
    elif (files := files_in(path := user_path(expect))) and workload.batches.folder:
        sources = [path / name for name in names]
    else:
        sources = [*files] or [path]
    if len(sources) != len(names):
        raise InputError(
            f"the batches number {len(names)} in the inputs, but {len(sources)} in the expected outputs. "
            "Give them as `run --outputs` writes them: a file for a file, and a folder for a folder."
        )
    by_batch = dict(zip(names, sources, strict=True))

    def expected(name: str, batch: Tensors, outputs: Tensors) -> Tensors:
        if isinstance(source := by_batch[name], Path):
            return read_like(source, outputs)
        if not isinstance(source, Mapping):
            raise InputError(f"expected a mapping from output names to arrays, not {type(source).__name__}.")
        arrays = {key: np.asarray(value) for key, value in source.items()}
        check_expected(outputs, {key: (array.shape, array.dtype) for key, array in arrays.items()})
        return arrays

    return expected
