"""Error, time and weight bytes under each precision option, beside ONNX Runtime and its quantizer.

Usage: python -m benchmarks.precision [MODEL ...]
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import glowcfg
from benchmarks.inference import FOLDER, in_turn, inputs_of
from benchmarks.measure import ROUNDS, interleaved
from benchmarks.runtimes import Inputs, Run, open_onnxruntime
from benchmarks.tables import print_heading, print_row

OPTIONS = {
    "resnet50": [
        "fp16=convert",
        "fp16=clip",
        "quantization=int8",
        "quantization=int8 quantization.calibration=kl",
        "quantization=int8 quantization.schema=symmetric",
        "quantization=int8_per_tensor",
    ],
    "minilm": ["fp16=convert", "fp16=clip", "quantization=int8"],
    "dlrm": ["fp16=clip", "quantization=tables_int8", "quantization=tables_int4"],
    "dlrm_dynamo": [],
}
CALIBRATION_BATCHES = 8


class Contender(NamedTuple):
    name: str
    run: Run
    weight_bytes: int | None = None


def calibration_batches(example: Inputs) -> list[Inputs]:
    """Seeded inputs like the example, which is not among them: new images, or its tokens in a new order."""
    random = np.random.default_rng(1)

    def another(name: str, array: np.ndarray) -> np.ndarray:
        if array.dtype.kind == "f":
            return random.standard_normal(array.shape, np.float32)
        return random.permuted(array, axis=-1) if name == "input_ids" else array

    return [{name: another(name, each) for name, each in example.items()} for _ in range(CALIBRATION_BATCHES)]


def quantize_with_onnxruntime(path: Path, batches: Sequence[Inputs], target: Path, **options: object) -> Path:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class Reader(CalibrationDataReader):
        remaining = iter(batches)

        def get_next(self) -> Inputs | None:
            return next(self.remaining, None)

    quantize_static(path, target, Reader(), per_channel=True, **options)
    return target


def cosine(one: np.ndarray, other: np.ndarray) -> float:
    one, other = (each.ravel().astype(np.float64) for each in (one, other))
    return float(one @ other / np.linalg.norm(one) / np.linalg.norm(other))


def l2_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def ours(name: str, path: Path, example: Inputs, settings: Sequence[str]) -> Contender:
    network = glowcfg.compile(path, glowcfg.compose(settings))
    tensors = sum(each.nbytes for each in (*example.values(), *network.run(example).values()))
    resident = sum(each["bytes"] for each in network.report["partitions"])
    return Contender(name, lambda inputs: list(network.run(inputs).values()), resident - tensors)


def contenders(model: str, threads: int, scratch: Path) -> Iterator[Contender]:
    path, example, common = FOLDER / f"{model}.onnx", inputs_of(model), [f"cpu.threads={threads}"]
    batches, profile = calibration_batches(example), scratch / f"{model}.yaml"
    yield Contender("ONNX Runtime, float32", open_onnxruntime(path, example, threads))
    yield ours("float32", path, example, common)
    for option in OPTIONS[model]:
        settings = [*common, *option.split()]
        if option.startswith("quantization=int8"):
            if not profile.exists():
                glowcfg.calibrate(path, batches, profile)
            settings.append(f"quantization.load_profile={profile}")
        yield ours(f"`{option}`", path, example, settings)
    if model == "resnet50":
        theirs = quantize_with_onnxruntime(path, batches, scratch / "qdq.onnx")
    elif model == "minilm":
        theirs = FOLDER / "minilm_int8.onnx"
    else:
        return
    yield ours("ONNX Runtime's int8 model", theirs, example, common)
    yield Contender("ONNX Runtime, its int8 model", open_onnxruntime(theirs, example, threads))


def rows(model: str, threads: int, rounds: int, scratch: Path) -> Iterator[list[str]]:
    example, entrants = inputs_of(model), list(contenders(model, threads, scratch))
    expected = entrants[0].run(example)[0]
    calls: dict[str, Callable[[], object]] = {each.name: in_turn(each.run, example) for each in entrants}
    seconds = interleaved(calls, rounds)
    for name, run, weight_bytes in entrants:
        found = run(example)[0]
        errors = f"{l2_error(found, expected):.1e}", f"{cosine(found, expected):.6f}"
        weights = "" if weight_bytes is None else f"{weight_bytes / 1e6:.1f}"
        yield [model, name, *errors, f"{seconds[name] * 1e3:.1f}", weights]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(OPTIONS)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    if unknown := set(options.models) - OPTIONS.keys():
        parser.error(f"no options are listed for {', '.join(sorted(unknown))}")
    print_heading("Model", "Settings", "L2 error", "Cosine similarity", "ms", "Weights, MB")
    with tempfile.TemporaryDirectory() as scratch:
        for model in options.models or OPTIONS:
            for row in rows(model, options.threads, options.rounds, Path(scratch)):
                print_row(row)


if __name__ == "__main__":
    main()
