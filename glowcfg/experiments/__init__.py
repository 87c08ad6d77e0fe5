"""Bisection, records, sweeps and tuning, for any program."""
