"""`glowcfg passes`: the pipelines as they will run."""

import sys
from typing import TYPE_CHECKING

from glowcfg.cli.command import Command, Invocation
from glowcfg.cli.output import show, table, text
from glowcfg.engine.flags import GlowConfig

if TYPE_CHECKING:
    from rich.console import Console

    from glowcfg.engine.passes.preview import Preview


def _passes(call: Invocation[GlowConfig]) -> None:
    # Late, since every command imports this module, and most need no engine.
    from glowcfg.engine.backends import BACKENDS
    from glowcfg.engine.journal import Journal
    from glowcfg.engine.passes import pipeline_file
    from glowcfg.engine.passes.preview import preview
    from glowcfg.engine.runtime.hosting.devices import describe_devices

    backend = BACKENDS[describe_devices(call.config, Journal())[0].backend]
    planned = preview(call.config, backend(call.config, Journal()).target)
    if call.options.format == "yaml":
        sys.stdout.write(pipeline_file.dumps(planned.pipelines["default"]))
        return
    document = {name: [entry.to_dict() for entry in each] for name, each in planned.pipelines.items()}
    show(call.wants_json, document, lambda console: _draw(planned, console))


def _draw(planned: "Preview", console: "Console") -> None:
    for name, pipeline in planned.pipelines.items():
        if name == "backend":
            continue  # the stages below give it in one line
        console.print(text(f"{name}: {len(pipeline)} entries", "bold"))
        entries = table("#", "pass", "runs", right=("#",))
        for number, entry in enumerate(pipeline, 1):
            entries.add_row(str(number), entry.name, entry.remarks)
        if pipeline:
            console.print(entries)
        console.print()
    console.print(text("Stages, with the numbers that pipeline.stop_after counts", "bold"))
    stages = table("entries", "stage", "runs", right=("entries",))
    for stage in planned.stages:
        stages.add_row(stage.numbers, stage.name, stage.summary)
    console.print(stages)
    console.print()
    console.print(text("A pipeline file may also name", "bold"))
    console.print(text(", ".join(planned.others)))


COMMANDS = [
    Command(
        "passes",
        "Show the pass pipelines as they will run.",
        _passes,
        formats=("text", "json", "yaml"),
    )
]
