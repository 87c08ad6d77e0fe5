# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Runs the optimisation passes. False only lowers what the backend needs. (--pipeline_optimize, bool)
# optimize: true

## Names of passes to leave out. (--pipeline_disable, list[string])
# disable: []

## A Glow pipeline file to use as the main pipeline. Empty means the built-in one. (--pipeline_file, string)
# file: ''

## The compilation mode. A pipeline entry runs only in the modes that it lists. (--pipeline_mode, string)
# mode: infer

## Runs only the first N pipeline entries, counted across all stages. Null runs them all.
## (--pipeline_stop_after, uint32)
# stop_after: null

## Lets HoistCode replace a Tanh on each slice of a tensor by one Tanh on the whole.
## (--pipeline_hoist_tanh_above_split, bool)
# hoist_tanh_above_split: false

## Verifies the graph before these passes, or before `all`. (--pipeline_verify_before, list[string])
# verify_before: []

## Verifies the graph after these passes, or after `all`. (--pipeline_verify_after, list[string])
# verify_after: []

## Writes the graph as a Graphviz file before these passes, or before `all`. (--pipeline_dump_before,
## list[string])
# dump_before: []

## Writes the graph as a Graphviz file after these passes, or after `all`. (--pipeline_dump_after,
## list[string])
# dump_after: []

## Logs the start and the finish of these passes, or of `all`. (--pipeline_log, list[string])
# log: []
