# Each flag at its default.
# Generated from the definitions in glowcfg/flags/glow by `python -m glowcfg.cli.generate`.
# To make an option, copy this file and uncomment some flags.

## Memory of each CPU device, in KiB. 0 keeps the device's default. (--glow_cpu_memory, uint32, start-up only)
# cpu_memory: 0

## Memory of each Habana device, in KiB. No effect yet in this version. (--glow_habana_memory, uint32,
## start-up only)
# habana_memory: 7340032

## Memory of each NNPI device, in KiB. 0 keeps the device's default. No effect yet in this version.
## (--glow_nnpi_memory, uint32, start-up only)
# nnpi_memory: 16777216

## Milliseconds that a run on an NNPI device may take. 0 sets no limit. No effect yet in this version.
## (--glow_nnpi_timeout_ms, uint32)
# nnpi_timeout_ms: 0

## Positions of the devices that networks may use, such as 0,2,3. Empty means all. No effect yet in this
## version. (--glow_available_devices, string)
# available_devices: ''

## Memory of each Interpreter device, in KiB. 0 keeps the device's default. (--glow_interpreter_memory,
## uint32, start-up only)
# interpreter_memory: 0

## Passes tensors from device to device without a copy on the host. No effect yet in this version.
## (--glow_enable_p2p, bool)
# enable_p2p: false

## Leaves a tensor on its device between two partitions that run there. No effect yet in this version.
## (--glow_enable_drt, bool)
# enable_drt: false

## Milliseconds that the host waits for each device to start. No effect yet in this version.
## (--glow_device_init_timeout_ms, uint32, start-up only)
# device_init_timeout_ms: 5000

## Embedding tables larger than this many bytes are placed first, by size and not by cost. No effect yet in
## this version. (--glow_partition_big_table_threshold_bytes, uint64)
# big_table_threshold_bytes: 104857600

## Percentage of runs whose lookup indices, lengths and offsets are checked before they start. No effect yet
## in this version. (--glow_enable_sanitize_inputs, uint32)
# sanitize_inputs_percent: 0

## Threads that compile a network's partitions. No effect yet in this version.
## (--glow_num_compilation_threads, uint32)
# num_compilation_threads: 1
