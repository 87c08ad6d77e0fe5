"""Times glowcfg beside ONNX Runtime and OpenVINO, and measures each one's start-up and peak memory.

Usage: python -m benchmarks.inference [--only TABLE] [MODEL ...]
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from benchmarks.chart import speed_up_chart
from benchmarks.measure import ROUNDS, interleaved
from benchmarks.runtimes import RUNTIMES, Inputs, Run, open_glowcfg, open_openvino, open_torch_recommender
from benchmarks.tables import print_heading, print_row

FOLDER = Path(os.environ.get("GLOWCFG_MODELS", Path(__file__).parent / "models"))
HEADLINE = ["resnet50", "minilm", "minilm_int8", "vit", "distilgpt2"]
MODELS = [
    *HEADLINE,
    "dlrm",
    "dlrm_dynamo",
    "dlrm_gather",
    "tiny_mlp",
    "mobilenet",
    "whisper",
    "t5_seq2seq",
    "wav2vec2",
]
SHAPES = ["minilm@1x9", "minilm@3x37", "minilm@16x64"]  # batch and length
THREADS = (1, 2)
_INDEX_SETS = 32
_PEAK_FLAGS = {"avx512": ["-DLANES=16", "-mavx512f"], "avx2": ["-DLANES=8", "-mavx2", "-mfma"]}


def path_of(case: str) -> Path:
    return FOLDER / f"{case.partition('@')[0]}.onnx"


def inputs_of(case: str) -> dict[str, np.ndarray]:
    """A model's stored inputs, or after `@` those repeated or cut to another shape."""
    model, _, shape = case.partition("@")
    with np.load(FOLDER / f"{model}.inputs.npz") as stored:
        sizes = [int(size) for size in shape.split("x") if size]
        return {name: np.resize(array, sizes or array.shape) for name, array in stored.items()}


def in_turn(run: Run, example: Inputs) -> Callable[[], object]:
    """A recommender gets fresh indices on each call, so that its rows are not already in the cache."""
    if "indices" not in example:
        return partial(run, example)
    draw = partial(np.random.default_rng(0).integers, example["indices"].max(), size=example["indices"].shape)
    turns = cycle([{**example, "indices": draw()} for _ in range(_INDEX_SETS)])
    return lambda: run(next(turns))


def race(runs: Mapping[str, Run], example: Inputs, rounds: int) -> dict[str, float]:
    return interleaved({name: in_turn(run, example) for name, run in runs.items()}, rounds)


def milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1000:.3g}"


def latency(cases: Sequence[str], options: argparse.Namespace) -> None:
    names = [*RUNTIMES, "torch"]
    print_heading("Model", "Threads", *(f"{name}, ms" for name in names), "Speed-up", "Error")
    speed_ups: dict[str, dict[int, float]] = {case: {} for case in cases}
    for case in cases:
        example = inputs_of(case)
        for threads in THREADS:
            runs = {"torch": open_torch_recommender(threads)} if "indices" in example else {}
            for name, open_runtime in RUNTIMES.items():
                with suppress(RuntimeError):  # OpenVINO cannot load every model
                    runs[name] = open_runtime(path_of(case), example, threads)
            pairs = zip(runs["glowcfg"](example), runs["ONNX Runtime"](example), strict=True)
            error = max(np.abs(ours - theirs).max() / np.abs(theirs).max() for ours, theirs in pairs)
            seconds = race(runs, example, options.rounds)
            speed_up = min(seconds[name] for name in seconds if name != "glowcfg") / seconds["glowcfg"]
            speed_ups[case][threads] = speed_up
            times = (milliseconds(seconds.get(name)) for name in names)
            print_row([case, str(threads), *times, f"{speed_up:.2f}", f"{error:.0e}"])
    if set(HEADLINE) <= set(cases):
        means = (
            f"{geometric_mean(speed_ups[case][threads] for case in HEADLINE):.2f}" for threads in THREADS
        )
        print(f"\nGeometric mean of the first five, at one thread and at two: {', '.join(means)}.")
    if options.chart:
        options.chart.write_text(speed_up_chart(speed_ups))


def first_result(runtime: str, case: str) -> tuple[float, int]:
    """In a new process: the seconds to the first result, imports included, and the peak memory in KiB."""
    example, start = inputs_of(case), time.perf_counter()
    run = RUNTIMES[runtime](path_of(case), example, 2)
    run(example)
    seconds = time.perf_counter() - start
    for _ in range(3):
        run(example)
    # Not getrusage, whose figure a new process inherits from its parent.
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak)


def start_up(cases: Sequence[str], options: argparse.Namespace) -> None:
    order = " / ".join(RUNTIMES)
    print_heading("Model", f"First result, s ({order})", f"Peak memory, MiB ({order})")
    for case in cases:
        results: dict[str, list[tuple[float, int]]] = {runtime: [] for runtime in RUNTIMES}
        for runtime in [*RUNTIMES] * 3:
            with (
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
                suppress(RuntimeError),
            ):
                results[runtime].append(process.submit(first_result, runtime, case).result())
        seconds = (f"{median(each for each, _ in found):.2f}" if found else "-" for found in results.values())
        peaks = (
            f"{max(each for _, each in found) / 1024:.0f}" if found else "-" for found in results.values()
        )
        print_row([case, " / ".join(seconds), " / ".join(peaks)])


def new_shape(cases: Sequence[str], options: argparse.Namespace) -> None:
    print_heading("Model", "First run of a new length, s (median)", "Slowest")
    for case in cases:
        run, seconds = open_glowcfg(path_of(case), {}, 2), []
        run(inputs_of(case))
        for length in range(20, 120, 7):
            inputs, start = inputs_of(f"{case}@1x{length}"), time.perf_counter()
            run(inputs)
            seconds.append(time.perf_counter() - start)
        print_row([case, f"{median(seconds):.2f}", f"{max(seconds):.2f}"])


def bfloat16(cases: Sequence[str], options: argparse.Namespace) -> None:
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        return print("\nThis processor has no bfloat16 instructions.")
    print_heading("Model", "Threads", "glowcfg bf16, ms", "OpenVINO bf16, ms", "Speed-up")
    for case in cases:
        for threads in THREADS:
            opening = path_of(case), inputs_of(case), threads
            ours, theirs = (
                open_glowcfg(*opening, ["cpu.matmul_precision=bf16"]),
                open_openvino(*opening, "bf16"),
            )
            seconds = race({"ours": ours, "theirs": theirs}, inputs_of(case), options.rounds)
            print_row(
                [
                    case,
                    str(threads),
                    *map(milliseconds, seconds.values()),
                    f"{seconds['theirs'] / seconds['ours']:.2f}",
                ]
            )
    return None


def measured_peak(isa: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), Path(folder, "peak")
        subprocess.run(["cc", "-O2", *_PEAK_FLAGS[isa], source, "-o", program], check=True)
        return float(subprocess.check_output(program))


def share_of_peak(cases: Sequence[str], options: argparse.Namespace) -> None:
    """Winograd's savings count as work done, so a convolutional network can pass 100%."""
    import glowcfg
    from glowcfg.engine.backends.processor import supported_isas

    peaks = {isa: measured_peak(isa) for isa in _PEAK_FLAGS if isa in supported_isas()}
    print_heading("Model", "GFLOP", *(f"{isa}: share of {peak:.0f} GFLOP/s" for isa, peak in peaks.items()))
    for case in cases:
        example, direct = inputs_of(case), glowcfg.compose(["pipeline.disable=UseWinograd"])
        steps = glowcfg.profile(path_of(case), direct, inputs=example, seconds=0).steps
        work = sum(step.gflops * step.ms / 1000 for step in steps if step.gflops)
        runs = {isa: open_glowcfg(path_of(case), example, 1, [f"cpu.isa={isa}"]) for isa in peaks}
        seconds = race(runs, example, options.rounds)
        print_row([case, f"{work:.2f}", *(f"{work / seconds[isa] / peaks[isa]:.0%}" for isa in peaks)])


def busy_core(cases: Sequence[str], options: argparse.Namespace) -> None:
    print_heading("Model, beside a busy program", "One thread, ms", "Two threads, ms")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            for case in cases:
                runs = {str(threads): open_glowcfg(path_of(case), {}, threads) for threads in THREADS}
                print_row([case, *map(milliseconds, race(runs, inputs_of(case), options.rounds).values())])
        finally:
            other.kill()


TABLES = {
    latency: [*MODELS, *SHAPES],
    share_of_peak: ["resnet50", "minilm", "vit", "distilgpt2"],
    bfloat16: ["resnet50", "minilm", "vit", "distilgpt2"],
    start_up: [*HEADLINE, "dlrm", "dlrm_dynamo", "dlrm_gather"],
    new_shape: ["minilm"],
    busy_core: ["resnet50", "minilm"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", help="in place of each table's own; minilm@3x37 gives a shape")
    parser.add_argument("--only", action="append", choices=[table.__name__ for table in TABLES])
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the speed-ups in")
    options = parser.parse_args()
    for table, cases in TABLES.items():
        if not options.only or table.__name__ in options.only:
            table(options.models or cases, options)


if __name__ == "__main__":
    main()
