"""The commands that compile and run a model. They import the engine only when they are called."""

from dataclasses import asdict
from pathlib import Path

from glowcfg.cli import model_views as views
from glowcfg.cli.command import Argument, Call, Command
from glowcfg.cli.model_arguments import MODEL_ARGUMENTS, batches_for, compiled, positive_number
from glowcfg.cli.output import note, show
from glowcfg.errors import InputError
from glowcfg.flags.glow import GlowConfig


def _compile(call: Call[GlowConfig]) -> None:
    report = compiled(call).report
    show(call.wants_json, report, lambda console: views.draw_compilation(console, report))
    views.warn_about(report)


def _run(call: Call[GlowConfig]) -> None:
    from glowcfg.workflows.tensor_files import write_tensors

    network = compiled(call)
    batches = batches_for(call, network)
    target: Path | None = call.options.outputs
    if target and batches.folder and target.resolve() == batches.folder.resolve():
        raise InputError(f"--outputs {target} would overwrite the inputs. Choose another folder.")
    with views.progress("Running", len(batches)) as advance_to:
        for done, (name, batch) in enumerate(batches.named(), 1):
            outputs = network.run(batch)
            if target:
                write_tensors(target / name if batches.folder else target, outputs)
            advance_to(done)
    report = network.report
    show(call.wants_json, report, lambda console: views.draw_outputs(console, outputs))
    if target:
        note(f"Wrote the outputs to {target}.")
    views.warn_about(report)


def _bench(call: Call[GlowConfig]) -> None:
    from glowcfg.workflows.timing import bench

    network = compiled(call)
    batches = list(batches_for(call, network))
    with views.progress("Timing", 1) as advance_to:
        timing = bench(network, batches, call.options.seconds, advance_to)
    report = network.report
    show(call.wants_json, report | asdict(timing), lambda console: views.draw_timing(console, timing))
    views.warn_about(report)


_OUTPUTS = Argument(
    "--outputs", type=Path, metavar="FILE", help="a .npz file to write, or a folder if --inputs is one"
)
_SECONDS = Argument("--seconds", type=positive_number, default=2, metavar="S", help="how long to run for")

COMMANDS = [
    Command("compile", "Compile a model, and show its tensors, passes and nodes.", _compile, MODEL_ARGUMENTS),
    Command("run", "Compile a model and run it.", _run, [*MODEL_ARGUMENTS, _OUTPUTS]),
    Command("bench", "Measure a model's latency and throughput.", _bench, [*MODEL_ARGUMENTS, _SECONDS]),
]
