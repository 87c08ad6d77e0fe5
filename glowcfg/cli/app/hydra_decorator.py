"""`@glowcfg.hydra_main`, which gives a Hydra program all that `--app` does, when it is started by itself."""

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from omegaconf import DictConfig

from glowcfg.apps.hydra_hooks import Halt, is_observed, observing_main
from glowcfg.apps.run_record import prepare_record
from glowcfg.apps.script import Script, run_script, status_of
from glowcfg.apps.supervisor import Supervisor
from glowcfg.cli.app.commands import COMMAND_NAMES, RunLine, conclude, read_run_line, run_command
from glowcfg.cli.exit_check import ExitCheck
from glowcfg.cli.guard import exiting_on_error, plain_warnings, quiet_endings
from glowcfg.files import guarding
from glowcfg.reads.verdict import work_goes_on

Task = Callable[[Any], Any]


def hydra_main(*arguments: Any, **named: Any) -> Callable[[Task], Callable[..., Any]]:
    """`@hydra.main`, with the same arguments.

    The program also takes `--out DIR`, `--strict`, and commands such as `explain KEY`.
    """
    decorate = hydra.main(*arguments, **named)

    def decorator(task: Task) -> Callable[..., Any]:
        usual = decorate(task)

        @functools.wraps(task)
        def main(cfg_passthrough: DictConfig | None = None) -> Any:
            if cfg_passthrough is not None or is_observed():
                return usual(cfg_passthrough)
            return _start(_own_script(usual), sys.argv[1:])

        return main

    return decorator


def _own_script(entry: Callable[[], object]) -> Script:
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return Script(spec.name if spec else sys.argv[0], Path(sys.argv[0]).absolute(), bool(spec), entry)


def _start(script: Script, arguments: list[str]) -> None:
    command = arguments[0] if arguments and arguments[0] in COMMAND_NAMES else None
    if command not in (None, "run"):
        with quiet_endings(), exiting_on_error(), plain_warnings(), guarding():
            status = run_command(script, arguments)
            sys.stdout.flush()
        raise SystemExit(status)
    with exiting_on_error():
        line = read_run_line(arguments[1:] if command else arguments)
        if line.out:
            prepare_record(line.out, script)
    with _supervising(Supervisor(script, line.out), line):
        run_script(script, line.arguments)


@contextmanager
def _supervising(supervisor: Supervisor, line: RunLine) -> Iterator[None]:
    status = 1
    exit_check = ExitCheck()
    try:
        with observing_main(supervisor):
            yield
        status = 0
    except Halt as halt:
        with exiting_on_error():
            raise halt.args[0] from None
    except SystemExit as ending:
        status = status_of(ending)
        raise
    finally:
        if not status and (work_goes_on() or _may_still_read(supervisor)):
            exit_check.conclude = lambda has_crashed: conclude(supervisor, line, int(has_crashed))
        else:
            with exiting_on_error():
                conclude(supervisor, line, status)


def _may_still_read(supervisor: Supervisor) -> bool:
    """Whether the program has kept a setting that it has not yet read, for code that comes after `main`."""
    unread = {key for job in supervisor.jobs if (verdict := job.verdict()) for key in verdict.inert}
    if unread:
        gc.collect()
    return any(tag.keys[0] in unread for job in supervisor.jobs for tag in job.tags)
