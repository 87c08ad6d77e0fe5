# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Memory of each CPU device, in KiB. 0 gives it the machine's memory. (--glow_cpu_memory, uint32, start-up
## only)
# cpu_memory: 0

## Memory of each Habana device, in KiB. (--glow_habana_memory, uint32, start-up only)
# habana_memory: 7340032

## Memory of each NNPI device, in KiB. 0 keeps the device's default. (--glow_nnpi_memory, uint32, start-up
## only)
# nnpi_memory: 16777216

## Milliseconds that a run on an NNPI device may take. 0 sets no limit. (--glow_nnpi_timeout_ms, uint32)
# nnpi_timeout_ms: 0

## Positions of the devices that networks may use, such as 0,2,3. Empty means all. (--glow_available_devices,
## string)
# available_devices: ''

## Memory of each Interpreter device, in KiB. 0 gives it the machine's memory. (--glow_interpreter_memory,
## uint32, start-up only)
# interpreter_memory: 0

## Passes tensors from device to device without a copy on the host. (--glow_enable_p2p, bool)
# enable_p2p: false

## Leaves a tensor on its device between two partitions that run there. (--glow_enable_drt, bool)
# enable_drt: false

## Milliseconds that the host waits for each device to start. (--glow_device_init_timeout_ms, uint32, start-up
## only)
# device_init_timeout_ms: 5000

## Embedding tables larger than this many bytes are placed first, by size and not by cost.
## (--glow_partition_big_table_threshold_bytes, uint64)
# big_table_threshold_bytes: 104857600

## Percentage of runs whose lookup indices, lengths and offsets are checked before they start.
## (--glow_enable_sanitize_inputs, uint32)
# sanitize_inputs_percent: 0

## Threads that compile a network's partitions. (--glow_num_compilation_threads, uint32)
# num_compilation_threads: 1

## A YAML file, in Glow's format, that lists the host's devices. It replaces their count and kind.
## (--runtime_device_file, string)
# device_file: ''

## A YAML file that says which nodes form each partition, and on which devices. (--runtime_partition_file,
## string)
# partition_file: ''

## Most input shapes that a network keeps a plan for. The one that was used longest ago goes first.
## (--runtime_max_plans, uint32)
# max_plans: 64

## Most trips that a model's loops may make in one run, where values decide them. 0 sets no limit.
## (--runtime_max_loop_trips, uint64)
# max_loop_trips: 1000000

## The seed of a model's random operators. Each run draws anew, in a sequence that the seed fixes.
## (--runtime_seed, uint64)
# seed: 0
