"""What gives someone's program its command line."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Unpack, overload

from glowcfg.cli.own.keywords import Setup, check_setup, set_up
from glowcfg.cli.own.main_function import Main, as_main
from glowcfg.cli.own.parsing import Parser
from glowcfg.composition.config import C, Config
from glowcfg.live.access import Override, get_values, set_values, table_of
from glowcfg.live.execution import parents_name
from glowcfg.live.flag import Definer
from glowcfg.live.flags import flags_named
from glowcfg.live.lock import LOCK
from glowcfg.live.process import PROGRAM
from glowcfg.live.updates.reloading import reload_flags
from glowcfg.live.updates.subscriptions import subscribe
from glowcfg.output.table import FlagInfo
from glowcfg.schema.definition import caller

if TYPE_CHECKING:
    from cffi import FFI

#: How many applications each line has made. A worker's are its parent's if they are made alike.
_MADE: Counter[str] = Counter()


class Application(Definer, Generic[C]):
    """Flags with values of their own, apart from the process's and from any other application's."""

    @overload
    def __init__(self: "Application[Config]", **setup: Unpack[Setup]) -> None: ...
    @overload
    def __init__(self, kind: type[C], **setup: Unpack[Setup]) -> None: ...
    def __init__(self, kind: type[Any] = Config, **setup: Unpack[Setup]) -> None:
        check_setup(kind, setup)
        place = caller()
        line = f"{parents_name(place.module)}:{place.line}"
        with LOCK:
            _MADE[line] += 1
            self._flags = flags_named(f"application {_MADE[line]} of {line}")
        super().__init__(self._flags)
        self._parser = Parser(self._flags, kind, setup, place)
        set_up(self._flags, kind, setup, place)

    def compose(self, settings: Sequence[str] = (), *, environ: Mapping[str, str] | None = None) -> C:
        """The configuration for some settings. The application's own is unchanged."""
        config: C = self._flags.composer().from_settings(settings, environ)
        return config

    def parse(
        self, arguments: Sequence[str] | None = None, *, known_only: bool = False
    ) -> tuple[C, list[str]]:
        """Like `glowcfg.parse`."""
        return self._parser.parse(arguments, known_only)[:2]

    def main(self, function: Callable[Concatenate[C, ...], object]) -> Main:
        """Like `glowcfg.main`."""
        return as_main(function, self._parser)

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
        return Override(lambda name: [self._flags], flags, caller())

    def reload(self) -> list[str]:
        """Like `glowcfg.reload`."""
        return reload_flags(self._flags)

    def on_change(
        self, callback: Callable[[C], object], keys: str | Sequence[str] | None = None
    ) -> Callable[[], None]:
        """Like `glowcfg.on_change`."""
        return subscribe(lambda name: self._flags, callback, keys, lambda name: not self._flags.is_parsed)

    def load_library(self, ffi: "FFI", path: str | os.PathLike[str]) -> Any:
        """Like `glowcfg.load_library`."""
        from glowcfg.live.c.libraries import load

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
    check_setup(kind, setup)
    return Parser(PROGRAM, kind, setup, caller()).parse(arguments, known_only)[:2]


@overload
def main(**setup: Unpack[Setup]) -> Callable[[Callable[Concatenate[Config, ...], object]], Main]: ...
@overload
def main(
    kind: type[C], **setup: Unpack[Setup]
) -> Callable[[Callable[Concatenate[C, ...], object]], Main]: ...
def main(kind: type[Any] = Config, **setup: Unpack[Setup]) -> Callable[[Callable[..., object]], Main]:
    """Decorates `def main(config, *positional_arguments)`, so that calling it parses the settings first."""
    place = caller()
    check_setup(kind, setup)
    known = PROGRAM.kind
    is_again = (known.__module__, known.__qualname__) == (kind.__module__, kind.__qualname__)
    if not PROGRAM.parcel and not PROGRAM.is_parsed and (is_again or not known.__record__.fields):
        set_up(PROGRAM, kind, setup, place)  # so that the top-level functions know the flags already
    return lambda function: as_main(function, Parser(PROGRAM, kind, setup, place))
