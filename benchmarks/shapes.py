"""Work whose shapes keep changing, against ONNX Runtime. It fails if a target is missed.

python -m benchmarks.shapes [--threads N] [WORK ...]

Both runtimes get the same inputs, and take turns. No timed shape is one that the network has met, except
where the shape is fixed and only the values are new.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.runtimes import RUNTIMES, Inputs, Run
from benchmarks.tables import print_heading, print_row

MODELS = Path(os.environ.get("GLOWCFG_MODELS", "benchmarks/models"))
RIVALS = ("glowcfg", "ONNX Runtime")
TOLERANCE = 1e-4
_PAUSE_SECONDS = 0.05  # for the last contender's threads to stop spinning
_TOKENS, _TOKENS_A_TURN = 256, 32
_WEIGHT_BYTES = 269e6  # that we read for each of smollm's tokens: its weights fit in 16 bits
#: "Write a long story about a lighthouse keeper who finds a message in a bottle." in SmolLM2's tokens.
_PROMPT = [19161, 253, 986, 1977, 563, 253, 33059, 40061, 617, 8284, 253, 3714, 281, 253, 10765, 30]


class Row(NamedTuple):
    work: str
    ours: float  # seconds
    theirs: float
    most: float | None  # the target for ours over theirs
    remark: str = ""


def opened(model: str, threads: int) -> list[Run]:
    return [RUNTIMES[name](MODELS / f"{model}.onnx", {}, threads) for name in RIVALS]


def error_of(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> float:
    """The largest difference in any output, over the largest value of ONNX Runtime's."""
    if [each.shape for each in ours] != [each.shape for each in theirs]:
        return np.inf
    pairs = ((a, b) for a, b in zip(ours, theirs, strict=True) if b.any())
    return max((float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs), default=0)


def in_turns(runs: Sequence[Run], batches: Sequence[Inputs], turn: int) -> tuple[np.ndarray, float]:
    """The seconds that each takes for all the batches but the first, and the worst error."""
    seconds, worst = np.zeros(2), error_of(*(run(batches[0]) for run in runs))
    for first in range(1, len(batches), turn):
        outputs = []
        for side, run in enumerate(runs):
            time.sleep(_PAUSE_SECONDS)
            start = time.perf_counter()
            outputs.append([run(batch) for batch in batches[first : first + turn]])
            seconds[side] += time.perf_counter() - start
        worst = max(worst, *map(error_of, *outputs))
    return seconds, worst


def compared(work: str, seconds: Sequence[float], error: float) -> Row:
    if error > TOLERANCE:
        sys.exit(f"{work}: the results differ from ONNX Runtime's by {error:.1e} of the largest.")
    return Row(work, *seconds, 1, f"within {error:.0e}")


def sentence(batch: int, length: int, *, has_types: bool = True) -> Inputs:
    """Of a batch, the first sentence is the longest, and the others are padded."""
    random = np.random.default_rng(length)
    lengths = [length, *random.integers(length // 2, length + 1, batch - 1)]
    mask = (np.arange(length) < np.array(lengths)[:, None]).astype(np.int64)
    inputs = {"input_ids": random.integers(1000, 30000, mask.shape) * mask, "attention_mask": mask}
    return inputs | ({"token_type_ids": np.zeros_like(mask)} if has_types else {})


def shuffled(values: range, seed: int = 0) -> list[int]:
    return np.random.default_rng(seed).permutation(values).tolist()


def sentences(threads: int) -> Iterator[Row]:
    """Four networks take 75 lengths each, so that none meets a length twice."""
    rounds = [
        in_turns(opened("minilm", threads), [sentence(1, each) for each in shuffled(range(5, 81), seed)], 15)
        for seed in range(4)
    ]
    seconds, errors = zip(*rounds, strict=True)
    yield compared("minilm, 300 sentences", sum(seconds), max(errors))
    batches = [sentence(8, each) for each in shuffled(range(20, 59))]
    yield compared("minilm, 38 batches of 8", *in_turns(opened("minilm", threads), batches, 4))


def embed_all(runtime: str, threads: int) -> None:
    run = RUNTIMES[runtime](MODELS / "minilm.onnx", {}, threads)
    for length in np.random.default_rng(0).integers(5, 84, 300).tolist():
        run(sentence(1, length))


def new_process(threads: int) -> Iterator[Row]:
    def seconds(runtime: str) -> float:
        code = f"from benchmarks.shapes import embed_all; embed_all({runtime!r}, {threads})"
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        return time.perf_counter() - start

    rounds = [[seconds(runtime) for runtime in RIVALS] for _ in range(3)]
    yield Row("minilm, 300 sentences in a new process", *np.median(rounds, 0), 1.15)


def t5(threads: int) -> Iterator[Row]:
    batches = [sentence(1, each, has_types=False) for each in shuffled(range(5, 106))]
    yield compared("t5, 100 lengths", *in_turns(opened("t5", threads), batches, 10))


def speech(threads: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    clips = [
        {"audio": random.standard_normal((1, each), np.float32)}
        for each in shuffled(range(16000, 64000, 2311))
    ]
    yield compared("speech, 20 clips of 1 to 4 s", *in_turns(opened("speech", threads), clips, 2))


def detector(threads: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    images = [{"image": random.standard_normal((1, 3, 320, 320), np.float32)} for _ in range(101)]
    yield compared("detector, 100 images", *in_turns(opened("detector", threads), images, 20))


def generation(run: Run, prompt: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Each token that greedy decoding gives, with its logits."""
    names = [f"past_key_values.{layer}.{kind}" for layer in range(30) for kind in ("key", "value")]
    cache, tokens, seen = [np.zeros((1, 3, 0, 64), np.float32)] * len(names), list(prompt), 0
    while True:
        inputs = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, seen + len(tokens)), np.int64),
            "position_ids": np.arange(seen, seen + len(tokens))[None],
        }
        logits, *cache = run(inputs | dict(zip(names, cache, strict=True)))
        seen, tokens = seen + len(tokens), [int(logits[0, -1].argmax())]
        yield tokens[0], logits[0, -1]


def memory_bandwidth(threads: int) -> float:
    """The bytes a second that so many threads read from main memory with `memcmp`, at best."""
    length, compare = int(_WEIGHT_BYTES) // 2 // threads, ctypes.CDLL(None).memcmp
    pairs = np.ones((threads, 2, length), np.uint8)
    jobs = [(first.ctypes, second.ctypes, ctypes.c_size_t(length)) for first, second in pairs]

    def seconds() -> float:
        readers = [threading.Thread(target=compare, args=job) for job in jobs]
        start = time.perf_counter()
        for reader in readers:
            reader.start()
        for reader in readers:
            reader.join()
        return time.perf_counter() - start

    return _WEIGHT_BYTES / min(seconds() for _ in range(7))


def smollm(threads: int) -> Iterator[Row]:
    """A shorter text goes first, and has the plans compiled: one for a prompt, and one for a token."""
    runs, first = opened("smollm", threads), np.zeros(2)
    for side, run in enumerate(runs):
        start, short = time.perf_counter(), generation(run, _PROMPT[:4])
        next(short), next(short)
        first[side] = time.perf_counter() - start
    texts, made, seconds = [generation(run, _PROMPT) for run in runs], ([], []), np.zeros(2)
    for _ in range(_TOKENS // _TOKENS_A_TURN):
        for side, text in enumerate(texts):
            time.sleep(_PAUSE_SECONDS)
            start = time.perf_counter()
            made[side].extend(next(text) for _ in range(_TOKENS_A_TURN))
            seconds[side] += time.perf_counter() - start
    (our_tokens, our_logits), (their_tokens, their_logits) = (zip(*each, strict=True) for each in made)
    if our_tokens != their_tokens:
        sys.exit("smollm: the tokens differ from ONNX Runtime's.")
    row, rates = (
        compared("smollm, a prompt and 256 tokens", seconds, error_of(our_logits, their_logits)),
        _TOKENS / seconds,
    )
    share = rates[0] * _WEIGHT_BYTES / memory_bandwidth(threads)
    remark = f"{rates[0]:.1f} against {rates[1]:.1f} tokens a second; {share:.0%} of the memory's bandwidth"
    yield row._replace(most=1 / 1.3, remark=f"{remark}; {row.remark}")
    yield Row("smollm, its first two calls", *first, None, "which compile and pack the weights")


def beside_batches(threads: int) -> Iterator[Row]:
    def latency(run: Run) -> float:
        is_done, large, small, times = threading.Event(), sentence(16, 128), sentence(1, 12), []

        def keep_busy() -> None:
            while not is_done.is_set():
                run(large)

        run(large), run(small)
        (other := threading.Thread(target=keep_busy)).start()
        for _ in range(30):
            time.sleep(0.02)
            start = time.perf_counter()
            run(small)
            times.append(time.perf_counter() - start)
        is_done.set()
        other.join()
        return median(times)

    runs = opened("minilm", threads)
    rounds = [[latency(run) for run in runs] for _ in range(3)]
    yield Row("minilm, 12 tokens beside batches of 16 x 128", *np.median(rounds, 0), 1.5)


WORKS: dict[str, Callable[[int], Iterator[Row]]] = {
    each.__name__: each for each in (smollm, sentences, new_process, t5, speech, detector, beside_batches)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}; all by default")
    parser.add_argument("--threads", type=int, action="append", help="1 and 2 by default")
    options = parser.parse_args()
    if unknown := [name for name in options.works if name not in WORKS]:
        parser.error(f"there is no work {unknown[0]}; expected one of {', '.join(WORKS)}")
    missed = 0
    print_heading("Work", "Threads", "glowcfg, ms", "ONNX Runtime, ms", "Ratio", "Target", "")
    for name in options.works or WORKS:
        for threads in options.threads or (1, 2):
            for work, ours, theirs, most, remark in WORKS[name](threads):
                is_missed = most is not None and ours / theirs > most
                target = "" if most is None else f"{most:.2f}" + (", missed" if is_missed else "")
                times = (f"{each * 1000:,.1f}" for each in (ours, theirs))
                print_row([work, str(threads), *times, f"{ours / theirs:.2f}", target, remark])
                missed += is_missed
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
