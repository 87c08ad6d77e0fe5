"""The commands that every program has."""

from glowcfg.cli.commands.file_commands import C_HEADER, COMPLETION, DIFF, SCHEMA, VALIDATE
from glowcfg.cli.commands.inspection import CONFIG, EXPLAIN, FLAGS, GROUPS

COMMANDS = [FLAGS, GROUPS, CONFIG, EXPLAIN, DIFF, VALIDATE, SCHEMA, COMPLETION]
APPLICATION_COMMANDS = [*COMMANDS, C_HEADER]
