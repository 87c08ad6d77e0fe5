"""Reading the files that hold settings."""

import json
from pathlib import Path

from glowcfg.errors import SettingsError
from glowcfg.files import note_read
from glowcfg.limits import MAX_BYTES


def read_bytes(path: Path, limit: int = MAX_BYTES, what: str = "file of settings") -> bytes:
    note_read(path, f"the {what}")
    content = bytearray()
    try:
        with path.open("rb") as file:
            while len(content) <= limit and (piece := file.read(2**16)):
                content += piece
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > limit:
        raise SettingsError(f"{path} is over the limit of {limit >> 20} MiB for a {what}.")
    return bytes(content)


def read_text(path: Path, limit: int = MAX_BYTES, what: str = "file of settings") -> str:
    """The text, with its byte-order mark if it has one."""
    content = read_bytes(path, limit, what)
    try:
        return content.decode(json.detect_encoding(content).removesuffix("-sig"))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise SettingsError(f"{path}:{line}: not UTF-8 text. Save it as UTF-8.") from None
