# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## The kind of device to run on. Empty means CPU. (--glow_onnxifi_backend, string, start-up only)
# backend_name: ''

## Saves the model as it was loaded, before any pass, with its weights. (--glow_save_onnxifi_model, bool)
# save_model: false

## Saves the inputs and outputs of each run. (--glow_save_onnxifi_io, bool)
# save_io: false

## Saves the optimised and partitioned network. (--glow_save_onnxifi_dag, bool)
# save_dag: false

## Includes the weights in a saved DAG, so that it can be loaded and run.
## (--glow_save_onnxifi_dag_with_constants, bool)
# save_dag_with_constants: false

## Saves a DAG as a zip archive, not as text. (--glow_save_onnxifi_dag_in_zip_mode, bool)
# save_dag_in_zip_mode: false
