"""Recording the values that a model's tensors take, and reading their ranges back."""

import threading
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.flags import flag_key
from glowcfg.engine.flags.quantization import QuantizationFlags
from glowcfg.engine.forks import ForkSafe
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import Model, identity
from glowcfg.engine.precision import profile_file
from glowcfg.engine.precision.histograms import Histogram
from glowcfg.engine.precision.profile_file import HOW_TO_MAKE, Profile
from glowcfg.engine.precision.short_floats import stored_in, widen
from glowcfg.engine.precision.tensor_names import name_tensors
from glowcfg.errors import InputError, SettingsError
from glowcfg.files import user_path
from glowcfg.phrases import counted

_QUANTIZATION_CALIBRATION = flag_key("quantization.calibration")
_DUMP_PROFILE = flag_key("quantization.dump_profile")
_HISTOGRAM_BINS = flag_key("quantization.histogram_bins")


def refuse_nan(inputs: Mapping[str, Array]) -> None:
    """A NaN spreads through the model, and the ranges would be those of whatever it did not reach."""
    for name, array in inputs.items():
        if ElemKind.of(array.dtype).is_float and (count := np.count_nonzero(np.isnan(array))):
            raise InputError(
                f"the input '{name}' holds {counted(int(count), 'NaN')}, so it cannot be calibrated on. "
                "Fill in the missing values, or leave this batch out."
            )


class Profiler(ForkSafe):
    """Runs the unoptimised graph in NumPy, so that every tensor of the model is there to be seen."""

    def __init__(self, model: Model, bins: int) -> None:
        self._model_hash, self._bins = identity.model_hash(model), bins
        self._operator_types = identity.operator_types(model)
        self._histograms: dict[str, Histogram] = {}
        self.batches = 0
        super().__init__()

    def _renew(self) -> None:
        self._lock = threading.Lock()

    def observe(self, function: ir.Function, inputs: Mapping[str, Array]) -> None:
        """Take in one batch, or none of it if it fails. `function` is as the importer left it."""
        refuse_nan(inputs)
        names = {node.name: name for node, name in name_tensors(function).items()}
        if stored_in(function, ElemKind.FLOAT16):
            function = function.clone(function.name, ir.Module())
            widen(function, stored_in(function, ElemKind.FLOAT16), self._operator_types)
        order = ir.post_order(function.saves)
        uses = Counter(operand for node in order for operand in node.operands)
        values: dict[Node, Array] = {}
        with self._lock:
            histograms = dict(self._histograms)
            for node in order:
                if isinstance(node, ir.Placeholder):
                    values[node] = inputs[node.name]
                else:
                    values[node] = reference.evaluate(node, *(values[each] for each in node.operands))
                name = names.get(node.name)
                if name and (histogram := Histogram.of(values[node], self._bins, histograms.get(name))):
                    histograms[name] = histogram
                for operand in node.operands:
                    uses[operand] -= 1
                    if not uses[operand]:
                        del values[operand]
            self._histograms = histograms
            self.batches += 1

    def write(self, name: str, journal: Journal) -> None:
        with self._lock, journal.writing(str(user_path(name))) as stream:
            stream.write(profile_file.dumps(Profile(self._model_hash, self._histograms)).encode())
        tensors, runs = counted(len(self._histograms), "tensor"), counted(self.batches, "run")
        journal.acted(_DUMP_PROFILE, f"wrote the ranges of {tensors} over {runs}")
        journal.acted(_HISTOGRAM_BINS, f"counted values in {counted(self._bins, 'bin')}")


class Ranges:
    """The calibrated range of each tensor in a profile."""

    def __init__(self, flags: QuantizationFlags, journal: Journal) -> None:
        self.path = user_path(flags.load_profile)
        self._profile = profile_file.load(self.path)
        self._narrows, self._journal = flags.calibration == "kl", journal
        self._narrowed: dict[str, tuple[float, float]] = {}

    @property
    def names(self) -> Collection[str]:
        return self._profile.histograms.keys()

    def require_model(self, model_hash: int) -> None:
        if self._profile.model_hash != model_hash:
            raise SettingsError(
                f"{self.path} is the profile of another model, or of other weights: its hash is "
                f"0x{self._profile.model_hash:016X}, and this model's is 0x{model_hash:016X}. {HOW_TO_MAKE}"
            )

    def of(self, name: str, *, whole: bool = False) -> tuple[float, float] | None:
        if not (histogram := self._profile.histograms.get(name)):
            return None
        if whole or not self._narrows:
            return histogram.low, histogram.high
        if name not in self._narrowed:
            self._narrowed[name] = histogram.least_divergent_range()
        if self._narrowed[name] != (histogram.low, histogram.high):
            self._journal.acted(_QUANTIZATION_CALIBRATION, "narrowed ranges by KL divergence")
        return self._narrowed[name]
