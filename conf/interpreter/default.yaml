# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Lowers BatchMatMul to one MatMul for each batch of a fixed number. False runs it as one node.
## (--glow_interpreter_lower_batch_matmul, bool)
# lower_batch_matmul: true

## Lowers LayerNormalization to reductions and arithmetic. False runs it as one node.
## (--glow_interpreter_lower_layer_normalization, bool)
# lower_layer_normalization: true
