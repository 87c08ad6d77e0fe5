"""The commands that read files of settings, or write files for editors, shells and compilers.

Every program imports this as it starts, so each command imports what it needs when it runs.
"""

import sys

from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.commands.inspection import subject_of
from glowcfg.cli.output import console, note, print_file, print_json
from glowcfg.composition.config import Config
from glowcfg.output.table import Row
from glowcfg.phrases import printable
from glowcfg.problems import Problems


def _diff(call: Invocation[Config]) -> int:
    from glowcfg.cli.commands.sides import compose_sides, differences

    names, configs = compose_sides(call.composer, call.request, call.options.sides)
    pairs = differences(*configs)
    if call.wants_json:
        print_json(differences_as_json(pairs))
    elif pairs:
        from glowcfg.cli.commands import views

        views.draw_differences(console(), names, pairs)
    else:
        note("They mean the same.")
    return 1 if pairs else 0


def differences_as_json(pairs: list[tuple[Row, Row]]) -> list[dict[str, object]]:
    return [
        {
            "key": a.definition.key,
            "a": a.definition.plain(a.value),
            "b": b.definition.plain(b.value),
            "a_origin": a.origin,
            "b_origin": b.origin,
        }
        for a, b in pairs
    ]


def _validate(call: Invocation[Config]) -> None:
    from glowcfg.cli.commands.sides import mistakes_in

    call.composer.compose(call.request, read_variables=False, complete=False)
    results = {name: mistakes_in(call.composer, call.request, name) for name in call.options.files}
    if call.wants_json:
        print_json([{"file": name, "ok": not found, "errors": found} for name, found in results.items()])
    else:
        sys.stdout.writelines(f"{printable(name)}: ok\n" for name, found in results.items() if not found)
    sys.stdout.flush()
    problems = Problems()
    for mistake in (mistake for found in results.values() for mistake in found):
        problems.add(None, mistake)
    problems.refuse()


def _schema(call: Invocation[Config]) -> None:
    from glowcfg.output.json_schema import inferred_schema, json_schema

    if call.composer.registry.is_open:
        print_json(inferred_schema(subject_of(call, needs_choices=False).table()))
    else:
        print_json(json_schema(call.config, call.composer.search_path(call.request), call.composer.program))


def _completion(call: Invocation[Config]) -> None:
    from glowcfg.cli.commands.completion import script

    sys.stdout.write(script(call.options.shell, call, subject_of(call, needs_choices=False)))


def _c_header(call: Invocation[Config]) -> None:
    from glowcfg.files import replacing, user_path
    from glowcfg.output.c_header import has_c_form, header

    registry = call.composer.registry
    named = [registry.groups.get(name) or registry.require(name) for name in call.options.flags] or [
        registry.root
    ]
    flags = {
        flag.key: flag
        for it in named
        for flag in (registry.flags_in(it) if it.key in registry.groups else [it])
    }
    text = header(list(flags.values()))
    if omitted := [key for key, flag in flags.items() if not has_c_form(flag)]:
        note(f"C has no form for these, so they are left out: {', '.join(omitted)}.", "warning")
    if call.options.out is None:
        print_file(text)
    else:
        with replacing(user_path(call.options.out)) as stream:
            stream.write(text.encode())


DIFF = Command(
    "diff",
    "Compare two config files, presets, flagfiles or records by meaning.",
    _diff,
    [
        Argument(
            "sides", nargs="*", metavar="A B", help="each a file, a preset's name, `default` or group=option"
        )
    ],
    composes=False,
)
VALIDATE = Command(
    "validate",
    "Check each config file, preset or flagfile by itself.",
    _validate,
    [Argument("files", nargs="+", metavar="FILE")],
    composes=False,
)
SCHEMA = Command("schema", "Print a JSON Schema for config files.", _schema, formats=("json",))
COMPLETION = Command(
    "completion",
    "Print a completion script for bash, zsh or fish.",
    _completion,
    [Argument("shell", choices=("bash", "zsh", "fish"))],
    formats=("text",),
)
C_HEADER = Command(
    "c-header",
    "Print a header through which C and C++ read the flags.",
    _c_header,
    [
        Argument(
            "flags", nargs="*", metavar="FLAG", help="the flags or groups that C reads; by default, all"
        ),
        Argument("--out", metavar="FILE", help="write it to this file"),
    ],
    formats=("text",),
)
