"""The program that `--app` names, and running it in this process as `python` would."""

import atexit
import builtins
import contextvars
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import NamedTuple, TextIO

from glowcfg.errors import SettingsError
from glowcfg.files import user_path
from glowcfg.phrases import abridge


class Script(NamedTuple):
    #: As it was typed: a file, or a module as `python -m` takes it.
    name: str
    #: Absolute, since the program may change its working directory.
    path: Path
    is_module: bool = False
    #: The entry point of a program that is already running, whose file must not be run again.
    entry: Callable[[], object] | None = None

    @property
    def command(self) -> list[str]:
        """What starts it in a new process."""
        return [sys.executable, *(["-m", self.name] if self.is_module else [str(self.path)])]


def script_named(name: str) -> Script:
    path = user_path(name)
    if os.path.isfile(path):  # noqa: PTH113 (Path raises on a name that is too long)
        if path.suffix.lower() in (".yaml", ".yml"):
            raise SettingsError(
                f"--app takes a Python file, but {name} is a config. --tree takes its folder."
            )
        return Script(name, path.absolute())
    if file := _file_of_module(name):
        return Script(name, file, is_module=True)
    if os.path.isdir(path):  # noqa: PTH112
        raise SettingsError(
            f"--app takes a Python file, but {name} is a folder. --tree takes a config folder."
        )
    raise SettingsError(f"there is no file {name}. --app takes the Python file that starts the program.")


def _file_of_module(name: str) -> Path | None:
    """The file that `python -m` would run. No package is imported to find it."""
    steps = name.split(".")
    if name.endswith(".py") or not all(step.isidentifier() for step in steps):
        return None
    for finder in sys.meta_path:  # an editable install has a finder of its own
        folders = [str(Path.cwd()), *sys.path] if finder is PathFinder else None
        if spec := finder.find_spec(steps[0], folders):
            break
    for step in steps[1:]:
        spec = spec and PathFinder.find_spec(step, list(spec.submodule_search_locations or ()))
    if spec and spec.submodule_search_locations:
        spec = PathFinder.find_spec("__main__", list(spec.submodule_search_locations))
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def run_script(script: Script, arguments: Sequence[str]) -> None:
    """It becomes `__main__` for good, so that pickles and workers find its classes there."""
    if script.entry:
        sys.argv[1:] = arguments
        script.entry()
        return
    sys.modules["__main__"] = module = ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __annotations__={})
    sys.argv = [str(script.path) if script.name.startswith("~") else script.name, *arguments]
    sys.orig_argv = [sys.executable, *(["-m"] if script.is_module else []), *sys.argv]
    if not sys.flags.safe_path:
        sys.path[0] = str(Path.cwd() if script.is_module else script.path.resolve().parent)
    context = contextvars.Context()  # the program is no part of the glowcfg command
    if script.is_module:
        context.run(runpy._run_module_as_main, script.name)  # type: ignore[attr-defined]
        return
    file = str(script.path)
    vars(module).update(__file__=file, __loader__=SourceFileLoader("__main__", file), __cached__=None)
    context.run(exec, compile(script.path.read_bytes(), file, "exec", dont_inherit=True), vars(module))


def status_of_script(script: Script, arguments: Sequence[str]) -> int:
    """Runs it to its end, and reports a failure as Python does."""
    try:
        run_script(script, arguments)
    except SystemExit as ending:
        if ending.code is not None and not isinstance(ending.code, int):
            print(ending.code, file=sys.stderr)
        return status_of(ending)
    except Exception as error:
        frames = _own_frames(error)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0


def wind_down() -> None:
    """Waits for threads and calls the exit handlers, as Python is about to. They may still read settings."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def new_stderr() -> TextIO:
    """A stream that works whatever the program has done to `sys.stderr`."""
    return os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


def status_of(ending: SystemExit) -> int:
    return ending.code if isinstance(ending.code, int) else int(ending.code is not None)


def failure_of(script: Script, error: Exception) -> str:
    """An exception in one line, with the line of the script that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(script.path)]
    place = f"line {lines[-1]}: " if lines else ""
    return f"{place}{type(error).__name__}: {abridge(str(error), 500)}{_hint_of_module(script, error)}"


def _hint_of_module(script: Script, error: Exception) -> str:
    """A file within a package often works only under `python -m`."""
    if script.is_module or not isinstance(error, ImportError) or Path(script.name).is_absolute():
        return ""
    steps = Path(script.name).with_suffix("").parts
    if len(steps) > 1 and (error.name == steps[0] or "relative import" in str(error)):
        return f". If you start it with python -m, write --app {'.'.join(steps)}"
    return ""


def _own_frames(error: Exception) -> TracebackType | None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") == __name__:
        frames = frames.tb_next
    return frames


def no_entry_point(script: Script) -> SettingsError:
    return SettingsError(
        f"{script.name} has no Hydra or glowcfg entry point: it ended without calling a function that has "
        "@hydra.main or @glowcfg.main. --app takes the file that you would give to python."
    )
