defaults:
  - _self_
  - data: digits
  - model: small
  - experiment: null

# Names the run's folder.
name: baseline
epochs: 10  # passes over the training data
log_dir: ${hydra:runtime.output_dir}/logs

hydra:
  run:
    dir: outputs/${name}
