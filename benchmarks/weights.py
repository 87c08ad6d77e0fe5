"""Weights in 4 and 8 bits, against ONNX Runtime and under each option. It fails if a target is missed.

python -m benchmarks.weights [--threads N] [TABLE ...]
"""

import argparse
import multiprocessing
import re
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.measure import interleaved
from benchmarks.runtimes import RUNTIMES, Inputs, Run, open_glowcfg, open_onnxruntime
from benchmarks.shapes import MODELS, RIVALS, generation, opened
from benchmarks.tables import print_heading, print_row

TOKENS = 256
OPTIONS = ("default", "weights_int8", "dynamic_int8", "weights_int4", "dynamic_int4")
_TOKENS_A_TURN = 32
_PAUSE_SECONDS = 0.05  # for the last contender's threads to stop spinning
#: "Write a long story about a lighthouse keeper" in SmolLM2's tokens.
_OPENING = [19161, 253, 986, 1977, 563, 253, 33059, 40061]


@cache
def story() -> list[int]:
    """A text that the float32 model finds likely."""
    text = generation(open_onnxruntime(MODELS / "smollm.onnx", {}, 2), _OPENING)
    return _OPENING + [token for token, _ in islice(text, TOKENS - len(_OPENING))]


def as_prompt(tokens: Sequence[int]) -> Inputs:
    names = (f"past_key_values.{layer}.{kind}" for layer in range(30) for kind in ("key", "value"))
    return dict.fromkeys(names, np.zeros((1, 3, 0, 64), np.float32)) | {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(len(tokens))[None],
    }


def cosine(ours: np.ndarray, theirs: np.ndarray) -> float:
    ours, theirs = (each.ravel().astype(np.float64) for each in (ours, theirs))
    return float(ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs))


def tokens_a_second(runs: Sequence[Run], count: int = TOKENS) -> np.ndarray:
    """They take turns, after a short text that has the plans compiled."""
    for run in runs:
        list(islice(generation(run, _OPENING[:4]), 3))
    texts, seconds = [generation(run, _OPENING) for run in runs], np.zeros(len(runs))
    for _ in range(count // _TOKENS_A_TURN):
        for side, text in enumerate(texts):
            time.sleep(_PAUSE_SECONDS)
            start = time.perf_counter()
            list(islice(text, _TOKENS_A_TURN))
            seconds[side] += time.perf_counter() - start
    return count / seconds


def peak_mib(runtime: str, threads: int) -> float:
    """For a process of its own, which loads the model and writes a text."""
    text = generation(RUNTIMES[runtime](MODELS / "smollm_q4.onnx", {}, threads), _OPENING)
    for _ in range(TOKENS):
        next(text)
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(peak) / 1024


def _compared(
    work: str, threads: int, ours: float, theirs: float, *, least: float = 0, most: float = np.inf
) -> bool:
    is_met = least <= ours / theirs <= most
    target = f"at least {least:g}" if least else f"at most {most:g}"
    figures = f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"
    print_row([work, str(threads), *figures, target if is_met else f"{target}, missed"])
    return is_met


def speed(counts: Sequence[int]) -> Iterator[bool]:
    print_heading("smollm_q4", "Threads", *RIVALS, "Ratio", "Target")
    prompt = as_prompt(story())
    for threads in counts:
        runs = opened("smollm_q4", threads)
        yield _compared(f"{TOKENS} new tokens, a second", threads, *tokens_a_second(runs), least=1.3)
        seconds = interleaved(
            {name: partial(run, prompt) for name, run in zip(RIVALS, runs, strict=True)}, rounds=3
        )
        yield _compared(
            f"A prompt of {TOKENS} tokens, ms", threads, *(each * 1000 for each in seconds.values()), most=1
        )
    alike = cosine(*(run(prompt)[0] for run in runs))
    print(
        f"\nThe cosine between the two runtimes' logits for the prompt is {alike:.5f}; the target is 0.999."
    )
    yield alike >= 0.999


def memory(counts: Sequence[int]) -> Iterator[bool]:
    print_heading("smollm_q4", "Threads", *RIVALS, "Ratio", "Target")
    for threads in counts:
        peaks = []
        for runtime in RIVALS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                peaks.append(process.submit(peak_mib, runtime, threads).result())
        yield _compared("Peak memory, MiB", threads, *peaks, most=1)


def _log_probabilities(run: Run, prompt: Inputs) -> np.ndarray:
    logits = run(prompt)[0][0].astype(np.float64)
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def options(counts: Sequence[int]) -> Iterator[bool]:
    """What each does to the float32 model. ONNX Runtime's quantizer made the last row from the same model."""
    prompt, threads = as_prompt(story()), counts[0]
    runs = {
        f"`quantization={name}`": open_glowcfg(MODELS / "smollm.onnx", {}, threads, [f"quantization={name}"])
        for name in OPTIONS
    }
    runs["smollm_q4"] = open_glowcfg(MODELS / "smollm_q4.onnx", {}, threads)
    exact = _log_probabilities(runs["`quantization=default`"], prompt)
    rates = tokens_a_second(list(runs.values()), 2 * _TOKENS_A_TURN)
    seconds = interleaved({name: partial(run, prompt) for name, run in runs.items()}, rounds=1)
    print_heading("smollm", "Tokens a second", "Prompt, ms", "Divergence", "Same next token")
    for (name, run), rate in zip(runs.items(), rates, strict=True):
        found = _log_probabilities(run, prompt)
        divergence = (np.exp(exact) * (exact - found)).sum(axis=1).mean()
        agreement = np.mean(found.argmax(axis=1) == exact.argmax(axis=1))
        print_row(
            [name, f"{rate:.0f}", f"{seconds[name] * 1000:.0f}", f"{divergence:.4f}", f"{agreement:.1%}"]
        )
    yield True


TABLES = {each.__name__: each for each in (speed, memory, options)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; all by default"
    )
    parser.add_argument("--threads", type=int, action="append", help="1 and 2 by default")
    given = parser.parse_args()
    if unknown := [name for name in given.tables if name not in TABLES]:
        parser.error(f"there is no table {unknown[0]}; expected one of {', '.join(TABLES)}")
    met = [each for name in given.tables or TABLES for each in TABLES[name](given.threads or (1, 2))]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
