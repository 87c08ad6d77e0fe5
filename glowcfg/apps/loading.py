"""Loading a program as far as its entry point, to learn its settings without running it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader

from glowcfg.apps.composer import HydraComposer
from glowcfg.apps.hydra_hooks import MainObserver, observing_main
from glowcfg.apps.script import Script, failure_of, new_stderr, no_entry_point, run_script, status_of
from glowcfg.composition.composer import Composer
from glowcfg.errors import SettingsError
from glowcfg.experiments.trials.hosting import Stopped, hosting

#: Hydra's options that decide where configs are looked for, and which is the primary one.
SEARCH_OPTIONS = ("--config-path", "-cp", "--config-dir", "-cd", "--config-name", "-cn")


class Stopper(MainObserver):
    """Ends a Hydra program once its search path is known."""

    def __init__(self) -> None:
        self.found: tuple[ConfigLoader, str | None, Path] | None = None

    def found_configs(self, loader: ConfigLoader, config_name: str | None) -> None:
        self.found = loader, config_name, Path.cwd()
        raise Stopped


def open_app(script: Script, arguments: Sequence[str] = ()) -> Composer[Any]:
    """The composer of a program of either kind. Of the arguments, it is given only the search options."""
    stopper = Stopper()
    with chdir(Path.cwd()), _output_to_stderr(), hosting(stops=True) as run, observing_main(stopper):
        try:
            run_script(script, search_options(arguments)[0])
        except SystemExit as ending:
            if status := status_of(ending):
                said = f": {ending.code}" if isinstance(ending.code, str) else "."
                raise SettingsError(
                    f"{script.name} ends with status {status} before its entry point{said}"
                ) from None
        except Exception as error:
            raise SettingsError(
                f"{script.name} fails on import, before its entry point: {failure_of(script, error)}"
            ) from None
    if stopper.found:
        return HydraComposer.of(*stopper.found, script.path.name if script.entry else "glowcfg")
    if run.composer is None:
        raise no_entry_point(script)
    return run.composer


def search_options(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those options, each as `--option=value`, and then all the other arguments."""
    waiting, found, others = iter(arguments), [], []
    for argument in waiting:
        option, equals, value = argument.partition("=")
        if option in SEARCH_OPTIONS:
            found.append(f"{option}={value if equals else next(waiting, '')}")
        else:
            others.append(argument)
    return found, others


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Standard output is for the command's result, whatever the program's imports print, even from C.

    The program gets streams of its own, since some rewrap or close them.
    """
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(new_stderr()), redirect_stderr(new_stderr()):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
