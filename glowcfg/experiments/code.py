"""The files of a program's own code, and whether they are still what they were."""

import hashlib
import json
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from glowcfg.files import replacing

CODE_FILE = "code.json"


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


class CodeLedger(NamedTuple):
    """What each of a program's files held when a sweep first met it. It lies in the sweep's folder."""

    folder: Path

    @classmethod
    def begun(cls, folder: Path, files: Iterable[str]) -> Self:
        ledger = cls(folder.absolute())
        if not (folder / CODE_FILE).exists():
            ledger._write(digests_of(files))
        return ledger

    def first_change(self, imported: Mapping[str, str | None]) -> str | None:
        """A file that is no longer the same. Those that a point has imported are known from now on."""
        known = json.loads((self.folder / CODE_FILE).read_bytes())
        for file, digest in known.items():
            if digest != _digest(Path(file)) or digest != imported.get(file, digest):
                return str(file)
        # What lies elsewhere, such as a compiler's cache, is often made anew by each run.
        homes = {Path(file).parent for file in known} | {Path.cwd()}
        own = {
            file: digest
            for file, digest in imported.items()
            if file not in known
            and homes & {*Path(file).parents}
            and self.folder.resolve() not in Path(file).parents
        }
        if own:
            self._write(known | own)
        return None

    def _write(self, digests: Mapping[str, str | None]) -> None:
        with replacing(self.folder / CODE_FILE) as stream:
            stream.write(json.dumps(digests, indent=2).encode())


def _digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    except OSError:
        return None
