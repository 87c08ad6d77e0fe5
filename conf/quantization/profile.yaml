# Records the range of each tensor in profile.yaml, for quantization=int8 to read.
dump_profile: profile.yaml
