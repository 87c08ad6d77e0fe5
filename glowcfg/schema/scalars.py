"""The types of single values. Each has one grammar for text, whichever source the text came from.

A type refuses a value with a ValueError whose message says what was expected. It leaves the value itself out,
so that the caller can mask a secret.
"""

import math
import operator
import os
import re
from datetime import timedelta
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, NewType, SupportsFloat, SupportsIndex

from glowcfg.errors import did_you_mean
from glowcfg.schema.definition import Scalar
from glowcfg.schema.node import TreeNode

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

INTEGER_NAMES: dict[object, str] = {Int32: "int32", UInt32: "uint32", Int64: "int64", UInt64: "uint64"}
INTEGER_NAMES[int] = "int64"
_INTEGER_LIMITS = {
    "int32": (-(2**31), 2**31 - 1),
    "uint32": (0, 2**32 - 1),
    "int64": (-(2**63), 2**63 - 1),
    "uint64": (0, 2**64 - 1),
}
_DIGITS = r"[0-9]{1,40}(?:_[0-9]{1,40}){0,40}"
_NUMBER = rf"(?i)([+-]?(?:{_DIGITS}\.?|(?:{_DIGITS})?\.{_DIGITS})(?:e[+-]?[0-9]{{1,3}})?) *([a-z]*)"
_HEXADECIMAL = r"(?i)[+-]?0x[0-9a-f]+"
_MICROSECONDS = {"d": 86_400 * 10**6, "h": 3_600 * 10**6, "m": 60 * 10**6, "s": 10**6, "ms": 10**3}
_AMOUNT_OF_TIME = r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20}) *(ms|[dhms]) *"
#: C would end a string at the first, and the others stand for bytes that are not UTF-8.
_NO_TEXT = re.compile(r"[\0\ud800-\udfff]")


class Boolean(Scalar):
    name = "bool"
    holds = bool
    choices = ("true", "false")
    expected = "true or false (or yes/no, on/off, 1/0)"

    def convert(self, value: object) -> bool:
        word = str(value).strip().lower()
        if word not in TRUE_WORDS and word not in FALSE_WORDS:
            raise self.error()
        return word in TRUE_WORDS

    def text(self, value: object) -> str:
        return str(value).lower()


class Integer(Scalar):
    holds = int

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
        return "an integer" if self._is_any_int64 else f"an integer {bounds}"

    @property
    def _is_any_int64(self) -> bool:
        return (self.minimum, self.maximum) == _INTEGER_LIMITS["int64"]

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
            raise self.error()
        if not self.minimum <= number <= self.maximum:
            raise self.error(" It must fit in 64 bits." if self._is_any_int64 else "")
        return number

    def _parse(self, text: str) -> int:
        if text.isascii() and text.isdigit() and len(text) <= 40:
            return int(text)
        if re.fullmatch(_HEXADECIMAL, text):
            return int(text, 16)
        match = re.fullmatch(_NUMBER, text)
        if not match:
            raise self.error()
        from fractions import Fraction  # late, since it is slow to import and seldom needed

        number = Fraction(match[1].replace("_", ""))
        if match[2]:
            scale = {unit.lower(): size for unit, size in UNITS.items()}.get(match[2].lower())
            if self.unit is None or scale is None:
                raise self.error(f" The units are {', '.join(UNITS)}." if self.unit else "")
            number *= Fraction(scale, UNITS[self.unit])
        if number.denominator != 1:
            raise self.error(f" This size is no whole number of {self.unit}." if match[2] else "")
        return number.numerator


class Double(Scalar):
    name = "double"
    holds = float

    def __init__(self, minimum: float | None, maximum: float | None) -> None:
        self.minimum = -math.inf if minimum is None else minimum
        self.maximum = math.inf if maximum is None else maximum

    @property
    def expected(self) -> str:
        unbounded = (self.minimum, self.maximum) == (-math.inf, math.inf)
        return "a number" if unbounded else f"a number from {self.minimum} to {self.maximum}"

    def convert(self, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, str | SupportsFloat):
            raise self.error()
        try:
            if isinstance(value, str) and "0x" in value.lower():
                number = float.fromhex(value)
            else:
                number = float(re.sub(r"(?i)\.(?=inf)", "", value) if isinstance(value, str) else value)
        except (ValueError, OverflowError):
            raise self.error() from None
        overflowed = math.isinf(number) and "inf" not in str(value).lower()
        if overflowed or not self.minimum <= number <= self.maximum:  # NaN is in no range
            raise self.error()
        return number

    def plain(self, value: object) -> object:
        return str(value) if value in (math.inf, -math.inf) else value


class Duration(Scalar):
    name = "duration"
    holds = timedelta

    def __init__(self, minimum: timedelta | None, maximum: timedelta | None) -> None:
        self.minimum, self.maximum = minimum, maximum

    @property
    def expected(self) -> str:
        limits = {"at least": self.minimum, "at most": self.maximum}
        bounds = [f", {words} {self.plain(limit)}" for words, limit in limits.items() if limit is not None]
        return f"a duration such as 1m30s, in ms, s, m, h and d{''.join(bounds)}"

    def convert(self, value: object) -> timedelta:
        duration = value if isinstance(value, timedelta) else self._parse(str(value).strip().lower())
        if self.minimum is not None and duration < self.minimum:
            raise self.error()
        if self.maximum is not None and duration > self.maximum:
            raise self.error()
        return duration

    def _parse(self, text: str) -> timedelta:
        if text != "0" and not re.fullmatch(rf"-?(?:{_AMOUNT_OF_TIME}){{1,5}}", text):
            raise self.error(" A number needs its unit." if re.fullmatch(r"[0-9.]+", text) else "")
        from fractions import Fraction

        amounts = re.findall(_AMOUNT_OF_TIME, text)
        total = round(sum(Fraction(amount) * _MICROSECONDS[unit] for amount, unit in amounts))
        try:
            return timedelta(microseconds=-total if text.startswith("-") else total)
        except OverflowError:
            raise self.error() from None

    def plain(self, value: object) -> str:
        assert isinstance(value, timedelta)
        left, text = abs(value) // timedelta(microseconds=1), ""
        for unit in "dhms":
            count, left = divmod(left, _MICROSECONDS[unit])
            text += f"{count}{unit}" if count else ""
        text += f"{left / 1000:g}ms" if left else ""
        return f"-{text}" if value < timedelta() else text or "0s"


class String(Scalar):
    name = "string"
    holds: type = str
    expected = "text"

    def convert(self, value: object) -> object:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not isinstance(value, str):
            raise self.error()
        if _NO_TEXT.search(value):
            raise ValueError("expected UTF-8 text, without a NUL character.")
        return value


class FilePath(String):
    name = "path"
    holds = Path
    expected = "a path"

    def convert(self, value: object) -> Path:
        if value == "":  # Path would make it the working directory
            raise self.error()
        text = str(super().convert(value))
        if re.search(r"[\x00-\x1f]", text):
            raise ValueError(
                "expected a path, without control characters. Between double quotes, YAML reads \\n and \\t "
                "as such characters; single quotes keep a backslash."
            )
        return Path(os.path.expanduser(text))  # noqa: PTH111 (Path raises on an unknown user)

    def plain(self, value: object) -> str:
        return str(value)


class Choice(Scalar):
    """One of a few words, each standing for itself, for a constant or for a member of an Enum."""

    def __init__(self, name: str, meanings: dict[str, object]) -> None:
        self.name, self.meanings, self.choices = name, meanings, tuple(meanings)
        self.holds = type(next(iter(meanings.values()), ""))

    @property
    def expected(self) -> str:
        return "one of " + ", ".join(word or "''" for word in self.choices)

    def fits(self, value: object) -> bool:
        return any(type(value) is type(it) and value == it for it in self.meanings.values())

    def convert(self, value: object) -> object:
        if self.fits(value):
            return value
        if not isinstance(value, str):
            raise self.error()
        # As in absl, the members of an Enum are named in any letter case.
        word = value.lower() if self.holds is not str and value not in self.meanings else value
        if word not in self.meanings:
            raise self.error(did_you_mean(value, self.choices))
        return self.meanings[word]

    def plain(self, value: object) -> object:
        return self.text(value) if isinstance(value, Enum) else value

    def text(self, value: object) -> str:
        return next(word for word, meaning in self.meanings.items() if meaning == value)


class AnyScalar(Scalar):
    """A single value of an open subtree. It has the type that Hydra would give it."""

    name = "any"
    expected = "text, a number, true, false or null"

    def read(self, node: TreeNode) -> object:
        return self.convert(node.natural)

    def fits(self, value: object) -> bool:
        return isinstance(value, str | int | float)

    def convert(self, value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if not self.fits(value) or isinstance(value, Enum):
            raise self.error()
        return value

    def text(self, value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value)


#: The types that take no option of a flag, by their annotations.
WITHOUT_OPTIONS: dict[type, type[Scalar]] = {kind.holds: kind for kind in (Boolean, FilePath)}
