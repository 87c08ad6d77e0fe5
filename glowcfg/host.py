"""What a container lets this process use of its machine."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path


def control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's groups and of all above them, in either version's tree."""
    mounts = root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                trees = [mounts]
            elif controller in controllers.split(","):  # a mount may name its controllers in another order
                trees = [it for it in mounts.iterdir() if controller in it.name.split(",")]
            else:
                continue
            group = Path(path.lstrip("/"))
            yield from (tree / each for tree in trees for each in (group, *group.parents))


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
