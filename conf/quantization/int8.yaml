# Computes in int8 from profile.yaml, with a scale for each output channel of the weights.
load_profile: profile.yaml
channelwise: true
rowwise: true
