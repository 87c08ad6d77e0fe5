"""The keys from which the runs of a model with random operators draw."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.onnx.random_keys import random_key


def with_key(inputs: Mapping[str, Any], seed: int, run: int) -> Mapping[str, Any]:
    """The inputs of a network's run of this number, unless they have a key already."""
    if not isinstance(inputs, Mapping):  # which is for the check of the inputs to report
        return inputs
    return {ir.RANDOM_KEY: random_key(seed, run), **inputs}


class Draws:
    """Numbers a network's runs, in the order in which they are asked for."""

    def __init__(self, seed: int) -> None:
        self._seed, self._runs = seed, count()

    def for_next_run(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        return with_key(inputs, self._seed, next(self._runs))

    def for_first_run(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        return with_key(inputs, self._seed, 0)
