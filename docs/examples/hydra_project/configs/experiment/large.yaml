# @package _global_
defaults:
  - override /model: wide

name: large
epochs: 10
model:
  optimizer:
    lr: 0.002
