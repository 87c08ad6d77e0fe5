"""What the engine states about each of its flags, among the flag's `marks`."""

from enum import Enum, auto
from typing import NamedTuple


class Mark(Enum):
    SHAPES_HOST = auto()  # all the networks of one host must agree on it
    NAMES_FILE = auto()  # a record hashes the file
    LOSES_PRECISION = auto()  # `tune` sets it only within a tolerance


class FlagScope(NamedTuple):
    """Why a flag whose needs are met did nothing: it acts on `acts_on`, and nothing in `where` matched."""

    acts_on: str
    where: str = "this model"
    #: Whether it does nothing until the network runs.
    at_run: bool = False
