# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Writes the range of each tensor, over all runs, to this Glow profile. (--quantization_dump_profile, string)
# dump_profile: ''

## Bins in each histogram of a new profile. KL calibration needs more than 255.
## (--quantization_histogram_bins, int64)
# histogram_bins: 1024

## Quantizes the model to int8, with the ranges in this profile. (--quantization_load_profile, string)
# load_profile: ''

## How a range becomes a scale and an offset. (--quantization_schema, string)
# schema: asymmetric

## Takes each profiled range whole, or narrows it to where KL divergence is least.
## (--quantization_calibration, string)
# calibration: minmax

## Gives each output channel of a convolution its own scale. (--quantization_channelwise, bool)
# channelwise: false

## Gives each output of a product with constant weights its own scale. (--quantization_rowwise, bool)
# rowwise: false

## Names or kinds of nodes, or tables, that are not quantized. (--quantization_keep_float, list[string])
# keep_float: []

## How embedding tables are stored. A quantized row has its own scale and offset. (--quantization_tables,
## string)
# tables: float
