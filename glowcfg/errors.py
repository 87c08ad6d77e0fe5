"""The refusals that glowcfg raises. The command line prints their message and exits with status 2."""

from collections.abc import Iterable


class Error(Exception):
    """Any refusal. The message names the cause and, where there is one, the likely fix."""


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
    import difflib  # late, since only a refusal needs it

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.65)
    if not nearest and len(word) > 3:
        nearest = [name for name in spellings if name.startswith(word.lower())]
    return f" Did you mean {prefix}{spellings[nearest[0]]}?" if nearest else ""
