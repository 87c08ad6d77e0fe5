"""The JSON documents that glowcfg stores. Each names its format and version, and has a dataclass's shape."""

import json
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from glowcfg.errors import SettingsError
from glowcfg.files import replacing
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.sources.data_file import bind_stored
from glowcfg.sources.text_file import read_bytes

Shape = TypeVar("Shape")

MAX_BYTES = 64 * 2**20


class Format(NamedTuple, Generic[Shape]):
    name: str
    version: int
    shape: type[Shape]

    def write(self, path: Path, document: Shape) -> None:
        self.write_fields(path, vars(document))

    def write_fields(self, path: Path, fields: dict[str, Any]) -> None:
        write_json(path, {"format": self.name, "version": self.version, **fields})

    def read(self, path: Path) -> Shape:
        document = self._parse(path)
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise SettingsError(f'{path} is not a {self.name}: it lacks "format": "{self.name}".')
        version = document.get("version")
        if type(version) is not int or version < 1:
            raise SettingsError(f"{path}: version is {_shown(version)}; expected an integer from 1.")
        if version > self.version:
            raise SettingsError(
                f"{path} is in version {version} of the format, which is newer than this glowcfg reads "
                f"({self.version}). Upgrade glowcfg."
            )
        return bind_stored(document, self.shape, Origin("file", str(path)))

    def _parse(self, path: Path) -> object:
        content = read_bytes(path, MAX_BYTES, self.name)
        try:
            return json.loads(content, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            cause = error if content.strip() else "the file is empty"
            raise SettingsError(f"{path} is truncated, damaged or not a {self.name}: {cause}.") from None


def write_json(path: Path, document: object) -> None:
    """A dataclass becomes an object."""
    with replacing(path) as stream:
        stream.write(f"{json.dumps(document, indent=2, allow_nan=False, default=vars)}\n".encode())


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {_shown(key)} appears twice")
        members[key] = value
    return members


def _shown(value: object) -> str:
    return abridge(json.dumps(value), 60)
