"""Searching for the best settings, and saving them as a preset."""
