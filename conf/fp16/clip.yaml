# Computes in float16, and clips values to its range.
convert_to_fp16: true
clip_to_fp16: true
