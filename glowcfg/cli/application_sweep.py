"""`-m` on an application. Each point starts the same program again, and is handed its values as it parses."""

import hashlib
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from glowcfg.cli.program import HELP, Program
from glowcfg.cli.signature import Positionals
from glowcfg.cli.sweep_views import FORMATS, counting, note_checked, show_sweep
from glowcfg.errors import SettingsError
from glowcfg.experiments.records import new_record
from glowcfg.experiments.sweeping.jobs import config_in, own_job
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.sweeping.points import points_of
from glowcfg.experiments.sweeping.running import Plan, run_sweep
from glowcfg.files import user_path
from glowcfg.sources.command_line import Request, read_command_line

#: The options of a sweep, and whether each takes a value. Beside another parser, only the first is ours.
_OPTIONS = {"--multirun": False, "-m": False, "--out": True, "--format": True}


def sweep_or_point(
    program: Program, arguments: Sequence[str], known_only: bool, wanted: Positionals | None
) -> tuple[Any, list[str]] | None:
    """Runs the sweep and exits. In a point's process, it gives what parsing would. None means no sweep."""
    composer = program.composer
    ours = dict.fromkeys(HELP.names, False) | ({"--multirun": False} if known_only else _OPTIONS)
    commands = {command.name: dict[str, bool]() for command in program.commands}
    request = composer.settle(read_command_line(arguments, composer.registry, ours, commands))
    given = {name: value for name, _, value in (option.partition("=") for option in request.options)}
    if request.command or given.keys() & HELP.names or not given.keys() & {"-m", "--multirun"}:
        return None
    if job := own_job():
        return config_in(job, composer), job["work"]["arguments"]

    if (form := given.get("--format", FORMATS[0])) not in FORMATS:
        raise SettingsError(f"--format cannot be {form!r}: expected one of {', '.join(FORMATS)}.")
    launcher, request = Launcher.taken_from(request)
    with counting() as progress:
        plan = _plan(program, request, _own_command(arguments), known_only, wanted)
        sweep = run_sweep(plan, launcher, user_path(given["--out"]) if given.get("--out") else None, progress)
    show_sweep(sweep, form)
    raise SystemExit(0)


def _plan(
    program: Program, request: Request, command: list[str], known_only: bool, wanted: Positionals | None
) -> Plan:
    composer = program.composer
    if wanted:
        surplus = wanted.surplus(request.positionals)
        request = request.with_mistakes(
            [*wanted.lacking(request.positionals), *composer.strays(request, surplus)]
        )
    points = points_of(composer, request, known_only=known_only, options=list(_OPTIONS), checked=note_checked)
    work = {"arguments": points[0].rest if known_only else request.positionals}
    script = Path(sys.argv[0])
    identity = hashlib.sha256(script.read_bytes()).hexdigest() if script.is_file() else None
    return Plan(program.name, points, partial(new_record, program.name, "sweep"), command, work, identity)


def _own_command(arguments: Sequence[str]) -> list[str]:
    if sys.argv[0] in ("", "-") or sys.orig_argv[-len(arguments) :] != list(arguments):
        raise SettingsError(
            "a sweep starts this program again for each point, so -m and its settings must be on the "
            "program's own command line, and the program must be a file or a module."
        )
    return [sys.executable, *sys.orig_argv[1:]]
