"""A network's outputs against those of the model as it was written, or against stored ones."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from glowcfg.engine.diagnosis.differences import Difference, Tolerance, difference
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.runtime import Network
from glowcfg.engine.tools.batches import files_in
from glowcfg.engine.tools.tensor_files import check_expected, read_like
from glowcfg.engine.tools.workload import Inputs, Tensors, Workload
from glowcfg.errors import InputError, SettingsError
from glowcfg.files import user_path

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

#: Gives what a batch's outputs should be, from its name, its inputs and the network's outputs.
Oracle: TypeAlias = Callable[[str, Tensors, Tensors], Tensors]


class OutputError(NamedTuple):
    """Each figure is the worst among the batches. A NaN or infinity that is not expected makes it inf."""

    absolute: float  # the largest difference
    relative: float  # the largest over its element's scale; for integers, the share that differ
    cosine: float  # 1 less the cosine similarity
    not_finite: int  # how many values are wrongly NaN or infinite, or wrongly not
    ok: bool


@dataclass(frozen=True)
class Accuracy:
    outputs: Mapping[str, OutputError]
    tolerance: Tolerance
    precision: str  # the loosest in use
    failing: tuple[str, ...]  # the batches, by name
    expected_nan: tuple[str, ...]  # the outputs that are meant to hold one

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
        return f"output '{name}' has a relative error of {error.relative:.2g}"


class Criterion:
    """What counts as right for a workload. With neither bound given, the precision decides the tolerance."""

    def __init__(
        self,
        workload: Workload,
        tolerance: float | None = None,
        atol: float = 0,
        expect: Inputs | None = None,
    ) -> None:
        for name, bound in ("tolerance", tolerance or 0), ("atol", atol):
            if not isinstance(bound, int | float | np.floating) or not 0 <= bound < inf:
                raise SettingsError(f"{name} is {bound!r}; expected a number, 0 or more.")
        self.workload = workload
        self._given = (
            None if tolerance is None and not atol else Tolerance(float(tolerance or 0), float(atol))
        )
        self._expect = expect

    def judge(self, network: Network, config: GlowConfig) -> Accuracy:
        """Runs every batch."""
        precision = _loosest_precision(self.workload, config)
        allowed = self._given or Tolerance(TOLERANCES[precision])
        return self._compare(self.workload.outputs(network), allowed, precision)

    def is_attainable(self, judged: Accuracy) -> bool:
        """False if the stored outputs are not even those of the model as it was written."""
        batches = self.workload.batches.named() if self._expect is not None else ()
        exact = ((name, batch, self.workload.expected(name, batch)) for name, batch in batches)
        return self._compare(exact, judged.tolerance, judged.precision).ok

    @cached_property
    def _oracle(self) -> Oracle:
        if self._expect is None:
            return lambda name, batch, _: self.workload.expected(name, batch)
        return _stored_outputs(self.workload, self._expect)

    def _compare(
        self, runs: Iterable[tuple[str, Tensors, Tensors]], allowed: Tolerance, precision: str
    ) -> Accuracy:
        found: dict[str, list[Difference]] = {}
        failing, with_nan = dict[str, None](), dict[str, None]()
        for name, batch, outputs in runs:
            expected = self._oracle(name, batch, outputs)
            for key in (key for key in outputs if key in expected):
                found.setdefault(key, []).append(difference(outputs[key], expected[key]))
                if allowed.excess(found[key][-1]) > 1:
                    failing[name] = None
                if np.isnan(expected[key]).any():
                    with_nan[key] = None
        errors = {key: _worst(each, allowed) for key, each in found.items()}
        return Accuracy(errors, allowed, precision, tuple(failing), tuple(with_nan))


def _worst(found: list[Difference], allowed: Tolerance) -> OutputError:
    absolute, relative, cosine, not_finite = zip(*found, strict=True)
    ok = max(map(allowed.excess, found)) <= 1
    return OutputError(max(absolute), max(relative), max(cosine), sum(not_finite), ok)


def _loosest_precision(workload: Workload, config: GlowConfig) -> str:
    asked = {
        "float32": True,
        "float16": config.fp16.convert_to_fp16,
        "bfloat16": config.cpu.matmul_precision == "bf16",
        "int8": bool(config.quantization.load_profile) or config.quantization.dynamic,
        f"{config.quantization.weights} weights": True,
        f"{config.quantization.tables} tables": True,
    }
    return [name for name in TOLERANCES if asked.get(name) or name in workload.own_precisions][-1]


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
