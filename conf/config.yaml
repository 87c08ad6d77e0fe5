# The primary config. It need not list the groups: each applies its default option until another
# is chosen.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
