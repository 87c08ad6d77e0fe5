"""Handing the values of a process to the workers that it starts."""
