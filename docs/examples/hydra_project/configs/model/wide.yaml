defaults:
  - small

width: 1024
optimizer:
  lr: 0.0005
