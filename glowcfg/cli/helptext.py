"""The page that --help prints."""

import inspect
from collections.abc import Iterator, Mapping

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from glowcfg.cli.output import console, text
from glowcfg.cli.program import STRICT, Program
from glowcfg.errors import Error
from glowcfg.output.table import Row, rows_of
from glowcfg.schema.containers import Union
from glowcfg.schema.definition import REQUIRED
from glowcfg.schema.registry import Registry
from glowcfg.schema.scalars import Boolean
from glowcfg.sources.command_line import Request

_FILES = {
    "GROUP=OPTION, preset=NAME": "Choose a group's option, or a preset.",
    "--config FILE": "Read a YAML, JSON or TOML file.",
}
_ARGUMENTS = {
    "GROUP.FLAG=VALUE, ~GROUP.FLAG": "Set a flag, or put it back to its default.",
    "--NAME=VALUE, --noNAME": "Set a flag in gflags' way.",
    "--flagfile FILE": "Read such flags from a file, one to a line.",
}
_OPTIONS = {
    "--config-dir DIR": "Look here too for options and presets.",
    "--config-name NAME": "Start from NAME.yaml instead of config.yaml.",
    "--cfg job [--package GROUP]": "Print the configuration, and stop.",
    "--info": "Print the search path and the files that apply, and stop.",
    "--multirun, -m": "Sweep: run once for each combination of values, such as NAME=1,2.",
    "--fromenv, --tryfromenv, --undefok": "As in gflags.",
}
_OF_MAIN = {
    "--minimize, --maximize METRIC": "In a sweep, mark the best of what the program returns.",
    STRICT: "Make it an error if a setting does nothing.",
}
_PROJECTS = {
    "--tree DIR": "Look at a Hydra project's config folder. None of its code runs.",
    "--app FILE.py": "Look at, or run, a program that uses @hydra.main or glowcfg.main.",
}
_OVERRIDES = {
    "GROUP=OPTION, +GROUP=OPTION, ~GROUP": "Choose a group's option, add a group or remove one.",
    "KEY=VALUE, +KEY=VALUE, ~KEY": "Change a value, add a key or remove one.",
    "--config-name NAME": "Start from NAME.yaml.",
    "--config-dir DIR": "Look here too for configs.",
}


def print_help(program: Program, request: Request) -> None:
    out, search = console(), program.composer.search_path(request)
    for number, form in enumerate(_forms(program)):
        out.print(text(f"{'   or:' if number else 'usage:'} {program.name} {form}".rstrip()))
    if program.description:
        out.print()
        out.print(inspect.cleandoc(program.description).rstrip())
    _section(out, "Arguments", program.arguments)
    if program.usage is not None:
        _print_flags(out, program)
    commands = {command.name: command.summary for command in program.commands}
    _section(out, "Commands", {**program.subcommands, **commands})
    is_hydras = program.composer.registry.is_open
    if is_hydras:
        _section(out, "Settings", _OVERRIDES)
    else:
        _section(out, "Settings, weakest first", {**_FILES, **_deployment(program), **_ARGUMENTS})
    _section(out, "Groups and their options", {it: ", ".join(search.options(it)) for it in search.groups()})
    if not is_hydras:
        _section(out, "Options", _OPTIONS | (_OF_MAIN if program.runs_main else {}))
    if program.usage is None:
        _section(out, "Other projects", _PROJECTS)
    if "flags" in commands:
        out.print()
        out.print(text(f"`{program.name} flags` lists the flags. Each command has its own --help."))


def _forms(program: Program) -> Iterator[str]:
    if program.usage is not None and not program.subcommands:
        yield f"{program.subcommand} [SETTING...] {program.usage}".lstrip()
    if program.commands or program.subcommands:
        yield "COMMAND [ARGUMENT...] [SETTING...]"


def _deployment(program: Program) -> dict[str, str]:
    secrets_dir, env_file = program.composer.deployment
    rows = {f"{secrets_dir}/NAME": "Set a flag, as a file that holds its value."} if secrets_dir else {}
    if env_file:
        rows[str(env_file)] = "Set flags, as a dotenv file of variables."
    variable = program.composer.registry.naming.variable("NAME")
    return rows | {f"{variable}=VALUE": "Set a flag, as an environment variable."}


def _print_flags(out: Console, program: Program) -> None:
    composer = program.composer
    try:
        config = composer.compose(Request(), read_variables=False, complete=False).config
    except Error:  # help has to work even if the program's own files are wrong
        config = composer.defaults()
    out.print()
    out.print(text("Flags:", "bold"))
    for row in (row for row in rows_of(config) if not composer.registry.is_idle(row.definition.key)):
        out.print(text(f"  {_spellings(row, composer.registry)}", "cyan"), soft_wrap=True)
        out.print(Padding(text(" ".join([*row.doc.split(), _traits(row)])), (0, 0, 0, 6), expand=False))


def _spellings(row: Row, registry: Registry) -> str:
    it = row.definition
    short = it.name.removeprefix(f"{registry.naming.command}_")
    name = short if registry.find(short) is it else it.name
    form = (
        it.type.name.upper()
        if isinstance(it.type, Union) or not it.type.choices
        else "|".join(it.type.choices)
    )
    dashed = f"--[no]{name}" if isinstance(it.type, Boolean) else f"--{name}={form}"
    aliases = [f"-{alias}" if len(alias) == 1 else f"--{alias}" for alias in it.aliases]
    if it.key != it.name:
        aliases.append(f"{it.key}=...")
    return ", ".join([dashed, *aliases])


def _traits(row: Row) -> str:
    it = row.definition
    traits = ["required" if row.value is REQUIRED else f"default: {it.show(row.value)}"]
    if it.repeated:
        traits.append("repeatable")
    if not it.writable:
        traits.append("start-up only")
    return f"({'; '.join(traits)})"


def _section(out: Console, title: str, rows: Mapping[str, str]) -> None:
    if not rows:
        return
    grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    grid.add_column(overflow="fold")
    grid.add_column(overflow="fold")
    for name, meaning in rows.items():
        grid.add_row(text(name, "cyan"), text(meaning))
    out.print()
    out.print(text(f"{title}:", "bold"))
    out.print(grid)
