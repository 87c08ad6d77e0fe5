"""Downloads against ONNX Runtime, and torch modules against torch. It fails if glowcfg is the slower.

python -m benchmarks.published [--threads N] [--rounds N] [WORK ...]
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from statistics import mean

import numpy as np

import glowcfg
from benchmarks.inference import inputs_of, milliseconds, path_of
from benchmarks.measure import ROUNDS, interleaved
from benchmarks.runtimes import open_glowcfg, open_onnxruntime
from benchmarks.tables import print_heading, print_row

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
OURS, ONNX_RUNTIME, EAGER, INDUCTOR = COLUMNS = "glowcfg", "ONNX Runtime", "Eager torch", "Inductor"
_SENTENCES_A_ROUND = 3
_PAUSE_SECONDS = 0.1  # for the last contender's threads to stop spinning


def fused_minilm(threads: int, rounds: int) -> dict[str, float]:
    path, inputs = path_of("minilm_fused"), inputs_of("minilm_fused")
    runs = {OURS: open_glowcfg(path, inputs, threads), ONNX_RUNTIME: open_onnxruntime(path, inputs, threads)}
    return interleaved({name: partial(run, inputs) for name, run in runs.items()}, rounds)


def piper(threads: int, rounds: int) -> dict[str, float]:
    """Each sentence has a length of its own. Only the durations' noise is off, so both make as much sound."""
    from huggingface_hub import hf_hub_download

    path, rng = hf_hub_download(*PIPER), np.random.default_rng(0)
    runs = {OURS: open_glowcfg(path, {}, threads), ONNX_RUNTIME: open_onnxruntime(path, {}, threads)}
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    lengths = 30 + rng.permutation(max(90, (rounds + 1) * _SENTENCES_A_ROUND)).reshape(-1, _SENTENCES_A_ROUND)
    for counts in lengths[: rounds + 1]:
        scales = np.float32([0.667, 1, 0])
        sentences = [
            {"input": rng.integers(1, 60, (1, count)), "input_lengths": np.array([count]), "scales": scales}
            for count in counts
        ]
        for name, run in runs.items():
            time.sleep(_PAUSE_SECONDS)
            start = time.perf_counter()
            for sentence in sentences:
                run(sentence)
            seconds[name].append((time.perf_counter() - start) / len(sentences))
    return {name: mean(each[1:]) for name, each in seconds.items()}  # the first round compiles


@cache
def _torch_modules(auto_class: str, repo: str) -> dict[str, Callable[..., object]]:
    import torch
    import transformers

    module = getattr(transformers, auto_class).from_pretrained(repo).eval()
    return {
        OURS: torch.compile(module, backend="glowcfg", dynamic=False),
        EAGER: module,
        INDUCTOR: torch.compile(module, dynamic=False, options={"freezing": True}),  # with constant weights
    }


def through_torch(name: str, auto_class: str, repo: str, threads: int, rounds: int) -> dict[str, float]:
    import torch

    torch.set_num_threads(threads)
    modules = _torch_modules(auto_class, repo)
    inputs = {key: torch.from_numpy(array) for key, array in inputs_of(name).items()}
    with torch.no_grad(), glowcfg.override({"cpu.threads": threads}):
        return interleaved({key: partial(each, **inputs) for key, each in modules.items()}, rounds)


WORK: dict[str, Callable[[int, int], dict[str, float]]] = {
    "minilm_fused": fused_minilm,
    "piper": piper,
    "torch_resnet50": partial(
        through_torch, "resnet50", "AutoModelForImageClassification", "microsoft/resnet-50"
    ),
    "torch_minilm": partial(through_torch, "minilm", "AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; all by default")
    parser.add_argument("--threads", type=int, action="append")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    if unknown := [name for name in options.work if name not in WORK]:
        parser.error(f"there is no work {unknown[0]}; expected one of {', '.join(WORK)}")
    print_heading("Work", "Threads", *(f"{name}, ms" for name in COLUMNS), "Speed-up")
    speed_ups = []
    for name in options.work or WORK:
        for threads in options.threads or (1, 2):
            seconds = WORK[name](threads, options.rounds)
            speed_ups.append(seconds[EAGER if EAGER in seconds else ONNX_RUNTIME] / seconds[OURS])
            times = (milliseconds(seconds.get(each)) for each in COLUMNS)
            print_row([name, str(threads), *times, f"{speed_ups[-1]:.2f}"])
    return int(min(speed_ups) < 1)


if __name__ == "__main__":
    sys.exit(main())
