"""Results, as JSON can hold them."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from math import isfinite
from typing import Any


def plain(value: Any) -> Any:
    """Named tuples and dataclasses become objects, and a number that is not finite becomes null."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not isfinite(value) else value
