"""What a program says of itself, in the keywords of `main`, `parse` and `Application`."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from glowcfg.cli.command import Command
from glowcfg.composition.config import Config, conf_folder
from glowcfg.composition.resolvers import Resolvers
from glowcfg.live import process
from glowcfg.live.flags import LiveFlags
from glowcfg.live.sourcing import Sourcing
from glowcfg.origin import Origin
from glowcfg.schema.definition import Place
from glowcfg.schema.registry import Naming
from glowcfg.sources.deployment import Deployment
from glowcfg.sources.given import from_python


class Setup(TypedDict, total=False):
    #: Its name in help and messages. By default it is the name that the program was started by.
    name: str
    #: A folder of options and presets. A relative path starts from the source file that gives it.
    conf: str | os.PathLike[str]
    #: Replacements for flags' defaults. Every source still beats them.
    defaults: Mapping[str, object]
    #: Functions that `${name:...}` may call, by name.
    resolvers: Resolvers
    #: What its variables start with, in place of `FLAGS_`. The rest of their names is then in capitals.
    env_prefix: str | None
    #: A dotenv file, and a folder with one file for each flag. Either may be missing.
    env_file: str | os.PathLike[str] | None
    secrets_dir: str | os.PathLike[str] | None
    #: Whether to reload whenever one of the files changes.
    watch: bool
    #: Which of glowcfg's commands it has: all, none, or those named. The other words are its own.
    commands: bool | Sequence[str]


def check_setup(kind: object, setup: Setup) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Config)):
        raise TypeError(
            "expected a subclass of glowcfg.Config, or nothing: write @glowcfg.main(), with brackets"
        )
    if unknown := setup.keys() - Setup.__optional_keys__:
        raise TypeError(f"unexpected keyword {min(unknown)}; expected {', '.join(Setup.__annotations__)}")
    if not re.fullmatch(r"(?a)(?!\d)\w*", setup.get("env_prefix") or ""):
        raise ValueError('env_prefix must be fit for the start of a variable, as "SHOP_" is')
    if not isinstance(setup.get("commands", True), bool):
        commands_of(setup)


def commands_of(setup: Setup) -> list[Command]:
    from glowcfg.cli.commands.catalog import APPLICATION_COMMANDS  # late, since most lines name no command

    wanted, names = setup.get("commands", True), [command.name for command in APPLICATION_COMMANDS]
    if isinstance(wanted, bool):
        return list(APPLICATION_COMMANDS) if wanted else []
    if isinstance(wanted, str) or not set(wanted) <= set(names):
        raise ValueError(f"commands must be True, False or a list of some of {', '.join(names)}")
    return [command for command in APPLICATION_COMMANDS if command.name in wanted]


def set_up(flags: LiveFlags[Any], kind: type[Config], setup: Setup, place: Place) -> None:
    origin = Origin("application", "application default", str(place))
    replacements = tuple(from_python(setup.get("defaults", {}), origin))
    if flags is process.PROGRAM:
        for library, alone in process.LIBRARIES.items():
            if issubclass(kind, library):  # parsing must not silently undo what set_flags has changed
                replacements += tuple(alone.set_by_python.values())
    flags.adopt(kind)
    flags.sourcing = Sourcing(
        setup.get("name"),
        (conf_folder(setup["conf"], place),) if "conf" in setup else (),
        replacements,
        setup.get("resolvers", {}),
        Deployment(_path(setup.get("secrets_dir")), _path(setup.get("env_file"))),
        Naming(setup.get("env_prefix")),
    )


def _path(given: str | os.PathLike[str] | None) -> Path | None:
    return Path(given).expanduser() if given else None
