"""Sweeps: Hydra's multirun over any program's flags. Only the `model_` modules import the engine."""
