"""The long run: `python -m tests.fuzz.graphs.search 0 20000`. Each fault is shrunk, shown and saved."""

import argparse
import faulthandler
import gc
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from glowcfg.engine.backends.cpu.target import OWN_PASSES
from glowcfg.engine.passes.names import FUSE_ACTIVATIONS, GLOW_PASSES, LOWER, QUANTIZE_CONSTANTS
from tests.fuzz.graphs.judging import Fault, judge
from tests.fuzz.graphs.models import sample
from tests.fuzz.graphs.settings import settings_for
from tests.fuzz.graphs.shrinking import shrink
from tests.fuzz.graphs.sizes import opened
from tests.fuzz.graphs.values import steered

# No model gives DCE work, as loading and rewriting leave no dead node. test_special_passes.py makes some.
_IDLE = {"EmptyPass", "DCE"}
EVERY_PASS = sorted({*GLOW_PASSES, *OWN_PASSES, FUSE_ACTIVATIONS, LOWER, QUANTIZE_CONSTANTS} - _IDLE)


def try_seed(seed, folder, *, only_sizes=False):
    """Gives the counts, and an account of the fault if there is one. Its files are left in `folder`."""
    case = sample(seed)
    flags = settings_for(seed, case)
    try:
        counts = Counter() if only_sizes else judge(case, flags, folder)
        if case := opened(case, seed):
            counts += _labelled(judge(case, flags, folder), "at several sizes")
        if case and seed % 3 == 0 and (case := steered(case, seed)):
            counts += _labelled(judge(case, flags, folder), "steered by values")
        return counts, None
    except Fault as found:
        case, flags, fault = shrink(case, flags, found, folder)
    onnx.save(case.model, folder / f"{seed}.onnx")
    np.savez(folder / f"{seed}.npz", **case.batches[0])
    heading = f"seed {seed}: {': '.join(fault.args)}\nsettings: {flags} {case.passes or ''}"
    return Counter(["faults"]), f"{heading}\n{_outline(case.model)}\n"


def _labelled(counts, label):
    return Counter({f"{key}, {label}" if isinstance(key, str) else key: n for key, n in counts.items()})


def _outline(model):
    lines = (line[:300] for line in onnx.printer.to_text(model).splitlines()[2:30])
    return "\n".join(line for line in lines if line not in (">", "{", "}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--out", type=Path, help="for the failing cases; by default a temporary folder")
    parser.add_argument("--only-sizes", action="store_true", help="skip each graph's run at its fixed sizes")
    options = parser.parse_args()
    folder = options.out or Path(tempfile.mkdtemp(prefix="glowcfg-graphs-"))
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Failing cases go to {folder}. After a crash, its file `seed` has the last seed.", flush=True)
    faulthandler.enable()
    gc.freeze()
    totals = Counter()
    try:
        for seed in range(options.first, options.first + options.count):
            (folder / "seed").write_text(f"{seed}\n")
            faulthandler.dump_traceback_later(300, exit=True)
            counts, fault = try_seed(seed, folder, only_sizes=options.only_sizes)
            totals += counts + Counter(["graphs"])
            if fault:
                print(fault, flush=True)
    finally:
        for name in EVERY_PASS:
            print(f"{totals[name, '']:8,} graphs fired {name}")
        for name in sorted(key for key in totals if isinstance(key, str)):
            print(f"{totals[name]:8,} {name}")
    idle = [name for name in EVERY_PASS if not totals[name, ""] and not options.only_sizes]
    if idle:
        print(f"These passes never fired: {', '.join(idle)}")
    return int(bool(idle or totals["faults"]))


if __name__ == "__main__":
    sys.exit(main())
