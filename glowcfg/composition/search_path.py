"""The search path: the folders that hold groups' options and presets."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from glowcfg.limits import MAX_DEPTH
from glowcfg.schema.registry import Registry
from glowcfg.sources.document import CONFIG_SUFFIXES
from glowcfg.sources.text_file import read_text

PRESET = "preset"
DEFAULT_OPTION = "default"
SUFFIXES = (".yaml", ".yml")


def find_in(folder: Path, name: str) -> Path | None:
    """The file for a name such as `fp16/clip`."""
    for suffix in ("",) if name.endswith(CONFIG_SUFFIXES) else SUFFIXES:
        path = folder / (name.lstrip("/") + suffix)
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            return Path(os.path.normpath(path)) if ".." in name else path
    return None


class SearchPath:
    """Earlier folders hide later ones' files of the same name."""

    def __init__(self, folders: Iterable[Path], registry: Registry) -> None:
        self.folders, self._registry = list(dict.fromkeys(folders)), registry
        self.flag_groups = dict.fromkeys(key.replace(".", "/") for key in registry.groups if key)
        #: The groups that every composition has, whether or not a folder or a defaults list names them.
        self.standing_groups = {} if registry.is_open else {**self.flag_groups, PRESET: None}

    def find(self, name: str) -> Path | None:
        return next(filter(None, (find_in(folder, name) for folder in self.folders)), None)

    def why_absent(self, name: str) -> str:
        """A sentence on why `find` may have missed a file, with a leading space. It is mostly empty."""
        return ""

    def has_folder(self, group: str) -> bool:
        return bool(group) and any(os.path.isdir(folder / group) for folder in self.folders)  # noqa: PTH112

    def has_group(self, group: str) -> bool:
        if group in self.standing_groups:
            return True
        return self.has_folder(group) and (not self.standing_groups or bool(self.options(group)))

    def groups(self) -> list[str]:
        """The groups of flags, the presets, and then the user's own groups."""
        folders = sorted({name for folder in self.folders for name in _subfolders(folder, "")})
        # Within a group of flags, a folder has no meaning unless it has the name of a member.
        folders = [
            name
            for name in folders
            if name.partition("/")[0] not in self.flag_groups or self._registry.locate(name.replace("/", "."))
        ]
        return list(dict.fromkeys([*self.standing_groups, *filter(self.options, folders)]))

    def options(self, group: str) -> list[str]:
        paths = (path for folder in self.folders for path in children_of(folder / group))
        names = sorted({path.stem for path in paths if path.suffix in SUFFIXES})
        return list(dict.fromkeys([DEFAULT_OPTION, *names])) if group in self.standing_groups else names

    def summary(self, group: str, option: str) -> str:
        """What an option is for: the first line of comment in its file."""
        path = self.find(f"{group}/{option}")
        if path:
            for line in read_text(path).removeprefix("\ufeff").splitlines():
                if not line.startswith("#") and line.strip() not in ("", "---"):
                    break
                comment = line.lstrip("#- ").strip()
                if comment and not comment.startswith(("@", "yaml-language-server")):
                    return comment
        return (
            "Each flag at its default." if option == DEFAULT_OPTION and group in self.standing_groups else ""
        )


def _subfolders(folder: Path, prefix: str) -> Iterator[str]:
    """Those that hold options, or that may lead to some. A folder of other things is not searched through."""
    for path in children_of(folder):
        if path.is_dir() and prefix.count("/") < MAX_DEPTH and not (prefix and path.is_symlink()):
            yield prefix + path.name
            if all(
                it.suffix in (*SUFFIXES, ".md", "") or it.name == "__init__.py" for it in children_of(path)
            ):
                yield from _subfolders(path, f"{prefix}{path.name}/")


def children_of(folder: Path) -> list[Path]:
    """Without the hidden ones. A folder that cannot be read has none."""
    try:
        return [path for path in folder.iterdir() if not path.name.startswith((".", "__"))]
    except (OSError, ValueError):
        return []
