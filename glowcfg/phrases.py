"""Amounts and users' text, as people read them."""

import re

UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]"
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def size(nbytes: float) -> str:
    """In the powers of two that the memory flags count in."""
    power = min(max(int(nbytes).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{nbytes / 1024**power:.{4 if power else 6}g} {_UNITS[power]}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a terminal does not obey them."""
    return text if text.isprintable() else re.sub(UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def abridge(text: str, limit: int = 100) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."
