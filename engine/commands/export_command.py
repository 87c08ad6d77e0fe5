"""`export`. It imports the engine only when it is called."""

from functools import partial

from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.output import note, show
from glowcfg.engine.commands.model_arguments import INPUT_ARGUMENTS, MODEL, STRICT, workload_of
from glowcfg.engine.commands.model_views import progress
from glowcfg.engine.flags import GlowConfig
from glowcfg.files import guarding, user_path


@guarding()
def _export(call: Invocation[GlowConfig]) -> None:
    from glowcfg.engine.commands.diagnosis_views import draw_export
    from glowcfg.engine.tools.exporter import export_workload
    from glowcfg.reads.verdict import sentences

    options = call.options
    with progress(f"Exporting {options.model}"):
        result = export_workload(workload_of(call), call.config, options.output, options.strict)
    show(call.wants_json, result.to_dict(), partial(draw_export, export=result))
    for sentence in sentences(result.inert):
        note(sentence, "warning")


COMMANDS = [
    Command(
        "export",
        "Write the model with its precision settings applied, as standard ONNX.",
        _export,
        [
            MODEL,
            Argument(
                "--output", type=user_path, required=True, metavar="FILE", help="the .onnx file to write"
            ),
            *INPUT_ARGUMENTS,
            STRICT,
        ],
    )
]
