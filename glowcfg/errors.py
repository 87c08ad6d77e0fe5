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


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, with a leading space; empty if none is near."""
    import difflib  # late, since only a refusal needs it

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""
