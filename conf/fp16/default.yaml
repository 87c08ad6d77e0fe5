# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Rounds the inputs and results of float32 nodes to float16. The model's own inputs and outputs keep their
## types. (--glow_global_fp16, bool)
# convert_to_fp16: false

## Keeps the bias of FullyConnected nodes in float32 during conversion. (--glow_skip_bias_fp32tofp16_convert,
## bool)
# skip_bias_fp32_to_fp16_convert: false

## Rounds the model's float inputs to float16 during conversion. (--glow_global_fp16_placeholders, bool)
# convert_placeholders_to_fp16: false

## Rounds float constants to float16 during conversion. (--glow_global_fp16_constants, bool)
# convert_constants_to_fp16: true

## Narrows each row's scale and offset in 8-bit embedding tables to float16 during conversion.
## (--glow_global_fused_scale_offset_fp16, bool)
# convert_fused_scale_offset_to_fp16: false

## Clips converted values to float16's range, so that overflow gives 65504 and not infinity.
## (--glow_clip_fp16, bool)
# clip_to_fp16: false

## Clips only the results and constants of converted nodes, not their inputs. (--glow_clip_fp16_skip_inputs,
## bool)
# skip_inputs_on_clip_to_fp16: true

## Makes row-wise quantized embedding lookups with float16 results also sum in float16.
## (--glow_global_force_sls_fp16_accum, bool)
# force_sls_to_fp16_accum: true

## Raises quantization scales below 1/65504 to that value when a model is loaded.
## (--glow_clip_zero_scale_fp16, bool)
# clip_zero_scale_fp16: false

## Narrows each quantized type's range to float16's when a model is loaded. (--glow_clip_quant_range_to_fp16,
## bool)
# clip_quant_range_to_fp16: false

## Names, globs or kinds of nodes that compute in float32 when converting, even if stored in float16.
## (--fp16_keep_fp32, list[string])
# keep_fp32: []
