"""Times a deployed service's start and its flags' use: `python -m benchmarks.services`.

The service has 300 flags in 20 modules. A TOML file sets 40 of them, a dotenv file 20 and the command line one.
absl reads neither kind of file, so it gets the same values from a flagfile.
"""

import json
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

from absl import flags as absl_flags

import glowcfg
from benchmarks import flags_programs as programs
from benchmarks.flags import READS, Result, in_turns, process, report

GROUPS = programs.service_groups(flags=300, modules=20)
IN_TOML, IN_DOTENV = {"flag0": 7, "flag2": "from a file"}, {"flag3": 0.25}
#: Each program prints these, so that one which skipped a source would be found out.
SHOWN = {"part0.flag0": "7", "part1.flag0": "3", "part18.flag2": "from a file", "part19.flag3": "0.25"}

ON_GLOWCFG = """
import glowcfg, {modules}
class Settings(glowcfg.Config):
{groups}
@glowcfg.main(Settings, env_prefix="SHOP_", env_file=".env")
def main(settings):
    print({shown})
    for group in {names}:
        for name in {used}:
            getattr(getattr(settings, group), name)
main()
"""
ON_PYDANTIC = """
import {modules}
from pydantic_settings import BaseSettings, SettingsConfigDict, TomlConfigSettingsSource
class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHOP_", env_file=".env", env_nested_delimiter="_", toml_file="shop.toml"
    )
{groups}
    @classmethod
    def settings_customise_sources(cls, kind, init_settings, env_settings, dotenv_settings, **_):
        return init_settings, env_settings, dotenv_settings, TomlConfigSettingsSource(kind)
settings = Settings(part1={{"flag0": 3}})
print({shown})
"""
ON_ABSL = """
import {modules}
from absl import app, flags
app.run(lambda _: print({shown}))
"""


def write_programs(folder: Path) -> dict[str, list[str | Path]]:
    """Gives each one's arguments. pydantic-settings is spared its command line, which would slow it."""
    toml = [f"{group}.{name} = {json.dumps(it)}" for group in GROUPS for name, it in IN_TOML.items()]
    dotenv = [f"SHOP_{group}_{name}={it}".upper() for group in GROUPS for name, it in IN_DOTENV.items()]
    flagfile = [f"--{group}_{name}={it}" for group in GROUPS for name, it in (IN_TOML | IN_DOTENV).items()]
    for name, lines in (("shop.toml", toml), (".env", dotenv), ("shop.flags", flagfile)):
        (folder / name).write_text("\n".join(lines))

    _write_modules(folder / "ours", "glowcfg", "Group", "flag({!r}, 'A flag.')")
    _write_modules(folder / "theirs", "pydantic", "BaseModel", "Field({!r}, description='A flag.')")
    on_absl = programs.write_absl_application(folder / "on_absl", GROUPS)
    modules, shown = ", ".join(GROUPS), ", ".join(f"settings.{key}" for key in SHOWN)
    groups = "\n".join(f"    {group}: {group}.Flags" for group in GROUPS)
    parts = {"modules": modules, "groups": groups, "shown": shown}
    (folder / "ours/app.py").write_text(
        ON_GLOWCFG.format(**parts, names=list(GROUPS), used=[*IN_TOML, *IN_DOTENV])
    )
    (folder / "theirs/app.py").write_text(ON_PYDANTIC.format(**parts))
    shown = ", ".join(f"flags.FLAGS.{key.replace('.', '_')}" for key in SHOWN)
    on_absl.write_text(ON_ABSL.format(modules=modules, shown=shown))
    return {
        "glowcfg": [folder / "ours/app.py", "--config", "shop.toml", "--part1_flag0=3"],
        "pydantic-settings": [folder / "theirs/app.py"],
        "absl": [on_absl, "--flagfile=shop.flags", "--part1_flag0=3"],
    }


def _write_modules(folder: Path, package: str, base: str, statement: str) -> None:
    folder.mkdir()
    for group, members in GROUPS.items():
        lines = [f"from {package} import {base}, {statement.partition('(')[0]}", f"class Flags({base}):"]
        lines += [f"    {name}: {type(it).__name__} = {statement.format(it)}" for name, it in members.items()]
        (folder / f"{group}.py").write_text("\n".join(lines))


def starting(folder: Path) -> Iterator[Result]:
    lines = write_programs(folder)
    for name, line in lines.items():
        printed = subprocess.check_output([sys.executable, *line], cwd=folder, text=True)
        assert printed == " ".join(SHOWN.values()) + os.linesep, (name, printed)
    times = in_turns({name: process(folder, *line) for name, line in lines.items()})
    for peer, target in (("pydantic-settings", 1), ("absl", 1.3)):
        yield Result("start a deployed service", times["glowcfg"], peer, times[peer], target)


def running() -> Iterator[Result]:
    application, values = glowcfg.Application(), absl_flags.FlagValues()
    ours = application.define("rate", 1, "A flag.")
    theirs = absl_flags.DEFINE_integer("rate", 1, "A flag.", flag_values=values)
    application.parse([])
    values(["benchmark"])
    reads = [timeit.Timer("flag.value", globals={"flag": flag}) for flag in (ours, theirs)]
    times = in_turns({"ours": lambda: reads[0].timeit(READS), "absl": lambda: reads[1].timeit(READS)})
    yield Result("read Flag.value", times["ours"] / READS, "absl", times["absl"] / READS, 1 / 12)

    def change(changed: glowcfg.Application[glowcfg.Config], count: int = 100) -> None:
        for number in range(count):
            changed.set_flags({"rate": number})

    fresh = glowcfg.Application()
    fresh.define("rate", 1, "A flag.")
    fresh.parse([])
    change(application, 10_000)
    times = in_turns({"old": lambda: change(application), "new": lambda: change(fresh)})
    yield Result("set_flags, after 10,000 calls", times["old"] / 100, "at first", times["new"] / 100, 1.3)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        return report([*starting(Path(folder)), *running()])


if __name__ == "__main__":
    raise SystemExit(main())
