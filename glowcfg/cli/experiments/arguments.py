"""The options that experiments on any program share."""

import re
from argparse import ArgumentTypeError
from math import inf

from glowcfg.cli.command import Argument
from glowcfg.experiments.metrics import VALUE, Goal
from glowcfg.files import user_path

_SECONDS_IN = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def duration(text: str) -> float:
    found = re.fullmatch(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ms|s|m|min|h|)\s*", text.lower())
    if not found or not 0 < float(found[1]) < inf:
        raise ArgumentTypeError(f"expected a time above 0, such as 60s, 5m or 1h, but got {text!r}")
    return float(found[1]) * _SECONDS_IN[found[2]]


FOLDER = Argument("--out", type=user_path, metavar="DIR", help="where all goes; by default, under multirun/")
TIMEOUT = Argument(
    "--timeout", type=duration, metavar="TIME", help="such as 90s or 2h; a longer run is ended, and fails"
)
ARGUMENTS = Argument(
    "arguments", nargs="*", default=(), metavar="ARGUMENT", help="the program's own, if it takes any"
)


def _goal_option(word: str, aim: str, maximizes: bool) -> Argument:
    return Argument(
        f"--{word}ize",
        f"--{word}ise",
        dest="goals",
        action="append",
        type=lambda metric: Goal(metric.strip(), maximizes),
        metavar="METRIC",
        help=f"what is to be {aim}: a key of what main returns, {VALUE} for a bare number, or seconds",
    )


GOALS = (_goal_option("minim", "low", maximizes=False), _goal_option("maxim", "high", maximizes=True))
