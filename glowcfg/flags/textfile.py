"""Reading the small files that hold settings."""

from pathlib import Path

from glowcfg.errors import SettingsError

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000


def read_bytes(path: Path, limit: int = MAX_BYTES, what: str = "file of settings") -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > limit:
        raise SettingsError(f"{path} is over the limit of {limit >> 20} MiB for a {what}.")
    return content
