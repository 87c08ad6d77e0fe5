"""The errors that glowcfg raises. The command line prints their message and exits with status 2."""

from collections.abc import Iterable

#: How many words `near_misses` also compares with every known one, which finds several slips in one word.
_CLOSELY_COMPARED = 10


class Error(Exception):
    """What glowcfg raises on purpose. The message names the cause and, where there is one, the likely fix."""


class SettingsError(Error, ValueError):
    """A setting, or a file of settings, is wrong."""


class ModelError(Error):
    """A model cannot be read or compiled."""


class InputError(Error):
    """The tensors given to a network do not suit it."""


class HostError(Error):
    """The host or one of its devices cannot do what was asked."""


class QueueFullError(HostError):
    """A request was refused, since too many are waiting. It may be sent again."""


class DeviceTimeoutError(HostError):
    """A device took too long to start, or to run."""


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that suggests the nearest known word, with a leading space; empty if none is near.

    A `prefix` that all the words share is shown but not compared, since it would make any two look alike.
    """
    import difflib  # late, since only an error needs it

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.65)
    if not nearest and len(word) > 3:
        nearest = [name for name in spellings if name.startswith(word.lower())]
    return f" Did you mean {prefix}{spellings[nearest[0]]}?" if nearest else ""


def near_misses(words: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The known word that each word is a slip of, if any.

    The time grows with their sum, not their product.
    """
    import difflib

    strangers = {word: _bare(word) for word in words}
    spellings = {_bare(name): name for name in known}
    by_slip = {slip: name for bare, name in spellings.items() if len(bare) > 3 for slip in _slips(bare)}
    by_slip |= spellings
    found = {}
    for number, (word, bare) in enumerate(strangers.items()):
        nearest = [by_slip[slip] for slip in (bare, *_slips(bare)) if slip in by_slip]
        if not nearest and number < _CLOSELY_COMPARED:
            nearest = [spellings[it] for it in difflib.get_close_matches(bare, spellings, n=1, cutoff=0.85)]
        if nearest:
            found[word] = nearest[0]
    return found


def _bare(name: str) -> str:
    return name[:100].lower().replace("_", "").replace("-", "")


def _slips(word: str) -> list[str]:
    """The word with each letter left out in turn. Two words that share one differ by a slip of a finger."""
    return [word[:at] + word[at + 1 :] for at in range(len(word))] if len(word) > 4 else []
