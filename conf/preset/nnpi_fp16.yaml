# @package _global_
# The emulated NNPI device, computing in clipped float16.
defaults:
  - override /fp16: clip

onnxifi:
  backend_name: NNPI
