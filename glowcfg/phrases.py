"""Amounts, as people read them."""

_UNITS = ("B", "KiB", "MiB", "GiB")


def size(nbytes: float) -> str:
    """In the powers of two that the memory flags count in."""
    power = min(max(int(nbytes).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{nbytes / 1024**power:.{4 if power else 6}g} {_UNITS[power]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
