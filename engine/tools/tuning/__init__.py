"""Tuning: a search for the best settings within a tolerance, which ends in a preset."""
