"""The numbers that a program's own resolvers give, such as a random seed. A replay gets them again."""

import functools
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

from glowcfg.apps.nodes import is_programs_own, looks_at_config
from glowcfg.experiments.records.variables import SECRET_NAME

#: A resolver without a cache is called at each read, and so perhaps at every step of a training.
_MAX_ANSWERS = 100
_MAX_CALLS = 1000


class Answers:
    def __init__(self, recorded: Mapping[str, Sequence[object]]) -> None:
        self._recorded = recorded
        self._given: dict[str, list[object]] = {}

    def answer(self, name: str, arguments: Sequence[object], fresh: object) -> object:
        """What the program gets, where its resolver has just given `fresh`. Text might be a secret."""
        if not (_is_number(fresh) and _is_kept(name) and all(map(_is_number, arguments))):
            return fresh
        call = f"{name}:{','.join(map(str, arguments))}"
        if call not in self._given and len(self._given) >= _MAX_CALLS:
            return fresh
        given = self._given.setdefault(call, [])
        recorded = self._recorded.get(call, ())
        if len(recorded) == 1:
            answer = recorded[0]
        else:
            answer = recorded[len(given)] if len(given) < len(recorded) else fresh
        answer = answer if _is_number(answer) else fresh  # a record must not bring in a class's name
        if len(given) <= _MAX_ANSWERS:
            given.append(answer)
        return answer

    def to_record(self) -> dict[str, list[Any]]:
        """The answers to each call, in order. A single one stands for all."""
        return {
            call: given[:1] if len(set(given)) == 1 else given[:_MAX_ANSWERS]
            for call, given in self._given.items()
        }


@functools.cache
def _is_kept(name: str) -> bool:
    """One that looks at the config has to follow the settings that a replay changes."""
    return is_programs_own(name) and not looks_at_config(name) and not SECRET_NAME.search(name)


def _is_number(value: object) -> bool:
    return type(value) in (bool, int) or (type(value) is float and isfinite(value))
