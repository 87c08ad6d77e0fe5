"""The search path: the folders that hold groups' options and presets."""

import os
from collections.abc import Iterable
from pathlib import Path

from glowcfg.flags.textfile import read_bytes

PRESET = "preset"
DEFAULT_OPTION = "default"
SUFFIXES = (".yaml", ".yml")


def find_in(folder: Path, name: str) -> Path | None:
    """The file for a name such as `fp16/clip`."""
    for suffix in ("",) if name.endswith((*SUFFIXES, ".json")) else SUFFIXES:
        path = folder / (name + suffix)
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            return path
    return None


class SearchPath:
    """Earlier folders hide later ones' files of the same name."""

    def __init__(self, folders: Iterable[Path], flag_groups: Iterable[str]) -> None:
        self.folders = list(dict.fromkeys(folders))
        self.flag_groups = [group for group in flag_groups if group]
        #: The groups that every composition has, whether or not a folder or a defaults list names them.
        self.standing_groups = dict.fromkeys([*self.flag_groups, PRESET])

    def find(self, name: str) -> Path | None:
        return next(filter(None, (find_in(folder, name) for folder in self.folders)), None)

    def has_group(self, group: str) -> bool:
        return group in self.standing_groups or bool(self.options(group))

    def groups(self) -> list[str]:
        """The groups of flags, the presets, and then the user's own groups."""
        folders = sorted({path.name for folder in self.folders for path in _children(folder)})
        return list(dict.fromkeys([*self.standing_groups, *filter(self.options, folders)]))

    def options(self, group: str) -> list[str]:
        paths = (path for folder in self.folders for path in _children(folder / group))
        names = sorted({path.stem for path in paths if path.suffix in SUFFIXES})
        return list(dict.fromkeys([DEFAULT_OPTION, *names])) if group in self.standing_groups else names

    def summary(self, group: str, option: str) -> str:
        """What an option is for: the first line of comment in its file."""
        path = self.find(f"{group}/{option}")
        for line in read_bytes(path).decode("utf-8-sig", "replace").splitlines() if path else ():
            if not line.startswith("#") and line.strip() not in ("", "---"):
                break
            if (comment := line.lstrip("#- ").strip()) and not comment.startswith(
                ("@", "yaml-language-server")
            ):
                return comment
        return "Each flag at its default." if option == DEFAULT_OPTION else ""


def _children(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if not path.name.startswith((".", "__"))]
    except OSError:
        return []
