# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Widens each row's float16 scale and offset in quantized embedding tables to float32.
## (--glow_global_fused_scale_offset_fp32, bool)
# convert_fused_scale_offset_to_fp32: false
