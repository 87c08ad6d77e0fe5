# Computes in float16. A value beyond its range becomes infinity.
convert_to_fp16: true
