# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## A placeholder that keeps Glow's torch_glow namespace from being empty. It does nothing.
## (--torch_glow_imaginary_flag, bool)
# imaginary_flag: false
