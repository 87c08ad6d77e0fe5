"""Which commit a program's code is at."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Checkout:
    commit: str
    #: Whether a tracked file differs from that commit, or a Python file is not tracked.
    dirty: bool


@cache
def source_state(file: Path) -> Checkout | None:
    """That of the repository that holds a file, as it was when first asked. None outside any."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-z"]
    # A hook that starts us sets these for its own repository.
    variables = {name: it for name, it in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    try:
        listing = subprocess.run(
            [*command, "--untracked-files=all"],
            cwd=file.resolve().parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    entries = listing.split(b"\0")
    commit = re.match(rb"# branch\.oid ([0-9a-f]+)", listing)
    # Other untracked files are mostly what earlier runs wrote.
    changes = [it for it in entries if re.match(rb"[12u] |\? .*\.py\Z", it)]
    return Checkout(commit[1].decode(), bool(changes)) if commit else None
