"""Compares a configured graph with the model as written, and finds where and how they part."""
