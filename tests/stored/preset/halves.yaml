# Clipped float16 on two small devices.
defaults:
  - override /fp16: clip
generic:
  num_devices: 2
runtime:
  cpu_memory: 1GiB
