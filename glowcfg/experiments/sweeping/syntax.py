"""Hydra's sweep syntax. Listed values keep their text, which Hydra's grammar would retype or refuse."""

import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from glowcfg.errors import SettingsError
from glowcfg.schema.node import typed_as_word
from glowcfg.sources.overrides import parsed_by_hydra

if TYPE_CHECKING:
    from hydra.core.override_parser.types import Override, RangeSweep

_CALL = re.compile(r"\s*(choice|range|interval|glob|sort|shuffle|tag|int|float|str|bool)\s*\((.*)\)\s*", re.S)
_TOKEN = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|\\.|.""", re.S)


class Values(NamedTuple):
    """The values of one setting, as a user would type each. They are counted before any is made."""

    size: int
    texts: Iterable[str]


def swept_values(
    text: str, is_list: bool = False, options: Sequence[str] | None = None, *, keeps_escapes: bool = False
) -> Values | None:
    """None if the text is one ordinary value. `options` are a group's, for `glob`.

    Values that Hydra is to read again must keep their escapes.
    """
    items = _split(text, keeps_escapes)
    if len(items) > 1:
        return None if is_list else _listed(items)
    call = _CALL.fullmatch(text)
    if call is None:
        return _listed(items) if "\\," in text and not (is_list or keeps_escapes) else None
    if call[1] == "choice":
        return _listed(_split(call[2], keeps_escapes))
    values = _evaluated(text.strip(), options)
    if call[1] in ("sort", "shuffle", "tag") and not re.search(r"(?:int|float|str|bool)\s*\(", call[2]):
        # These only put their arguments in order, so each gets back the text that Hydra has retyped.
        typed = {str(typed_as_word(word)): word for word in re.findall(r"[^\s(),\[\]]+", call[2])}
        return values._replace(texts=(typed.get(it, it) for it in values.texts))
    return values


def _split(text: str, keeps_escapes: bool) -> list[str]:
    """At each comma that is outside quotes, brackets and interpolations, and not escaped."""
    items: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(text):
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth = max(depth - 1, 0)
        if token == "," and not depth:
            items.append([])
        else:
            items[-1].append("," if token == "\\," and not keeps_escapes else token)
    return ["".join(tokens).strip() for tokens in items]


def _listed(items: list[str]) -> Values:
    if "" in items:
        raise SettingsError("expected a value on both sides of each comma. Write '' for no text.")
    return Values(len(items), items)


def _evaluated(text: str, options: Sequence[str] | None) -> Values:
    from hydra.core.override_parser.types import Glob, RangeSweep

    override = parsed_override(text)
    value: object = override.value()
    if override.is_interval_sweep():
        raise SettingsError("an interval has no list of values. Write range(START,STOP,STEP).")
    if not override.is_sweep_override():
        return Values(1, [override.get_value_element_as_str()])
    if isinstance(value, Glob):
        if options is None:
            raise SettingsError("glob() chooses among a group's options, and this is a flag.")
        texts = value.filter(list(options))
        return Values(len(texts), texts)
    size = _length(value) if isinstance(value, RangeSweep) else len(vars(value)["list"])
    return Values(size, _texts(override))


def parsed_override(text: str) -> "Override":
    try:
        return parsed_by_hydra(text)
    except ValueError as error:
        raise SettingsError(f"Hydra's sweep syntax refuses it: {error}") from None


def _length(sweep: "RangeSweep") -> int:
    try:
        start, stop, step = (Fraction(str(each)) for each in (sweep.start, sweep.stop, sweep.step))
        return max(0, math.ceil((stop - start) / step))
    except (ValueError, ZeroDivisionError):
        raise SettingsError("a range needs finite numbers, and a step other than 0.") from None


def _texts(override: "Override") -> Iterator[str]:
    sweep = vars(override.value())
    is_shuffled, sweep["shuffle"] = sweep["shuffle"], False
    texts = list(override.sweep_string_iterator())
    # Seeded, since an interrupted sweep must find its points in the same order again.
    yield from random.Random(0).sample(texts, len(texts)) if is_shuffled else texts
