"""How many cores this process may really use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

from glowcfg.engine.cgroups import control_groups


def usable_cores(root: Path = Path("/")) -> int:
    """Those of its affinity, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """The limits of this process's control groups and of all above them, in either version's files."""
    for folder in control_groups("cpu", root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if quota.isdecimal():  # no limit is written as max or -1
                    yield ceil(int(quota) / int(period))
