"""What gives someone's program its command line."""

import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Protocol, TypedDict, Unpack, overload

from glowcfg.cli import hooks
from glowcfg.cli.guard import exiting_on_refusal, plain_warnings, quiet_endings
from glowcfg.cli.program import Program, run, wants_help
from glowcfg.composition.config import C, Config, conf_folder
from glowcfg.composition.resolvers import Resolvers
from glowcfg.errors import SettingsError
from glowcfg.files import guarding
from glowcfg.live import process
from glowcfg.live.access import Override, get_values, set_values, table_of
from glowcfg.live.flag import Definer
from glowcfg.live.flags import LiveFlags
from glowcfg.origin import Origin
from glowcfg.output.table import FlagInfo
from glowcfg.reads.watch import Run
from glowcfg.schema.definition import Place, caller
from glowcfg.sources.given import from_python

if TYPE_CHECKING:
    from cffi import FFI

    from glowcfg.cli.signature import Positionals


class Setup(TypedDict, total=False):
    """What an application may say about itself."""

    #: Its name in help and messages. By default it is the name that the program was started by.
    name: str
    #: A folder of options and presets. A relative path starts from the source file that gives it.
    conf: str | os.PathLike[str]
    #: Replacements for flags' defaults. Every source still beats them.
    defaults: Mapping[str, object]
    #: Functions that `${name:...}` may call, by name.
    resolvers: Resolvers


class Main(Protocol):
    def __call__(self, arguments: Sequence[str] | None = None) -> None: ...


class Application(Definer, Generic[C]):
    """Flags with values of their own, apart from the process's and from any other application's."""

    @overload
    def __init__(self: "Application[Config]", **setup: Unpack[Setup]) -> None: ...
    @overload
    def __init__(self, kind: type[C], **setup: Unpack[Setup]) -> None: ...
    def __init__(self, kind: type[Any] = Config, **setup: Unpack[Setup]) -> None:
        super().__init__(LiveFlags(Config))
        _set_up(self._flags, kind, setup, caller())

    def compose(self, settings: Sequence[str] = (), *, environ: Mapping[str, str] | None = None) -> C:
        """The configuration for some settings. The application's own is unchanged."""
        config: C = self._flags.composer().from_settings(settings, environ)
        return config

    def parse(
        self, arguments: Sequence[str] | None = None, *, known_only: bool = False
    ) -> tuple[C, list[str]]:
        """Like `glowcfg.parse`."""
        return _parse(self._flags, arguments, known_only)

    def main(self, function: Callable[Concatenate[C, ...], object]) -> Main:
        """Like `glowcfg.main`."""
        return _as_main(function, lambda: self._flags)

    def current(self) -> C:
        """The parsed configuration, with later changes and any scoped overrides."""
        config: C = self._flags.current("the configuration")
        return config

    def exported_flags(self) -> dict[str, FlagInfo]:
        return table_of(self._flags)

    def get_flags(self, flags: str | Sequence[str]) -> dict[str, Any]:
        return get_values(lambda name: self._flags, flags)

    def set_flags(self, flags: Mapping[str, object]) -> None:
        set_values(lambda name: self._flags, flags, caller())

    def override(self, flags: Mapping[str, object]) -> Override:
        return Override(lambda name: self._flags, flags, caller())

    def load_library(self, ffi: "FFI", path: str | os.PathLike[str]) -> Any:
        """Like `glowcfg.load_library`."""
        from glowcfg.live.c_library import load

        return load(self._flags, ffi, path)


@overload
def parse(
    *, arguments: Sequence[str] | None = None, known_only: bool = False, **setup: Unpack[Setup]
) -> tuple[Config, list[str]]: ...
@overload
def parse(
    kind: type[C], arguments: Sequence[str] | None = None, *, known_only: bool = False, **setup: Unpack[Setup]
) -> tuple[C, list[str]]: ...
def parse(
    kind: type[Any] = Config,
    arguments: Sequence[str] | None = None,
    *,
    known_only: bool = False,
    **setup: Unpack[Setup],
) -> tuple[Any, list[str]]:
    """Sets the process's flags from every source, and returns them with the positional arguments.

    The flags are those of `kind` and of `glowcfg.define`. The arguments are by default `sys.argv[1:]`. With
    `known_only`, those that name no flag are returned too, in their order. As argparse does, it exits after
    --help or a command, and with status 2 after a mistake.
    """
    return _parse(_set_up(process.PROGRAM, kind, setup, caller()), arguments, known_only)


@overload
def main(**setup: Unpack[Setup]) -> Callable[[Callable[Concatenate[Config, ...], object]], Main]: ...
@overload
def main(
    kind: type[C], **setup: Unpack[Setup]
) -> Callable[[Callable[Concatenate[C, ...], object]], Main]: ...
def main(kind: type[Any] = Config, **setup: Unpack[Setup]) -> Callable[[Callable[..., object]], Main]:
    """Decorates `def main(config, *positional_arguments)`, so that calling it parses the settings first."""
    place = caller()
    _check_setup(kind, setup)
    if not process.PROGRAM.is_parsed and not process.PROGRAM.kind.__record__.fields:
        _set_up(process.PROGRAM, kind, setup, place)  # so that the top-level functions know the flags already
    return lambda function: _as_main(function, lambda: _set_up(process.PROGRAM, kind, setup, place))


def _check_setup(kind: object, setup: Setup) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Config)):
        raise TypeError(
            "expected a subclass of glowcfg.Config, or nothing: write @glowcfg.main(), with brackets"
        )
    if unknown := setup.keys() - Setup.__optional_keys__:
        raise TypeError(f"unexpected keyword {min(unknown)}; expected {', '.join(Setup.__annotations__)}")


def _set_up(flags: LiveFlags[Any], kind: type[Config], setup: Setup, place: Place) -> LiveFlags[Any]:
    _check_setup(kind, setup)
    flags.name = setup.get("name")
    flags.folders = (conf_folder(setup["conf"], place),) if "conf" in setup else ()
    origin = Origin("application", "application default", str(place))
    flags.resolvers = setup.get("resolvers", {})
    flags.replacements = tuple(from_python(setup.get("defaults", {}), origin))
    for library, alone in process.LIBRARIES.items() if flags is process.PROGRAM else ():
        if issubclass(kind, library):  # parsing must not silently undo what set_flags has changed
            flags.replacements += tuple(alone.set_by_python.values())
    flags.adopt(kind)
    return flags


def _as_main(function: Callable[..., object], flags: Callable[[], LiveFlags[Any]]) -> Main:
    def run_main(arguments: Sequence[str] | None = None) -> None:
        from glowcfg.cli.signature import Positionals

        live, wanted = flags(), Positionals(function)
        config, positionals = _parse(live, arguments, False, wanted)
        typed = sys.argv[1:] if arguments is None else arguments
        strict = "--strict" in _program(live, wanted).read(typed).options or hooks.is_strict()
        watched, result = Run(config, live.composer().folders, strict=strict), None
        with exiting_on_refusal():
            try:
                with watched.watching():
                    result = function(config, *positionals)
                    if hasattr(result, "__await__"):
                        import asyncio

                        result = asyncio.run(result)  # type: ignore[arg-type, unused-ignore]
                    if type(result) is int and result:
                        raise SystemExit(result)
            finally:
                if result is not None or watched.verdict or sys.exception() is None:
                    hooks.after_main(result, watched.verdict)
                with plain_warnings():
                    watched.announce()

    return functools.update_wrapper(run_main, function, updated=())


def _program(flags: LiveFlags[Any], wanted: "Positionals | None") -> Program:
    from glowcfg.cli.catalog import APPLICATION_COMMANDS

    program = Program(flags.composer(), APPLICATION_COMMANDS, usage="[ARGUMENT...]")
    if wanted:
        return program._replace(description=wanted.description, usage=wanted.usage, runs_main=True)
    return program


def _parse(
    flags: LiveFlags[Any],
    arguments: Sequence[str] | None,
    known_only: bool,
    wanted: "Positionals | None" = None,
) -> tuple[Any, list[str]]:
    program = _program(flags, wanted)
    composer = program.composer
    with exiting_on_refusal(), quiet_endings(), plain_warnings(), guarding():
        arguments = sys.argv[1:] if arguments is None else arguments
        request = program.read(arguments, known_only)
        request = request._replace(options=tuple(it for it in request.options if it != "--strict"))
        if point := hooks.before_parsing(program, arguments, known_only, wanted):
            flags.install(point[0])
            hooks.after_parsing(*point)
            return point
        help_options = [*request.options]
        shares_help = known_only and wants_help(request) and not request.command
        if request.command or request.options:
            status = run(program, request)
            if not shares_help:
                sys.stdout.flush()
                raise SystemExit(status)
        if wanted:
            surplus = composer.strays(request, wanted.surplus(request.positionals))
            request = request.with_mistakes([*wanted.lacking(request.positionals), *surplus])
        composition = composer.compose(
            request, complete=not shares_help, known_only=known_only, options=["--help"]
        )
        if wanted and (surplus := wanted.surplus(request.positionals)):
            raise SettingsError(composer.not_a_setting(request, surplus[0]))
    flags.install(composition.config)
    rest = [*help_options, *composition.rest] if known_only else request.positionals
    hooks.after_parsing(composition.config, rest)
    return composition.config, rest
