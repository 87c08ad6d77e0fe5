"""The arguments that every command on a model takes, and the workload that they describe."""

from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING

from glowcfg.cli.command import Argument, Invocation
from glowcfg.cli.output import note
from glowcfg.engine.flags import GlowConfig
from glowcfg.files import user_path

if TYPE_CHECKING:
    from glowcfg.engine.tools.experiments.model_records import Recorder
    from glowcfg.engine.tools.workload import Workload


def whole_number(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"expected a whole number, 0 or more, but got {text!r}")
    return int(text)


def number(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < inf:
            return float(text)
    raise ArgumentTypeError(f"expected a number such as 0.01, not below 0, but got {text!r}")


def positive_number(text: str) -> float:
    if not number(text):
        raise ArgumentTypeError(f"expected a number above 0, but got {text!r}")
    return float(text)


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"expected NAME=SIZE, such as batch=8, but got {text!r}")
    return name.strip(), whole_number(size)


MODEL = Argument(
    "model",
    suggestions=("example:cnn", "example:dlrm", "example:overflow"),
    metavar="MODEL",
    help="an ONNX file, hf://OWNER/REPO[@REVISION]/PATH or example:NAME",
)
INPUT_ARGUMENTS = [
    Argument(
        "--inputs",
        type=user_path,
        metavar="FILE",
        help="a .npz file keyed by input name, or a folder of them",
    ),
    Argument(
        "--dim",
        type=_dimension,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="the size of a symbolic dimension",
    ),
    Argument("--seed", type=whole_number, default=0, help="for the inputs that are made without --inputs"),
]
MODEL_ARGUMENTS = [
    MODEL,
    *INPUT_ARGUMENTS,
    Argument("--out", type=user_path, metavar="DIR", help="for the record, and the files that flags ask for"),
]
STRICT = Argument("--strict", action="store_true", help="refuse a flag that you set and that does nothing")
HTML = Argument("--html", type=user_path, metavar="FILE", help="also write a self-contained page")


def workload_of(call: Invocation[GlowConfig]) -> "Workload":
    from glowcfg.engine.tools.workload import Workload

    options = call.options
    return Workload(options.model, options.inputs, dict(options.dim), options.seed)


def recorder_of(call: Invocation[GlowConfig], workload: "Workload") -> "Recorder":
    from glowcfg.engine.tools.experiments.model_records import Recorder

    command = str(call.request.command)
    return Recorder(workload, call.options.inputs, command, runs=command != "compile")


def workload_words(options: Namespace) -> list[str]:
    """The arguments that give another command the same model and inputs."""
    words = [options.model, *(word for name, size in options.dim for word in ("--dim", f"{name}={size}"))]
    given = {"--inputs": options.inputs, "--seed": options.seed}
    return words + [str(word) for pair in given.items() if pair[1] for word in pair]


def note_seeding(workload: "Workload") -> None:
    if workload.is_seeded:
        note(f"Using seeded inputs (seed {workload.seed}). Give your own with --inputs FILE.npz.")
