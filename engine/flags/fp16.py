"""Glow's `fp16` namespace."""

from glowcfg import Group, flag
from glowcfg.engine.flags.marks import FlagScope, Mark
from glowcfg.engine.flags.needs import on

_CONVERSION = on("fp16.convert_to_fp16")


class Fp16Flags(Group):
    """Computing in float16."""

    convert_to_fp16: bool = flag(
        False,
        "Rounds the inputs and results of float32 nodes to float16. The model's own inputs and outputs keep"
        " their types.",
        name="glow_global_fp16",
        aliases=["ConvertToFP16"],
        marks=[FlagScope("floating-point nodes that fp16.keep_fp32 does not list"), Mark.LOSES_PRECISION],
    )
    skip_bias_fp32_to_fp16_convert: bool = flag(
        False,
        "Keeps the bias of FullyConnected nodes in float32 during conversion.",
        name="glow_skip_bias_fp32tofp16_convert",
        aliases=["SkipBiasFp32tofp16Convert"],
        needs=[_CONVERSION],
        marks=[FlagScope("the bias of a converted FullyConnected")],
    )
    convert_placeholders_to_fp16: bool = flag(
        False,
        "Rounds the model's float inputs to float16 during conversion.",
        name="glow_global_fp16_placeholders",
        aliases=["ConvertPlaceholdersToFP16"],
        needs=[_CONVERSION],
        marks=[FlagScope("inputs that an unconverted node reads")],
    )
    convert_constants_to_fp16: bool = flag(
        True,
        "Rounds float constants to float16 during conversion.",
        name="glow_global_fp16_constants",
        aliases=["ConvertConstantsToFP16"],
        needs=[_CONVERSION],
        marks=[FlagScope("constants that are clipped, or that an unconverted node reads")],
    )
    convert_fused_scale_offset_to_fp16: bool = flag(
        False,
        "Narrows each row's scale and offset in 8-bit embedding tables to float16 during conversion.",
        name="glow_global_fused_scale_offset_fp16",
        aliases=["ConvertFusedScaleOffsetToFP16"],
        needs=[_CONVERSION],
        marks=[FlagScope("8-bit tables with float32 scales and offsets"), Mark.LOSES_PRECISION],
    )
    clip_to_fp16: bool = flag(
        False,
        "Clips converted values to float16's range, so that overflow gives 65504 and not infinity.",
        name="glow_clip_fp16",
        aliases=["ClipToFP16"],
        needs=[_CONVERSION],
        marks=[FlagScope("converted values that could overflow")],
    )
    skip_inputs_on_clip_to_fp16: bool = flag(
        True,
        "Clips only the results and constants of converted nodes, not their inputs.",
        name="glow_clip_fp16_skip_inputs",
        aliases=["SkipInputsOnClipToFP16"],
        needs=[_CONVERSION, on("fp16.clip_to_fp16")],
        marks=[FlagScope("values that enter float16 unclipped")],
    )
    force_sls_to_fp16_accum: bool = flag(
        True,
        "Makes row-wise quantized embedding lookups with float16 results also sum in float16.",
        name="glow_global_force_sls_fp16_accum",
        aliases=["ForceSLSToFP16Accum"],
        marks=[FlagScope("lookups in quantized tables with float16 results")],
    )
    clip_zero_scale_fp16: bool = flag(
        False,
        "Raises quantization scales below 1/65504 to that value when a model is loaded.",
        name="glow_clip_zero_scale_fp16",
        aliases=["ClipZeroScaleFP16"],
        marks=[FlagScope("quantization scales below 1/65504")],
    )
    clip_quant_range_to_fp16: bool = flag(
        False,
        "Narrows each quantized type's range to float16's when a model is loaded.",
        name="glow_clip_quant_range_to_fp16",
        aliases=["ClipQuantRangeToFP16"],
        needs=[_CONVERSION],
        marks=[FlagScope("quantized types whose range is beyond float16's")],
    )
    keep_fp32: tuple[str, ...] = flag(
        (),
        "Names, globs or kinds of nodes that compute in float32 when converting, even if stored in float16.",
        needs=[_CONVERSION],
        marks=[FlagScope("the nodes that it lists")],
    )
