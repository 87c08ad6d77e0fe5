"""The parser of a command's own options."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from glowcfg.cli.command import Argument
from glowcfg.errors import Error


class _OptionParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}. See `{self.prog} --help`.")


def option_parser(
    program: str, command: str, arguments: Sequence[Argument], summary: str = ""
) -> argparse.ArgumentParser:
    parser = _OptionParser(
        f"{program} {command}".strip(),
        description=summary,
        epilog=f"Settings may stand anywhere among these. `{program} --help` describes them.",
        add_help=False,
        allow_abbrev=False,
    )
    for argument in arguments:
        parser.add_argument(*argument.names, **argument.details)
    return parser
