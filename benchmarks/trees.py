"""Times `config --tree` and `explain --tree` beside Hydra's `--cfg job`, as whole processes and in turns."""

import tempfile
from pathlib import Path

from benchmarks.flags import in_turns, process
from benchmarks.hydra_project import write_project
from benchmarks.tables import print_heading, print_row

TARGET = 0.6
OVERRIDE = "group0.part0.key0=5"
COMMANDS = {
    "python train.py --cfg job": ["train.py", "--cfg", "job"],
    "config --tree": ["-m", "glowcfg", "config", "--tree", "conf"],
    "explain --tree": ["-m", "glowcfg", "explain", "group0.part0.key0", "--tree", "conf"],
}


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        write_project(Path(name))
        times = in_turns({it: process(Path(name), *words, OVERRIDE) for it, words in COMMANDS.items()})
    hydras, *ours = times.values()
    print_heading("On 600 leaves in 30 files", "ms", "Over Hydra's")
    for command, seconds in times.items():
        print_row([f"`{command}`", f"{seconds * 1e3:.0f}", f"{seconds / hydras:.2f}"])
    return int(max(ours) > TARGET * hydras)


if __name__ == "__main__":
    raise SystemExit(main())
