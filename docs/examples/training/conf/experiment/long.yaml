# @package _global_
name: long
trainer:
  max_epochs: 30
base_lr: 0.1
