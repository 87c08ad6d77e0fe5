"""Sweeps: Hydra's multirun over any program's settings."""
