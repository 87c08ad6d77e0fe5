# The primary config: an option from each group, and then a preset.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
defaults:
  - generic: default
  - fp16: default
  - fp32: default
  - debug: default
  - sparsenn: default
  - dag_optimizer: default
  - nnpi: default
  - interpreter: default
  - torch_glow: default
  - onnxifi: default
  - runtime: default
  - pipeline: default
  - quantization: default
  - cpu: default
  - _self_
  - preset: default
