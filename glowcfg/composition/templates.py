"""The grammar of `${...}`, which is OmegaConf's, and what stands for one that has no value."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

from glowcfg.errors import Error
from glowcfg.limits import MAX_DEPTH
from glowcfg.origin import Origin
from glowcfg.schema.node import MISSING

Reference = Callable[[str], object]
Call = Callable[[str, tuple[object, ...], tuple[str, ...]], object]
#: What an interpolation lacks. A run may bring the first four. The rest are mistakes; a cycle has no end.
Lack = Literal["variable", "resolver", "job", "value", "key", "end", "sense"]

_REFERENCE = re.compile(r"\$\{(\.*+\w[\w-]*+(?:\.[\w-]++|\[\w++\])*+)\}")


class Unresolvable(Exception):
    """An interpolation has no value. The message says why."""

    def __init__(self, reason: str, lack: Lack = "sense", keys: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.lack = lack
        #: The key that is not there, or the keys of a cycle.
        self.keys = keys
        #: The key whose own interpolation is at fault, and where that is written. Others only read it.
        self.culprit: tuple[str, Origin] | None = None

    @property
    def is_mistake(self) -> bool:
        return self.lack in ("key", "end", "sense")


class Unresolved(str):
    """In a Hydra project's tree, a value that stays as it is written."""

    cause: Unresolvable

    @classmethod
    def because(cls, text: str, cause: Unresolvable) -> "Unresolved":
        made = cls(text)
        made.cause = cause.with_traceback(None)
        return made


def unresolved_in(value: object) -> Iterator[Unresolved]:
    """Those within a list or a mapping too. A plain `???` is left out, since it stays so in Hydra."""
    if isinstance(value, Unresolved) and value != MISSING:
        yield value
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from unresolved_in(member)


def needs_parser(text: str) -> bool:
    """Most interpolations only name keys, and are no reason to import OmegaConf and run its slow parser."""
    return "\\$" in text or "${" in _REFERENCE.sub("_", text)


def evaluate(
    text: str, reference: Reference, call: Call, *, is_secret: bool, is_element: bool = False
) -> object:
    """With `is_element`, the text is read as a resolver's argument is, so that `[1, 2]` is a list."""
    if not is_element and not needs_parser(text):
        if whole := _REFERENCE.fullmatch(text):
            return reference(whole[1])
        return _REFERENCE.sub(lambda found: str(reference(found[1])), text)
    from omegaconf import errors, grammar_visitor

    steps = (1 if character in "{[" else -1 for character in text if character in "{[]}")
    if max(itertools.accumulate(steps), default=0) > MAX_DEPTH:
        raise Unresolvable(f"the interpolation is over the limit of {MAX_DEPTH} levels of nesting.")

    def on_key(key: Any, memo: object) -> Any:
        return reference(getattr(key, "raw", key))  # OmegaConf 2.4 passes an object, and 2.3 the text

    def on_resolver(name: str, args: tuple[object, ...], args_str: tuple[str, ...]) -> object:
        return call(name, args, args_str)

    try:
        return grammar_visitor.GrammarVisitor(on_key, on_resolver, memo=None).visit(_parsed(text, is_element))
    except Error:
        raise
    except (errors.OmegaConfBaseException, ValueError) as error:  # as for a number of thousands of digits
        cause = "" if is_secret else f" ({error})"
        raise Unresolvable(f"not a valid interpolation{cause}. Write \\${{ for a plain ${{.") from None


@functools.lru_cache(maxsize=1024)
def _parsed(text: str, is_element: bool) -> Any:
    from omegaconf import grammar_parser

    return (
        grammar_parser.parse(text, "singleElement", "VALUE_MODE")
        if is_element
        else grammar_parser.parse(text)
    )
