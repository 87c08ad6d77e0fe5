"""The files of a program's own code, and whether they are still what they were."""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path


def imported_files() -> list[str]:
    """Those of the modules in this process that are neither Python's, an installed package's nor ours."""
    libraries = [
        *map(sysconfig.get_path, ("stdlib", "platstdlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    prefixes = tuple(os.path.join(os.path.realpath(folder), "") for folder in libraries)  # noqa: PTH118
    named = (
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] != "glowcfg"
    )
    paths = (Path(name).resolve() for name in named if isinstance(name, str))
    return sorted(
        {str(it) for it in paths if not str(it).startswith(prefixes) and "site-packages" not in it.parts}
    )


def digests_of(files: Iterable[str]) -> dict[str, str | None]:
    """None for one that cannot be read."""
    return {file: _digest(Path(file)) for file in files}


def first_changed(digests: Mapping[str, str | None]) -> str | None:
    return next((file for file, digest in digests.items() if _digest(Path(file)) != digest), None)


def _digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    except OSError:
        return None
