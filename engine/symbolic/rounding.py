"""Rounding up in whole numbers, which keeps a size exact and its formula intact."""


def ceil_div(total: int, size: int) -> int:
    """How many pieces of this size cover the total."""
    return -(-total // size)


def round_up(total: int, multiple: int) -> int:
    return ceil_div(total, multiple) * multiple
