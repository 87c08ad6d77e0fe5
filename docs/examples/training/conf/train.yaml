defaults:
  - trainer: default
  - model: line
  - optimizer: descent
  - _self_
  - experiment: null

# Names the run's folder.
name: first
base_lr: 0.2

hydra:
  run:
    dir: outputs/${name}
  sweep:
    dir: multirun/${name}
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
