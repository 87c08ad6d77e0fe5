"""Hydra projects, which declare no flags: composing one from its files, and surveying its options."""
