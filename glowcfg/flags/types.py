"""The types of flags. Each has one grammar for text, whichever source the text came from.

A type refuses a value with a ValueError whose message says what was expected. It leaves the value itself out,
so that the caller can mask a secret.
"""

import math
import operator
import os
import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Literal, NewType, SupportsFloat, SupportsIndex, Union, get_args, get_origin

from glowcfg.errors import did_you_mean
from glowcfg.phrases import UNPRINTABLE

if TYPE_CHECKING:
    # A width is a run-time check, so type checkers see plain integers.
    Int32 = int
    UInt32 = int
    Int64 = int
    UInt64 = int
else:
    Int32 = NewType("Int32", int)
    UInt32 = NewType("UInt32", int)
    Int64 = NewType("Int64", int)
    UInt64 = NewType("UInt64", int)

TRUE_WORDS = ("true", "t", "yes", "y", "on", "1")
FALSE_WORDS = ("false", "f", "no", "n", "off", "0")
UNITS = {"B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
UNITS |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}

_INTEGER_NAMES: dict[object, str] = {Int32: "int32", UInt32: "uint32", Int64: "int64", UInt64: "uint64"}
_INTEGER_NAMES[int] = "int64"
_INTEGER_LIMITS = {
    "int32": (-(2**31), 2**31 - 1),
    "uint32": (0, 2**32 - 1),
    "int64": (-(2**63), 2**63 - 1),
    "uint64": (0, 2**64 - 1),
}
_DIGITS = r"[0-9]{1,40}(?:_[0-9]{1,40}){0,40}"
_NUMBER = rf"(?i)([+-]?(?:{_DIGITS}\.?|(?:{_DIGITS})?\.{_DIGITS})(?:e[+-]?[0-9]{{1,3}})?) *([a-z]*)"
_HEXADECIMAL = r"(?i)[+-]?0x[0-9a-f]+"
# Also the line separators of Unicode, and the surrogates that stand for bytes that are not UTF-8.


class FlagType:
    name: str
    #: The words to offer for this type, if it has few values.
    choices: tuple[str, ...] = ()

    def convert(self, value: object) -> object:
        """The value that some text or Python object stands for."""
        raise NotImplementedError

    def plain(self, value: object) -> object:
        """The value as JSON holds it."""
        return value

    def text(self, value: object) -> str:
        """The value as a user types it."""
        return str(self.plain(value))

    @property
    def expected(self) -> str:
        """What the type takes, in words."""
        raise NotImplementedError

    def refusal(self, hint: str = "") -> ValueError:
        return ValueError(f"expected {self.expected}.{hint}")


class Boolean(FlagType):
    name = "bool"
    choices = ("true", "false")
    expected = "true or false (or yes/no, on/off, 1/0)"

    def convert(self, value: object) -> bool:
        word = str(value).strip().lower()
        if word not in TRUE_WORDS and word not in FALSE_WORDS:
            raise self.refusal()
        return word in TRUE_WORDS

    def text(self, value: object) -> str:
        return str(value).lower()


class Integer(FlagType):
    def __init__(self, name: str, minimum: float | None, maximum: float | None, unit: str | None) -> None:
        if unit is not None and unit not in UNITS:
            raise ValueError(f"unit must be one of {', '.join(UNITS)}.")
        lowest, highest = _INTEGER_LIMITS[name]
        self.name, self.unit = name, unit
        self.minimum = lowest if minimum is None else math.ceil(max(lowest, minimum))
        self.maximum = highest if maximum is None else math.floor(min(highest, maximum))

    @property
    def expected(self) -> str:
        bounds = f"from {self.minimum} to {self.maximum}"
        if self.unit:
            unit = "bytes" if self.unit == "B" else self.unit
            return f"a whole number of {unit} {bounds}, or a size such as 16GiB"
        return f"an integer {bounds}"

    def convert(self, value: object) -> int:
        if type(value) is int:
            number = value
        elif isinstance(value, str):
            number = self._parse(value.strip())
        elif isinstance(value, SupportsIndex) and not isinstance(value, bool):
            number = operator.index(value)
        elif isinstance(value, float) and value.is_integer():
            number = int(value)
        else:
            raise self.refusal()
        if not self.minimum <= number <= self.maximum:
            raise self.refusal()
        return number

    def _parse(self, text: str) -> int:
        if text.isascii() and text.isdigit() and len(text) <= 40:
            return int(text)
        if re.fullmatch(_HEXADECIMAL, text):
            return int(text, 16)
        match = re.fullmatch(_NUMBER, text)
        if not match:
            raise self.refusal()
        from fractions import Fraction  # late, since it is slow to import and seldom needed

        number = Fraction(match[1].replace("_", ""))
        if match[2]:
            scale = {unit.lower(): size for unit, size in UNITS.items()}.get(match[2].lower())
            if self.unit is None or scale is None:
                raise self.refusal(f" The units are {', '.join(UNITS)}." if self.unit else "")
            number *= Fraction(scale, UNITS[self.unit])
        if number.denominator != 1:
            raise self.refusal(f" This size is no whole number of {self.unit}." if match[2] else "")
        return number.numerator


class Double(FlagType):
    name = "double"

    def __init__(self, minimum: float | None, maximum: float | None) -> None:
        self.minimum = -math.inf if minimum is None else minimum
        self.maximum = math.inf if maximum is None else maximum

    @property
    def expected(self) -> str:
        unbounded = (self.minimum, self.maximum) == (-math.inf, math.inf)
        return "a number" if unbounded else f"a number from {self.minimum} to {self.maximum}"

    def convert(self, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, str | SupportsFloat):
            raise self.refusal()
        try:
            if isinstance(value, str) and "0x" in value.lower():
                number = float.fromhex(value)
            else:
                number = float(re.sub(r"(?i)\.(?=inf)", "", value) if isinstance(value, str) else value)
        except (ValueError, OverflowError):
            raise self.refusal() from None
        overflowed = math.isinf(number) and "inf" not in str(value).lower()
        if overflowed or not self.minimum <= number <= self.maximum:  # NaN is in no range
            raise self.refusal()
        return number

    def plain(self, value: object) -> object:
        return str(value) if value in (math.inf, -math.inf) else value


class String(FlagType):
    name = "string"
    expected = "text"

    def convert(self, value: object) -> object:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not isinstance(value, str):
            raise self.refusal()
        if not value.isprintable() and re.search(UNPRINTABLE, value):
            raise ValueError(
                "expected UTF-8 text without control characters. Between double quotes, YAML reads \\n and "
                "\\t as such characters; single quotes keep a backslash."
            )
        return value


class FilePath(String):
    name = "path"
    expected = "a path"

    def convert(self, value: object) -> Path:
        if value == "":  # Path would make it the working directory
            raise self.refusal()
        return Path(str(super().convert(value)))

    def plain(self, value: object) -> str:
        return str(value)


class Choice(FlagType):
    """One of a few words, each standing for itself or for a member of an Enum."""

    def __init__(self, name: str, meanings: dict[str, object]) -> None:
        self.name, self.meanings, self.choices = name, meanings, tuple(meanings)

    @property
    def expected(self) -> str:
        return "one of " + ", ".join(word or "''" for word in self.choices)

    def convert(self, value: object) -> object:
        if isinstance(value, Enum) and value in self.meanings.values():
            return value
        if not isinstance(value, str):
            raise self.refusal()
        # As in absl, the members of an Enum are named in any letter case.
        word = value.lower() if self.name == "enum" and value not in self.meanings else value
        if word not in self.meanings:
            raise self.refusal(did_you_mean(value, self.choices))
        return self.meanings[word]

    def plain(self, value: object) -> str:
        return next(word for word, meaning in self.meanings.items() if meaning == value)


class List(FlagType):
    def __init__(self, item: FlagType) -> None:
        self.item, self.name, self.choices = item, f"list[{item.name}]", item.choices

    @property
    def expected(self) -> str:
        return f"a comma-separated list, each item {self.item.expected}"

    def convert(self, value: object) -> tuple[object, ...]:
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",")] if value.strip() else []
            if "" in value:
                raise ValueError("expected an item on both sides of each comma.")
        if not isinstance(value, list | tuple):
            raise self.refusal()
        return tuple(self.item.convert(item) for item in value)

    def plain(self, value: object) -> list[object]:
        return [self.item.plain(item) for item in self.convert(value)]

    def text(self, value: object) -> str:
        return ",".join(self.item.text(item) for item in self.convert(value))


def split_optional(annotation: object) -> tuple[object, bool]:
    """`T | None` as `(T, True)`, and anything else as `(T, False)`."""
    if get_origin(annotation) in (Union, UnionType):
        members = [member for member in get_args(annotation) if member is not NoneType]
        if len(members) == 1:
            return members[0], True
    return annotation, False


def type_of(default: object) -> object:
    """The annotation that a default implies."""
    if isinstance(default, tuple | list):
        return tuple.__class_getitem__((type_of(default[0]) if default else str, ...))
    return Path if isinstance(default, Path) else type(default)


def flag_type(
    annotation: object,
    minimum: float | None = None,
    maximum: float | None = None,
    unit: str | None = None,
    choices: Sequence[str] | None = None,
) -> FlagType:
    """The flag type for a Python annotation. A list's limits apply to each of its items."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is tuple and arguments[1:] == (...,) and get_origin(arguments[0]) is not tuple:
        return List(flag_type(arguments[0], minimum, maximum, unit, choices))
    if origin is Literal and choices is None:
        annotation, choices = str, arguments
    if choices is not None:
        words = not isinstance(choices, str) and all(isinstance(word, str) for word in choices)
        if annotation is not str or not words:
            raise ValueError("choices are a list of strings, for a string flag.")
    if annotation in _INTEGER_NAMES:
        return Integer(_INTEGER_NAMES[annotation], minimum, maximum, unit)
    if unit is not None:
        raise ValueError("only an integer flag takes a unit.")
    if annotation is float:
        return Double(minimum, maximum)
    if minimum is not None or maximum is not None:
        raise ValueError("only a numeric flag takes a minimum or a maximum.")
    if annotation is bool:
        return Boolean()
    if annotation is str:
        return String() if choices is None else Choice("string", {word: word for word in choices})
    if annotation is Path:
        return FilePath()
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        meanings: dict[str, object] = {member.name.lower(): member for member in annotation}
        if len(meanings) < len(annotation):
            meanings = {member.name: member for member in annotation}
        return Choice("enum", meanings)
    raise ValueError(
        f"{getattr(annotation, '__name__', annotation)} is no type for a flag. Use bool, int, Int32, UInt32, "
        "Int64, UInt64, float, str, Path, an Enum, a Literal, tuple[T, ...] or T | None."
    )
