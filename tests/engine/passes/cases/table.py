"""The table of cases that the modules beside this one fill, and that test_rules.py runs."""

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    title: str
    outputs: tuple
    becomes: str | None  # None where the pass must leave the graph alone
    error: float
    flags: dict


CASES = []


class Cases:
    """Those of one pass. `error` allows for quantization steps that the rewrite moves."""

    def __init__(self, name, flags=None):
        self.name, self.flags = name, flags or {}

    def fires(self, title, outputs, becomes, error=0.0, flags=None):
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        CASES.append(Case(self.name, title, outputs, becomes, error, self.flags | (flags or {})))

    def stays(self, title, *outputs, flags=None):
        self.fires(title, outputs, None, flags=flags)
