# @package _global_
# The graph as it was written, on the Interpreter: slow, and the one to compare with.
defaults:
  - override /pipeline: none
  - override /onnxifi: interpreter
