"""The fixes that `check` finds for two published models, and how they hold once exported.

Each fix is found on some sentences, and then tried on others, in other batch sizes and lengths.

Usage: python -m benchmarks.mending [MODEL ...]
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import glowcfg
from benchmarks.inference import FOLDER
from benchmarks.runtimes import Inputs, open_onnxruntime
from benchmarks.tables import print_heading, print_row
from glowcfg.engine.diagnosis.differences import Difference, difference, worst_of
from glowcfg.engine.diagnosis.masks import masked
from glowcfg.engine.tools.accuracy import Accuracy, Criterion
from glowcfg.engine.tools.checker import Check
from glowcfg.engine.tools.exporter import export
from glowcfg.engine.tools.workload import Workload

MAX_SECONDS = 60
GIVEN = [
    "The ferry leaves the harbour at seven, unless the fog is too thick.",
    "Please send me the invoice by Friday.",
    "Why do leaves change colour in autumn?",
    "A child is building a sandcastle while her father reads a newspaper under a striped umbrella.",
    "The committee postponed its vote on the new budget for the third time this year.",
    "It rained.",
    "Add the flour slowly, and stir until the sauce thickens.",
    "Our server returned error 503 for about twenty minutes after the update.",
]
#: A profile needs more than those, or other sentences go beyond its ranges.
FOR_CALIBRATION = [
    "Good morning.",
    "No.",
    "How much does a ticket to Lisbon cost?",
    "The defendant's lawyer argued that the contract had never been signed.",
    "I can't log in, and the reset link has expired!",
    "Photosynthesis turns light, water and carbon dioxide into sugar and oxygen.",
    "A man in a red jacket is climbing a ladder.",
    "The home team won 3-1 after extra time.",
    "What a wonderful surprise!",
    "Take one tablet twice a day, with food.",
    "In 1815 the volcano erupted, and the following summer was the coldest that anyone could remember.",
    "She laughed.",
    "This phone's battery barely lasts until lunch, so I sent it back.",
    "Who wrote that song?",
    "Heavy snow is expected in the north tonight.",
    "The function returns a sorted list of integers.",
]
OTHERS = [
    "He tuned the old piano himself.",
    "Scientists have found water ice in craters near the south pole of the Moon, where the sun never shines.",
    "Where is the nearest station?",
    "The shop on the corner sells bread, milk and stamps.",
    "Thank you!",
    "After a long illness, the painter returned to the village in which she had grown up.",
    "Two dogs are running across a snowy field.",
    "Interest rates rose by half a point in March.",
    "Turn the key twice, then push the door hard.",
]


class Case(NamedTuple):
    tokenizer: str
    setting: str
    bounds: dict[str, Any]


CASES = {
    "flan_t5": Case("google/flan-t5-small", "fp16=convert", {}),
    "minilm": Case(
        "sentence-transformers/all-MiniLM-L6-v2",
        "quantization=int8",
        {"mask": "attention_mask", "min_cosine": 0.98},
    ),
}


class Mended(NamedTuple):
    failed: Check  # which has the fix
    seconds: float
    on_others: Accuracy
    in_onnx_runtime: Difference  # of the exported file, on the other sentences
    file_bytes: int


def batches_of(tokenizer: str, *groups: Sequence[str]) -> list[Inputs]:
    from transformers import AutoTokenizer

    tokenize = AutoTokenizer.from_pretrained(tokenizer)
    return [dict(tokenize(list(texts), padding=True, return_tensors="np")) for texts in groups]


def mend(path: Path, scratch: Path) -> Mended:
    tokenizer, setting, bounds = CASES[path.stem]
    given, more, *others = batches_of(tokenizer, GIVEN, FOR_CALIBRATION, OTHERS[:1], OTHERS[1:4], OTHERS[4:])
    settings = [setting]
    if setting == "quantization=int8":
        settings.append(
            f"quantization.load_profile={glowcfg.calibrate(path, [given, more], scratch / 'profile.yaml')}"
        )
    with warnings.catch_warnings(action="ignore", category=glowcfg.SettingsWarning):  # of the profile's place
        start = time.perf_counter()
        failed = glowcfg.check(path, glowcfg.compose(settings), inputs=given, **bounds)
        seconds = time.perf_counter() - start
        config = glowcfg.compose([*settings, *failed.fix])
    workload = Workload(path, others)
    on_others = Criterion(workload, **bounds).judge(workload.network(config), config)
    written = export(path, scratch / path.name, config)
    exact, narrow = (open_onnxruntime(each, given, 1) for each in (path, written.files[0]))
    errors = []
    for batch in others:
        pair = [run(batch)[0] for run in (narrow, exact)]
        if "mask" in bounds:
            pair = [masked(each, batch[bounds["mask"]]) for each in pair]
        errors.append(difference(*pair))
    return Mended(failed, seconds, on_others, worst_of(errors), written.bytes)


def main() -> int:
    headings = "Model", "Found in", "Narrow arithmetic", "Narrow weights", "Weights, MB", "File, MB"
    print_heading(*headings, "Given sentences", "Others", "Others, exported, in ONNX Runtime")
    fixes, is_quick = [], True
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            failed, seconds, on_others, theirs, file_bytes = mend(FOLDER / f"{name}.onnx", Path(scratch))
        arithmetic, weights, weight_bytes = failed.fix_narrow
        errors = *failed.fix_errors.values(), *on_others.outputs.values(), theirs
        cells = [name, f"{seconds:.0f} s", f"{arithmetic:.1%}", f"{weights:.1%}"]
        cells += [f"{each / 1e6:.1f}" for each in (weight_bytes, file_bytes)]
        print_row([*cells, *(f"{each.relative:.2g}, {each.cosine_similarity:.6f}" for each in errors)])
        fixes.append(f"{name}: {' '.join(failed.fix)}")
        is_quick &= seconds < MAX_SECONDS
    print("", *fixes, sep="\n")
    return int(not is_quick)


if __name__ == "__main__":
    sys.exit(main())
