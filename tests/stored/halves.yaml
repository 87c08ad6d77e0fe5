generic:
  num_devices: 2
fp16:
  convert_to_fp16: true
  clip_to_fp16: true
runtime:
  cpu_memory: 1048576
