"""The records, replays and sweeps of models."""
