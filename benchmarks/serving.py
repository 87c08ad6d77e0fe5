"""Measures how much faster two saturated devices serve a model than one, with one thread each.

Usage: python -m benchmarks.serving [MODEL]
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack

import glowcfg
from benchmarks.inference import FOLDER, inputs_of
from benchmarks.measure import ROUNDS, interleaved
from benchmarks.tables import print_heading, print_row

_REQUESTS = 24  # in each burst
_DEVICE_COUNTS = (1, 2)


def burst_on(host: glowcfg.Host, model: str) -> Callable[[], object]:
    network, inputs = host.add(model, FOLDER / f"{model}.onnx"), inputs_of(model)
    network.prepare(inputs)
    return lambda: [each.result() for each in [network.submit(inputs) for _ in range(_REQUESTS)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="minilm")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()

    with ExitStack() as hosts:
        bursts = {}
        for count in _DEVICE_COUNTS:
            settings = [f"generic.num_devices={count}", f"generic.saturate_host={count > 1}", "cpu.threads=1"]
            host = hosts.enter_context(glowcfg.Host(glowcfg.compose(settings)))
            bursts[str(count)] = burst_on(host, arguments.model)
        seconds = interleaved(bursts, arguments.rounds)
    print_heading("Model", "Devices", "Requests/s", "Speed-up")
    for count, each in seconds.items():
        print_row([arguments.model, count, f"{_REQUESTS / each:.1f}", f"{seconds['1'] / each:.2f}"])


if __name__ == "__main__":
    main()
