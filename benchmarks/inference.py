"""Times glowcfg beside ONNX Runtime and OpenVINO, and measures each one's start-up and peak memory.

Usage: python -m benchmarks.inference [MODEL ...]
"""

import argparse
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.measure import ROUNDS, interleaved
from benchmarks.runtimes import RUNTIMES, Inputs, Run

FOLDER = Path(os.environ.get("GLOWCFG_MODELS", Path(__file__).parent / "models"))
MODELS = ["resnet50", "minilm", "vit", "distilgpt2", "dlrm_gather", "tiny_mlp"]
_INDEX_SETS = 32


def inputs_of(model: str) -> dict[str, np.ndarray]:
    with np.load(FOLDER / f"{model}.inputs.npz") as stored:
        return dict(stored)


def batches_like(example: Inputs) -> list[Inputs]:
    """A recommender gets fresh indices on each call, so that its rows are not already in the cache."""
    if "indices" not in example:
        return [example]
    random, indices = np.random.default_rng(0), example["indices"]
    return [
        {**example, "indices": random.integers(indices.max(), size=indices.shape)} for _ in range(_INDEX_SETS)
    ]


def in_turn(run: Run, batches: Sequence[Inputs]) -> Callable[[], object]:
    turns = cycle(batches)
    return lambda: run(next(turns))


def open_all(model: str, threads: int) -> Iterator[tuple[str, Run]]:
    for name, open_runtime in RUNTIMES.items():
        try:
            yield name, open_runtime(FOLDER / f"{model}.onnx", inputs_of(model), threads)
        except RuntimeError:
            print(f"{name} cannot load {model}", file=sys.stderr)


def latency_row(model: str, threads: int, rounds: int) -> list[str]:
    example, runs = inputs_of(model), dict(open_all(model, threads))
    pairs = zip(runs["glowcfg"](example), runs["ONNX Runtime"](example), strict=True)
    error = max(np.abs(ours - theirs).max() / np.abs(theirs).max() for ours, theirs in pairs)
    batches = batches_like(example)
    seconds = interleaved({name: in_turn(run, batches) for name, run in runs.items()}, rounds)
    times = [f"{seconds[name] * 1000:.3g}" if name in seconds else "-" for name in RUNTIMES]
    speed_up = min(each for name, each in seconds.items() if name != "glowcfg") / seconds["glowcfg"]
    return [model, str(threads), *times, f"{speed_up:.2f}", f"{error:.0e}"]


def first_result(runtime: str, model: str) -> tuple[float, int]:
    """In a new process: the seconds to the first result, imports included, and the peak memory in KiB."""
    example, start = inputs_of(model), time.perf_counter()
    run = RUNTIMES[runtime](FOLDER / f"{model}.onnx", example, 2)
    run(example)
    seconds = time.perf_counter() - start
    for _ in range(3):
        run(example)
    # Not getrusage, whose figure a new process inherits from its parent.
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak)


def start_up_row(model: str) -> list[str]:
    seconds, peaks = [], []
    for runtime in RUNTIMES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            result = process.submit(first_result, runtime, model)
            failed = result.exception() and runtime != "glowcfg"
            seconds.append("-" if failed else f"{result.result()[0]:.2f}")
            peaks.append("-" if failed else f"{result.result()[1] / 1024:.0f}")
    return [model, " / ".join(seconds), " / ".join(peaks)]


def print_row(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(*cells: str) -> None:
    print("\n| " + " | ".join(cells) + " |\n" + "|---" * len(cells) + "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()

    print_heading("Model", "Threads", *(f"{name}, ms" for name in RUNTIMES), "Speed-up", "Error")
    for model in arguments.models:
        for threads in (1, 2):
            print_row(latency_row(model, threads, arguments.rounds))
    order = " / ".join(RUNTIMES)
    print_heading("Model", f"First result, s ({order})", f"Peak memory, MiB ({order})")
    for model in arguments.models:
        print_row(start_up_row(model))


if __name__ == "__main__":
    main()
