"""What a flag needs before it can act."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Need(NamedTuple):
    """A prerequisite that is more than another flag's being on."""

    #: What is missing. It follows "it", as in "needs a GPU".
    reason: str
    #: The settings that would meet it.
    settings: Sequence[str]
    #: Is given the configuration, and whatever else the program knows when it asks, or None.
    is_met: Callable[[Any, Any], object]


#: A key stands for that flag's being true or not empty, and `key=text` for its having that value.
Needs = str | Need | Sequence[str | Need]
