"""The commands of the glowcfg program that act on models."""
