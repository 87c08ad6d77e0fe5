"""The record of a run: making one, reading one, and what a folder of them shows."""
