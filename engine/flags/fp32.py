"""Glow's `fp32` namespace."""

from glowcfg import Group, flag
from glowcfg.engine.flags.marks import FlagScope


class Fp32Flags(Group):
    """Widening values to float32."""

    convert_fused_scale_offset_to_fp32: bool = flag(
        False,
        "Widens each row's float16 scale and offset in quantized embedding tables to float32.",
        name="glow_global_fused_scale_offset_fp32",
        aliases=["ConvertFusedScaleOffsetToFP32"],
        marks=[FlagScope("quantized tables with float16 scales and offsets")],
    )
