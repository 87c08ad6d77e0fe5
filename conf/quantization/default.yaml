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

## Names, globs or kinds of nodes, or tables, that are not quantized. (--quantization_keep_float,
## list[string])
# keep_float: []

## How embedding tables are stored. A quantized row has its own scale and offset. (--quantization_tables,
## string)
# tables: float

## How the weights of matrix products are stored. It needs no profile. (--quantization_weights, string)
# weights: float

## How many of those weights share a scale: a power of two, from 16 to 256. (--quantization_block_size, int64)
# block_size: 32

## Multiplies weights in blocks as integers, by rounding each input to int8 when it arrives.
## (--quantization_dynamic, bool)
# dynamic: false
