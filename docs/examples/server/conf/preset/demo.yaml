# @package _global_
# Staging data, on a port that needs no proxy.
defaults:
  - override /db: staging

port: 80
