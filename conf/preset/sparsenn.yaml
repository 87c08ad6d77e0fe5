# @package _global_
# A recommender on four devices, with its embedding tables spread over them.
defaults:
  - override /sparsenn: spread
  - override /runtime: direct

generic:
  num_devices: 4

sparsenn:
  add_sls_concats: true
