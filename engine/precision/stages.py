"""When each change of precision happens: on loading, after lowering, and before a backend takes over."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from glowcfg.engine import ir, symbolic
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.forks import cached_property
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import Model, identity
from glowcfg.engine.passes import Target
from glowcfg.engine.precision import blocks, scale_changes, tables
from glowcfg.engine.precision.dummies import Dummies
from glowcfg.engine.precision.fp16 import convert_to_fp16
from glowcfg.engine.precision.selection import ModelNames, is_models_word
from glowcfg.engine.precision.short_floats import stored_in, widen
from glowcfg.engine.precision.tensor_names import TensorNames
from glowcfg.engine.precision.weights import Weights
from glowcfg.errors import SettingsError
from glowcfg.phrases import counted

if TYPE_CHECKING:  # they are imported late, since they bring in PyYAML and few compiles use a profile
    from glowcfg.engine.precision.profiler import Profiler, Ranges

_CLIP_QUANT_RANGE_TO_FP16 = flag_key("fp16.clip_quant_range_to_fp16")
_CLIP_ZERO_SCALE_FP16 = flag_key("fp16.clip_zero_scale_fp16")
_CONVERT_TO_FP16 = flag_key("fp16.convert_to_fp16")
_KEEP_FP32 = flag_key("fp16.keep_fp32")
_USE_TRACKED_DUMMY_QUANT_PARAMS = flag_key("generic.use_tracked_dummy_quant_params")
_KEEP_FLOAT = flag_key("quantization.keep_float")
_LOAD_PROFILE = flag_key("quantization.load_profile")

_CELLS = ("RNN", "GRU", "LSTM")

CLIPPED_RANGES_KEY = "GlowLoader_clipQuantRangeToFP16"


def _check_settings(config: GlowConfig) -> None:
    fp16, quantization = config.fp16, config.quantization
    if fp16.clip_quant_range_to_fp16 and not fp16.convert_to_fp16:
        raise SettingsError(
            "fp16.clip_quant_range_to_fp16 needs fp16.convert_to_fp16. Also set fp16=convert."
        )
    others = {
        _CONVERT_TO_FP16: fp16.convert_to_fp16,
        _LOAD_PROFILE: quantization.load_profile,
    }
    for key, value in others.items():
        if quantization.dump_profile and value:
            raise SettingsError(
                f"quantization.dump_profile records a model in float32, so it cannot be combined with {key}. "
                "Write the profile in a run of its own."
            )


class Precision:
    """What the precision flags need to know of one model. It serves the plans for all its input shapes."""

    def __init__(self, model: Model, config: GlowConfig, journal: Journal) -> None:
        _check_settings(config)
        self.model, self.config, self.journal = model, config, journal
        flags = config.quantization
        self.weights = Weights(flags.schema)
        self.profiler: Profiler | None = None
        self.ranges: Ranges | None = None
        if flags.dump_profile:
            from glowcfg.engine.precision import profiler

            self.profiler = profiler.Profiler(model, flags.histogram_bins)
        if flags.load_profile:
            from glowcfg.engine.precision import profiler

            self.ranges = profiler.Ranges(flags, journal)
            self.ranges.require_model(identity.model_hash(model))

    @cached_property
    def operator_types(self) -> Mapping[str, str]:
        return identity.operator_types(self.model)

    @cached_property
    def profiled_tensors(self) -> Mapping[str, str]:
        """The profile's name for each of the model's tensors at which a part of the model may start."""
        names = {tensor: f"{maker}:0" for tensor, maker in identity.value_makers(self.model).items()}
        return {
            tensor: name
            for tensor, name in names.items()
            if tensor in self.model.inputs or (self.ranges and self.ranges.of(name, whole=True))
        }

    def suits_parts(self) -> bool:
        """Whether the flags that list nodes mean the same if the model is compiled in parts."""
        words = (*self.config.fp16.keep_fp32, *self.config.quantization.keep_float)
        storage = identity.storage_names(self.model)
        return all(is_models_word(word, self.operator_types, storage) for word in words)

    def unroll_unreached_loops(self, function: ir.Function) -> None:
        """Has the compile start again with a loop's trips fixed, if the flags must see each node of it."""
        for loop in function.of_kind(ir.Recurrence):
            if not self._may_stay(loop):
                symbolic.attribute_to(loop)
                symbolic.fixed(loop.trips)
                raise symbolic.SizeNeeded(frozenset(), loop.label)  # a later node has fixed them, too late

    def _may_stay(self, loop: ir.Recurrence) -> bool:
        fp16 = self.config.fp16
        kept = {word.lower() for word in fp16.keep_fp32} if fp16.convert_to_fp16 else set()
        if not (kept or self.ranges):
            return True
        is_cell = any(self.operator_types.get(name) in _CELLS for name in loop.origins)
        return is_cell and kept.isdisjoint(each.kind.lower() for each in ir.post_order(loop.body.nodes))

    def begin(self, function: ir.Function, target: Target) -> "Conversion":
        """Take on a function that has just been imported, and is to be optimised for `target`."""
        return Conversion(self, function, target)


class Conversion:
    """One function's way through the precision flags: `settle` after lowering, and `finish` at the end."""

    def __init__(self, precision: Precision, function: ir.Function, target: Target) -> None:
        self._precision, self._function = precision, function
        self._config, self._journal = config, _ = precision.config, precision.journal
        metadata = precision.model.metadata
        self._clips_ranges = config.fp16.clip_quant_range_to_fp16 or metadata.get(CLIPPED_RANGES_KEY) == "1"
        self._dummies = Dummies()
        Dummies.from_metadata(metadata).restore(function)
        #: If a profile is being made: to be called with the inputs of each run.
        self.observer: Callable[[Mapping[str, Array]], None] | None = None
        if precision.profiler:
            self.observer = partial(self._observe, precision.profiler, function.clone("loaded", ir.Module()))
        self._adjust_types()
        blocks.keep_packed(function, target)
        selects = config.fp16.convert_to_fp16 or config.quantization.keep_float
        storage = identity.storage_names(precision.model)
        self._model_names = ModelNames(function, precision.operator_types, storage) if selects else None
        self._tensor_names = None
        if precision.ranges:
            self._tensor_names = TensorNames(function, precision.profiled_tensors, precision.ranges.names)
            if {save.output.name for save in function.saves} != precision.model.outputs.keys():
                # A profile has no range for what only decides a shape or a branch, so that stays float.
                self._tensor_names.keep_only(precision.ranges.names)
        if not (config.fp16.convert_to_fp16 or target.computes_in_float16):
            self._widen(stored_in(function, ElemKind.FLOAT16))

    @property
    def metadata(self) -> dict[str, str]:
        """What a copy of the function that is saved before `finish` must carry to load as it was."""
        return self._dummies.metadata | ({CLIPPED_RANGES_KEY: "1"} if self._clips_ranges else {})

    def settle(self) -> bool:
        """Quantize, then convert to float16, as the flags say. Returns whether the fp16 pipeline is due."""
        function, config, journal, precision = self._function, self._config, self._journal, self._precision
        keep_float = partial(self._select, _KEEP_FLOAT, config.quantization.keep_float)
        keep_fp32 = partial(self._select, _KEEP_FP32, config.fp16.keep_fp32)
        if config.quantization.weights != "float":
            flags, transforms = config.quantization, self._transforms()
            blocks.quantize_weights(function, flags, keep_float(), transforms, precision.weights, journal)
        if config.quantization.dynamic:
            blocks.round_inputs(function, keep_float(), journal)
        if config.quantization.tables != "float":
            tables.quantize_tables(function, config, keep_float(), journal)
        if precision.ranges and self._tensor_names:
            from glowcfg.engine.precision.quantizer import Quantizer

            quantizer = Quantizer(function, self._tensor_names, precision.ranges, precision.weights, config)
            function.listeners.remove(self._tensor_names.pass_on)
            quantizer.run(keep_float(), self._transforms(), journal)
            self._adjust_types()
        if config.fp16.convert_to_fp16 and self._model_names:
            if config.fp16.convert_fused_scale_offset_to_fp16:
                tables.narrow_pairs(function, keep_fp32(), journal)
            stored = stored_in(function, ElemKind.FLOAT16)
            kept = stored & keep_fp32()
            if rounding := sum(isinstance(node, ir.Computation) for node in stored - kept):
                journal.acted(_CONVERT_TO_FP16, f"left {counted(rounding, 'stored node')} in float16")
            self._widen(kept)
            convert_to_fp16(function, config.fp16, keep_fp32(), self._model_names.computing, journal)
        tables.settle_accumulation(function, config.fp16.force_sls_to_fp16_accum, journal)
        if config.fp32.convert_fused_scale_offset_to_fp32:
            tables.widen_pairs(function, journal)
        return config.fp16.convert_to_fp16

    def finish(self) -> None:
        """Put the real scales and offsets back in place of any stand-ins, so that the function can run."""
        self._dummies.restore(self._function)

    def _transforms(self) -> set[Node]:
        """The products that stand for an STFT. Rounding their sines would drown every quiet frequency."""
        kinds = self._precision.operator_types
        products = self._function.of_kind(ir.MatMul, ir.FullyConnected)
        return {each for each in products if any(kinds.get(name) == "STFT" for name in each.origins)}

    def _widen(self, nodes: set[Node]) -> None:
        if nodes:  # listing a large model's operators takes time
            widen(self._function, nodes, self._precision.operator_types)

    def _select(self, key: str, words: tuple[str, ...]) -> set[Node]:
        return self._model_names.select(self._function, key, words) if self._model_names and words else set()

    def _adjust_types(self) -> None:
        function, config, acted = self._function, self._config, self._journal.acted
        if self._clips_ranges and (count := scale_changes.retype(function, scale_changes.within_float16)):
            effect = f"narrowed {counted(count, 'quantized type')} to float16's range"
            acted(_CLIP_QUANT_RANGE_TO_FP16, effect)
        if config.fp16.clip_zero_scale_fp16 and (
            count := scale_changes.retype(function, scale_changes.with_usable_scale)
        ):
            acted(_CLIP_ZERO_SCALE_FP16, f"raised the scale of {counted(count, 'tensor')} to 1/65504")
        if config.generic.use_tracked_dummy_quant_params:
            self._dummies.substitute(function)
            if count := len(self._dummies):
                effect = f"optimised with stand-ins for {counted(count, 'quantized type')}"
                acted(_USE_TRACKED_DUMMY_QUANT_PARAMS, effect)

    def _observe(self, profiler: "Profiler", loaded: ir.Function, inputs: Mapping[str, Array]) -> None:
        profiler.observe(loaded, inputs)
        profiler.write(self._config.quantization.dump_profile, self._journal)
