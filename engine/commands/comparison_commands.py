"""`explain` and `diff`, which with --model also show what their settings make of a model."""

from glowcfg.cli.command import Argument, Invocation
from glowcfg.cli.commands import inspection
from glowcfg.cli.commands.file_commands import DIFF, differences_as_json
from glowcfg.cli.output import console, note, print_json
from glowcfg.engine.commands.model_arguments import INPUT_ARGUMENTS, MODEL, note_seeding, workload_of
from glowcfg.engine.commands.model_views import progress
from glowcfg.engine.flags import GlowConfig
from glowcfg.errors import InputError


def _has_model(call: Invocation[GlowConfig]) -> bool:
    options = call.options
    if options.model is None and (options.inputs or options.dim or options.seed):
        raise InputError("--inputs, --dim and --seed describe a model's inputs. Also give --model MODEL.")
    return options.model is not None


def _explain(call: Invocation[GlowConfig]) -> None:
    if not _has_model(call):
        return inspection.explain(call)
    from glowcfg.engine.commands.diagnosis_views import draw_explanation
    from glowcfg.engine.tools.comparison import explain_on

    found, workload = inspection.explanation(call.config, call.options.flag), workload_of(call)
    with progress(f"Compiling {call.options.model} both ways"):
        result = explain_on(workload, found["key"], call.config)
    if call.wants_json:
        print_json(found | {"model": result and result.to_dict()})
    else:
        inspection.explain(call)
        if result:
            draw_explanation(console(), result)
    if result is None:
        return note(f"To see what it does to the model, give it a value: {found['key']}=VALUE", "warning")
    return note_seeding(workload)


def _diff(call: Invocation[GlowConfig]) -> int | None:
    if not _has_model(call):
        return DIFF.run(call)
    from glowcfg.cli.commands import views
    from glowcfg.cli.commands.sides import compose_sides, differences
    from glowcfg.engine.commands.diagnosis_views import draw_comparison
    from glowcfg.engine.tools.comparison import compare_on

    names, configs = compose_sides(call.composer, call.request, call.options.sides, to_run=True)
    pairs, workload = differences(*configs), workload_of(call)
    with progress(f"Compiling {call.options.model} both ways"):
        result = compare_on(workload, *configs)
    if call.wants_json:
        print_json({"flags": differences_as_json(pairs), "model": result.to_dict()})
    else:
        views.draw_differences(console(), names, pairs)
        draw_comparison(console(), result, *names)
    note_seeding(workload)
    return 1 if pairs else 0


_WITH_MODEL = [
    Argument("--model", metavar="MODEL", help=f"compile both ways: {MODEL.details['help']}"),
    *INPUT_ARGUMENTS,
]

COMMANDS = [
    inspection.EXPLAIN._replace(
        summary="Show a flag, who set it, and what it does to a model.",
        run=_explain,
        arguments=[*inspection.EXPLAIN.arguments, *_WITH_MODEL],
    ),
    DIFF._replace(run=_diff, arguments=[*DIFF.arguments, *_WITH_MODEL]),
]
