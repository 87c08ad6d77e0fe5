# Computes in int8 from profile.yaml, with one scale for each tensor.
load_profile: profile.yaml
