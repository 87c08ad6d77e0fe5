defaults:
  - glow@compiler
  - _self_

hydra:
  searchpath: [pkg://glowcfg.conf]

rounds: 3
