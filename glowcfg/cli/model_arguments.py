"""The arguments that every command on a model takes, and the network and inputs that they describe."""

from argparse import ArgumentTypeError
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from glowcfg.cli.command import Argument, Call
from glowcfg.cli.model_views import progress
from glowcfg.cli.output import note
from glowcfg.errors import InputError
from glowcfg.flags.glow import GlowConfig

if TYPE_CHECKING:
    from glowcfg.api import Network
    from glowcfg.workflows.batches import Batches


def whole_number(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"expected a whole number, 0 or more, but got {text!r}")
    return int(text)


def positive_number(text: str) -> float:
    try:
        if 0 < float(text) < inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number above 0, but got {text!r}")


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"expected NAME=SIZE, such as batch=8, but got {text!r}")
    return name.strip(), whole_number(size)


MODEL_ARGUMENTS = [
    Argument("model", metavar="MODEL", help="an ONNX file, hf://OWNER/REPO[@REVISION]/PATH or example:NAME"),
    Argument(
        "--inputs", type=Path, metavar="FILE", help="a .npz file keyed by input name, or a folder of them"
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
    Argument("--out", type=Path, metavar="DIR", help="where the files that flags ask for go"),
]


def compiled(call: Call[GlowConfig]) -> "Network":
    """The model, compiled for the shapes that --dim or the first of the inputs gives."""
    options = call.options
    if options.inputs and options.dim:
        raise InputError("--inputs already gives every dimension its size. Leave out --dim.")
    with progress(f"Compiling {options.model}"):
        from glowcfg.api import compile

        dims = None if options.inputs else dict(options.dim)
        network = compile(options.model, call.config, dims=dims, out=options.out or ".")
        if options.inputs:
            network.prepare(next(iter(batches_for(call, network))))
    return network


def batches_for(call: Call[GlowConfig], network: "Network") -> "Batches":
    from glowcfg.workflows.batches import Batches

    options = call.options
    if options.inputs:
        return Batches.stored(options.inputs, network.inputs)
    note(f"Using seeded inputs (seed {options.seed}). Give your own with --inputs FILE.npz.")
    return Batches.of(network.seeded_inputs(dict(options.dim), options.seed))
