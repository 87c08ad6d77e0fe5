"""Giving the flags to C libraries, and keeping them up to date there."""
