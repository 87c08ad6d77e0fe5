# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## How many devices of the chosen backend the host opens. 0 opens as many as the backend reports.
## (--glow_num_devices, int32, start-up only)
# num_devices: 1

## Finds devices by scanning, which skips absent ones, instead of counting up from 0. (--glow_scan_devices,
## bool, start-up only)
# scan_devices: false

## Copies the partitioned network onto spare devices, so that more requests run at once.
## (--glow_saturate_host, bool)
# saturate_host: false

## Allows rewrites that change a scale and offset from a profile. A model's own never change.
## (--glow_enable_quant_param_changes, bool)
# enable_quant_param_changes: true

## Most requests that the host runs at once. Others wait in the queue. (--glow_max_active_requests, uint64)
# max_active_requests: 48

## Most requests that one copy of a network runs at once. (--glow_max_active_requests_per_instance, uint64)
# max_active_requests_per_instance: 48

## Most requests that may wait. One more is refused. (--glow_max_queue_size, uint64)
# max_queue_size: 200

## Threads that take submitted requests through their partitions, one request at a time each.
## (--glow_executor_threads, uint64, start-up only)
# executor_threads: 10

## Keeps the passes from changing weights, folds them afterwards, and records that in a saved DAG.
## (--glow_delay_and_record_constant_modification, bool)
# delay_and_record_constant_modification: false

## Compiles with stand-in scales and offsets, which real ones replace when the saved DAG is loaded.
## (--glow_use_tracked_dummy_quant_params, bool)
# use_tracked_dummy_quant_params: false

## Passes an input that is marked as partial without padding it, on devices that allow it.
## (--glow_enable_partial_tensors, bool)
# enable_partial_tensors: true

## Saves models with Glow's node kinds as custom operators. False saves standard ONNX.
## (--glow_use_custom_ops_for_export, bool)
# use_custom_ops_for_export: true

## Options for the backend, as key=value,key=value. The key loadBackendSpecificOptions names a YAML file of
## further options. (--glow_backend_specific_opts, string)
# backend_specific_opts: ''

## Splits a model that needs several devices by modelled time, not by memory alone.
## (--glow_partitioner_enable_load_balance, bool)
# enable_load_balanced_partitioning: true

## With onnxifi.save_dag, stops once the DAG is saved, without loading the network onto devices.
## (--glow_skip_provisioning, bool)
# skip_provisioning: false

## Leaves the checks of tensor layouts out of graph verification. (--glow_disable_layout_verifying, bool)
# disable_layout_verifying: false

## Keeps the host's copy of the partitions once devices have loaded them, for Network.save_dag.
## (--glow_disable_free_compilation_resource, bool)
# disable_free_compilation_resource: false

## Rewrites a Concat of Tanh nodes as one Tanh after the Concat. (--glow_sink_tanh_below_concat, bool)
# sink_tanh_below_concat: false
