# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## How many runs go into one trace file. (--glow_num_debug_traces_per_dump, int32)
# num_debug_traces_per_dump: 100

## Writes Chrome traces of runs, with a track for each device. (--glow_dump_debug_traces, bool)
# dump_debug_traces: false

## Logs each partition's backend, devices and memory, if the network is on several devices.
## (--glow_log_partition, bool)
# log_partition: true

## Writes the partition DAG and each partition as Graphviz files. (--glow_dump_partition, bool)
# dump_partition: false

## Writes what each pass did to the graph as a JSON file. (--glow_dump_compilation_log, bool)
# dump_compilation_log: false

## Writes the backend's own form of each partition as a JSON file. (--glow_dump_backend_specific_ir_json,
## bool)
# dump_backend_specific_ir_json: false

## Writes the final, optimised graph as a Graphviz file. (--glow_dump_graph, bool)
# dump_graph: false

## The folder for graph dumps and backend JSON, or else a prefix of their names. (--glow_dump_graph_path,
## string)
# dump_graph_path: './'

## Writes the graph as it was loaded, before any pass, as a Graphviz file. (--glow_dump_initial_loaded_graph,
## bool)
# dump_initial_loaded_graph: false
