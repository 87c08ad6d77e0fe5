"""Writes one deployed service on glowcfg, on pydantic-settings and on absl.

It has 300 flags in 20 modules. A TOML file sets 40 of them, a dotenv file 20 and the command line one.
absl reads neither kind of file, so it gets the same values from a flagfile.
"""

import json
from pathlib import Path

from benchmarks import flags_programs as programs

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
    folder.mkdir()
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
