"""The model with its precision settings applied, as standard ONNX."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from glowcfg.engine.api import Source, or_current
from glowcfg.engine.diagnosis.choices import Choices, Shares
from glowcfg.engine.flags import FlagKey, GlowConfig, flag_key
from glowcfg.engine.inert_flags import Facts, Inert, inert_flags, reasons
from glowcfg.engine.model_source import structure_of
from glowcfg.engine.onnx import ValuesNeeded
from glowcfg.engine.onnx.editing.blocks import BLOCKED_PRODUCTS, Blocking, write_blocks
from glowcfg.engine.onnx.editing.editor import ModelEditor
from glowcfg.engine.onnx.editing.halves import Halving, write_halves
from glowcfg.engine.onnx.editing.integers import PRODUCTS, Rounding, write_integers
from glowcfg.engine.onnx.editing.model_file import save
from glowcfg.engine.onnx.editing.norms import fold_norms
from glowcfg.engine.onnx.editing.tables import write_tables
from glowcfg.engine.onnx.identity import operator_types
from glowcfg.engine.onnx.model import StandardModel
from glowcfg.engine.precision.blocks import block_scales, block_steps
from glowcfg.engine.precision.parameters import symmetric_scales
from glowcfg.engine.runtime.requests.inputs import bind, symbols
from glowcfg.engine.tools.documents import plain
from glowcfg.engine.tools.narrow_nodes import choices_of
from glowcfg.engine.tools.typed_settings import settings
from glowcfg.engine.tools.workload import Inputs, Workload
from glowcfg.errors import Error, InputError, ModelError, SettingsError
from glowcfg.files import guarding, user_path, will_write
from glowcfg.reads.verdict import Reasons, answer_for, refuse_inert

_LOAD_PROFILE = flag_key("quantization.load_profile")

SETTINGS_KEY = "glowcfg.settings"

_PRECISION_GROUPS = ("fp16.", "fp32.", "quantization.")
#: Why standard ONNX cannot say what these flags do.
_INEXPRESSIBLE = {
    flag_key("cpu.matmul_precision"): "it sets how the CPU's kernels multiply, which a model has no say in",
    flag_key("quantization.dump_profile"): "it records runs. Write the profile with `glowcfg run` first",
}
#: And these, on a model that they act on.
_INEXPRESSIBLE_EFFECTS = {
    flag_key("fp16.skip_bias_fp32_to_fp16_convert"): "a product and its bias have one type there",
    flag_key("fp16.clip_zero_scale_fp16"): "it adapts scales to a device as the model is loaded",
    flag_key("fp16.clip_quant_range_to_fp16"): "it adapts ranges to a device as the model is loaded",
    flag_key("generic.use_tracked_dummy_quant_params"): "stand-in scales belong to a saved DAG",
}
#: For open dimensions. At 1, passes would take some nodes for idle, so it comes last.
_TRIAL_SIZES = (2, 32, 224, 1)
_NOT_IN_A_MODEL = Inert("an exported model holds only precision settings", "Leave it out.")


@dataclass(frozen=True)
class Export:
    files: Sequence[Path]  # the model, and then its weights if they stand apart
    bytes: int  # of the files
    opset: int
    settings: Sequence[str]  # those that were applied, as the metadata lists them
    narrow: Shares
    inert: Reasons

    def to_dict(self) -> dict[str, Any]:
        more = {"files": list(map(str, self.files)), "inert_flags": list(self.inert)}
        document: dict[str, Any] = plain(vars(self) | more)
        return document


@guarding()
def export(
    model: Source,
    output: str | os.PathLike[str],
    config: GlowConfig | None = None,
    *,
    inputs: Inputs | None = None,
    dims: Mapping[str, int] | None = None,
    strict: bool = False,
) -> Export:
    """Writes the model with the precision settings applied. Open dimensions stay open.

    The model is compiled once to see what the settings do. `inputs` or `dims` give the shapes for that,
    and are needed only if no guess suits the model.
    """
    result = export_workload(Workload(model, inputs, dims), or_current(config), output, strict)
    answer_for(result.inert, strict)
    return result


def export_workload(
    workload: Workload, config: GlowConfig, output: str | os.PathLike[str], strict: bool
) -> Export:
    path = user_path(output)
    if path.is_dir():
        raise Error(f"{path} is a folder. Give --output the name of a file, such as {path / 'model.onnx'}.")
    will_write(path, "--output")
    _refuse(config, _INEXPRESSIBLE)
    with workload.trial(config, compiled=False):  # so that a bad setting is refused before a download
        model = workload.model
    if not isinstance(model, StandardModel):
        raise ModelError("this model is in Glow's own operators. Export the ONNX model that it came from.")
    _choose_sizes(workload)
    choices, effects = choices_of(workload, config)
    _refuse(config, {key: why for key, why in _INEXPRESSIBLE_EFFECTS.items() if key in effects})
    inert = reasons(_inert(config, effects))
    if strict:
        refuse_inert(inert)

    editor = ModelEditor(structure_of(workload.pinned), model, workload.batches.first)
    _apply(editor, choices, config, operator_types(model))
    applied = _precision_settings(config)
    files = save(editor, path, {SETTINGS_KEY: json.dumps([*_earlier_settings(model), *applied])})
    size = sum(each.stat().st_size for each in files)
    return Export(files, size, editor.opset, applied, choices.shares, inert)


def _refuse(config: GlowConfig, why_not: Mapping[FlagKey, str]) -> None:
    changed = config.changed()
    for key in why_not:
        if key in changed:
            [setting] = settings({key: changed[key]})
            raise SettingsError(f"standard ONNX cannot express {setting}: {why_not[key]}. Leave it out.")


def _inert(config: GlowConfig, effects: Mapping[str, str]) -> dict[str, Inert]:
    acted = [key for key in effects if key.startswith((*_PRECISION_GROUPS, "pipeline.", "generic."))]
    found = inert_flags(config, acted, Facts([config.onnxifi.backend_name or "CPU"], has_run=False))
    return {key: why if key.startswith(_PRECISION_GROUPS) else _NOT_IN_A_MODEL for key, why in found.items()}


def _choose_sizes(workload: Workload) -> None:
    """Which nodes become narrow hardly depends on sizes, so any with which the model imports will do."""
    required = {name: spec for name, spec in workload.model.inputs.items() if not spec.optional}
    unbound = [symbol for symbol in symbols(required) if symbol not in workload.dims]
    if not workload.is_seeded or not unbound:
        return
    leading = {spec.dims[0] for spec in required.values() if spec.dims}
    for size in _TRIAL_SIZES:
        dims = workload.dims | {symbol: min(size, 2) if symbol in leading else size for symbol in unbound}
        with suppress(InputError, ModelError):
            types = bind(workload.model.inputs, dims)
            with suppress(ValuesNeeded):
                workload.model.import_function(types, {})
            workload.dims = dims
            return


def _apply(editor: ModelEditor, choices: Choices, config: GlowConfig, operators: Mapping[str, str]) -> None:
    fp16, quantization = config.fp16, config.quantization
    if not (fp16.convert_to_fp16 or choices.narrow):
        return
    _require_standard_forms(choices, operators)
    editor.fix_large_defaults()
    fold_norms(editor, choices.merged_into_products)
    before = {node.name for node in editor.nodes}
    if blocked := choices.blocked:
        size, bits = quantization.block_size, int(quantization.weights.removeprefix("int"))
        makers = partial(block_scales, size, bits), partial(block_steps, size, bits)
        write_blocks(editor, Blocking(blocked, bits, size, quantization.dynamic, *makers))
    if choices.tables:
        write_tables(editor, choices.tables)
    if choices.factors:
        scales = partial(symmetric_scales, quantization.schema)
        by_channel = quantization.channelwise, quantization.rowwise
        write_integers(editor, Rounding(choices.results, choices.factors, *by_channel, scales))
    if fp16.convert_to_fp16:
        clips_inputs = fp16.clip_to_fp16 and not fp16.skip_inputs_on_clip_to_fp16
        halving = Halving(
            wide=choices.wide | ({node.name for node in editor.nodes} - before),
            clips_results=fp16.clip_to_fp16,
            clips_constants=clips_inputs or (fp16.clip_to_fp16 and fp16.convert_constants_to_fp16),
            clips_inputs=clips_inputs,
            rounds_inputs=fp16.convert_placeholders_to_fp16,
        )
        write_halves(editor, halving)


def _require_standard_forms(choices: Choices, operators: Mapping[str, str]) -> None:
    """A product inside another operator, such as a fused attention, has no place for its scales."""
    blocked = choices.blocked
    for name, origins, is_quantized in choices.narrow:
        written = {operators.get(each) for each in origins}
        products = BLOCKED_PRODUCTS if name in blocked else PRODUCTS
        forms = products if name in blocked or name in choices.factors else ("Gather", "Loop")
        if is_quantized and written.isdisjoint(forms):
            operator = operators.get(name, name)
            raise SettingsError(
                f"standard ONNX cannot express quantization inside node '{name}' ({operator}). "
                f"Add {operator} to quantization.keep_float."
            )


def _precision_settings(config: GlowConfig) -> list[str]:
    """The file goes to other people, so it does not say in which folder the profile was."""
    changed = {key: value for key, value in config.changed().items() if key.startswith(_PRECISION_GROUPS)}
    if profile := config.quantization.load_profile:
        changed[_LOAD_PROFILE] = Path(profile).name
    return settings(changed)


def _earlier_settings(model: StandardModel) -> list[str]:
    """Those of a model that was exported before."""
    with suppress(ValueError):
        if isinstance(listed := json.loads(model.metadata.get(SETTINGS_KEY, "")), list):
            return listed
    return []
