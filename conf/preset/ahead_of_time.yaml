# @package _global_
# Optimizes, partitions and saves the network with its weights, and loads it onto no device.
defaults:
  - override /onnxifi: save_dag

generic:
  skip_provisioning: true
