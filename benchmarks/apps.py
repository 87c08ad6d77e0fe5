"""What `glowcfg run --app` adds to a Hydra program: to its start, and to each read of its DictConfig."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from timeit import Timer

from omegaconf import OmegaConf

from benchmarks.hydra_project import write_project
from benchmarks.tables import print_heading, print_row

START_TARGET, READ_TARGET = 1.25, 1.10
START_ROUNDS, READ_ROUNDS, READS = 9, 41, 500

DATA = {"seed": 1, "model": {"optimizer": {"lr": 0.1, "betas": [0.9, 0.99]}}, "rate": "${model.optimizer.lr}"}
WAYS = ["cfg.seed", "cfg.model.optimizer.lr", "cfg.get('seed')", "cfg.model.optimizer.betas[0]", "cfg.rate"]
_names: dict[str, object] = {}


def medians(calls: Mapping[str, Callable[[], float]], rounds: int) -> list[float]:
    """The contenders take turns. Each call says how long it took, and the first of each is left out."""
    times = [[call() for call in calls.values()] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def seconds_of(command: list[str], folder: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def race_starts() -> bool:
    override = "group0.part0.key0=5"
    ours = [str(Path(sys.executable).with_name("glowcfg")), "run", "--app", "train.py", override]
    commands = {
        "python train.py": [sys.executable, "train.py", override],
        "run --app": ours,
        "run --app --out": [*ours, "--out", "kept"],
    }
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder))
        times = medians(
            {name: partial(seconds_of, it, folder) for name, it in commands.items()}, START_ROUNDS
        )
    print_heading("A run on 600 leaves in 30 files", "ms", "Over Hydra's")
    for name, seconds in zip(commands, times, strict=True):
        print_row([f"`{name}`", f"{seconds * 1e3:.0f}", f"{seconds / times[0]:.2f}"])
    return max(times) <= START_TARGET * times[0]


def prepare(is_tracked: bool) -> None:
    config = _names["cfg"] = OmegaConf.create(DATA)
    if is_tracked:
        from glowcfg.apps.tracking import track
        from glowcfg.reads.handouts import Handouts
        from glowcfg.reads.ledger import ReadLedger

        ledger = ReadLedger()
        track(config, ledger)
        Handouts(ledger, [])


def time_reads(way: str) -> float:
    return Timer(way, globals=_names).timeit(READS) / READS


def race_reads() -> bool:
    """Tracking changes OmegaConf's classes, so each contender has a process of its own."""
    print_heading("A read", "OmegaConf, µs", "Tracked, µs", "Ratio")
    ratios = []
    with (
        ProcessPoolExecutor(1, initializer=prepare, initargs=(False,)) as plain,
        ProcessPoolExecutor(1, initializer=prepare, initargs=(True,)) as tracked,
    ):
        for way in WAYS:
            calls = {"plain": partial(_time_in, plain, way), "tracked": partial(_time_in, tracked, way)}
            theirs, ours = medians(calls, READ_ROUNDS)
            ratios.append(ours / theirs)
            print_row([f"`{way}`", f"{theirs * 1e6:.2f}", f"{ours * 1e6:.2f}", f"{ratios[-1]:.2f}"])
    return max(ratios) <= READ_TARGET


def _time_in(pool: ProcessPoolExecutor, way: str) -> float:
    return pool.submit(time_reads, way).result()


if __name__ == "__main__":
    raise SystemExit(not all([race_reads(), race_starts()]))
