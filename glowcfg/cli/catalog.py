"""The commands that every program has."""

from glowcfg.cli.inspection import CONFIG, EXPLAIN, FLAGS, GROUPS

COMMANDS = [FLAGS, GROUPS, CONFIG, EXPLAIN]
