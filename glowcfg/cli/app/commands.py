"""`--app`: the commands on someone's program, which uses `@hydra.main` or `@glowcfg.main`."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from glowcfg.apps.hydra_hooks import Halt, observing_main
from glowcfg.apps.run_record import RunResult, prepare_record, write_record
from glowcfg.apps.script import Script, new_stderr, no_entry_point, script_named, status_of_script, wind_down
from glowcfg.apps.supervisor import Supervisor
from glowcfg.cli.guard import INTERRUPTED, REFUSED, plain_warnings
from glowcfg.cli.output import note
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.experiments.trials.hosting import Hosted, hosting
from glowcfg.experiments.trials.jobs import TrialReport
from glowcfg.files import user_path
from glowcfg.problems import SettingsWarning
from glowcfg.reads.verdict import announce

INSPECTIONS = ("flags", "groups", "config", "explain", "diff", "validate", "schema", "completion")
EXPERIMENTS = ("replay", "bisect", "sweep", "tune")
COMMAND_NAMES = ("run", *INSPECTIONS, *EXPERIMENTS)


class RunLine(NamedTuple):
    out: Path | None
    strict: bool
    #: All the rest, which is the program's.
    arguments: list[str]


def run_line(name: str, arguments: list[str]) -> int:
    return run_command(script_named(name), arguments)


def run_command(script: Script, arguments: list[str]) -> int:
    command = next((it for it in arguments if it in COMMAND_NAMES), None)
    if command == "run":
        at = arguments.index("run")
        return _run(script, read_run_line(arguments[:at] + arguments[at + 1 :]))
    if command is None and ("-m" in arguments or "--multirun" in arguments):
        command, arguments = "sweep", ["sweep", *arguments]
    first = arguments[0] if arguments and command is None else ""
    if first.isalpha() and (hint := did_you_mean(first, COMMAND_NAMES)):
        raise SettingsError(f"there is no command {first}.{hint}")
    # Late, since a run needs none of them.
    module = "experiments" if command in EXPERIMENTS else "inspection"
    status: int = import_module(f"glowcfg.cli.app.{module}").run_line(script, arguments)
    return status


def read_run_line(arguments: Sequence[str]) -> RunLine:
    waiting, out, strict, rest = iter(arguments), None, False, []
    for argument in waiting:
        option, equals, value = argument.partition("=")
        if option == "--out":
            value = value if equals else next(waiting, "")
            if not value or value.startswith("--"):
                raise SettingsError("--out needs a folder, as in --out runs/first.")
            out = user_path(value).absolute()  # the program may change its working directory
        elif argument == "--strict":
            strict = True
        else:
            rest.append(argument)
        if argument == "--":
            rest += waiting
    return RunLine(out, strict, rest)


def _run(script: Script, line: RunLine) -> int:
    if line.out:
        prepare_record(line.out, script)
    supervisor, process = Supervisor(script, line.out), os.getpid()
    with hosting(stops=False, strict=line.strict, out=line.out) as hosted, observing_main(supervisor):
        try:
            status = status_of_script(script, line.arguments)
            wind_down()
        except KeyboardInterrupt:
            status = INTERRUPTED
        except Halt as halt:
            raise halt.args[0] from None
    if os.getpid() != process:  # a child that the program forked has come to the end too
        return status
    sys.stderr = new_stderr()
    if line.strict and not status and hosted.verdict and hosted.verdict.inert:
        status = REFUSED  # it was judged in an exit handler
    if supervisor.has_entered:
        conclude(supervisor, line, status)
    elif hosted.composer is None and not status:
        raise no_entry_point(script)
    elif hosted.composer is None and status != INTERRUPTED:
        note(f"{script.name} fails on import, before its entry point.", "error")
    elif line.out and (result := _result_of(hosted, status)):
        write_record(line.out, script, result)
    else:
        _note_no_record(line)
    return status


def _note_no_record(line: RunLine) -> None:
    """The folder may still hold the record of an earlier run."""
    if line.out:
        note(f"main was not called, so this run leaves no record in {line.out}.", "warning")


def _result_of(hosted: Hosted, status: int) -> RunResult | None:
    """That of a glowcfg program, which has said itself which settings did nothing."""
    if hosted.config is None:
        return None
    has_ended_well = not status or (hosted.strict and status == REFUSED)
    verdict = hosted.verdict if has_ended_well else None
    return RunResult(hosted.config, hosted.arguments, None, status, hosted.returned, verdict)


def conclude(supervisor: Supervisor, line: RunLine, status: int) -> None:
    """Leaves the record of a Hydra program, and names the settings that did nothing. Strict mode raises."""
    result = supervisor.result(status)
    if result is None:
        _note_no_record(line)
        return
    # Of a distributed run's processes the first speaks, since the others skip such work as logging.
    if any(os.environ.get(name, "0") != "0" for name in ("RANK", "LOCAL_RANK")):
        return
    if line.strict and result.verdict and result.verdict.inert:
        result = result._replace(status=REFUSED)
    if line.out:
        write_record(line.out, supervisor.script, result)
    if supervisor.trial:
        supervisor.trial.report(_outcome_of(supervisor.script, result))
    if result.verdict and (line.strict or not supervisor.trial):
        # Many programs silence all warnings, or send them to a log.
        with warnings.catch_warnings(action="always", category=SettingsWarning), plain_warnings():
            announce(result.verdict, line.strict)


def _outcome_of(script: Script, result: RunResult) -> TrialReport:
    from glowcfg.experiments.records.recording import (  # late, since most runs are no trials
        record_of,
        report_of,
    )

    record = record_of(script.name, "run", result.config)
    report, more = report_of(result.verdict), {"answers": dict(result.answers), "not_text": record.not_text}
    return TrialReport(result.metrics, report, record.config, record.origins, more=more)
