# @package _global_
# A copy of the network on each core, for the most requests a second.
defaults:
  - override /generic: saturate
  - override /cpu: single_thread
