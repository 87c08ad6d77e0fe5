"""Writes programs that hold the same flags on glowcfg, on absl and on Hydra."""

from collections.abc import Sequence
from pathlib import Path

#: Each group's flags, with their defaults.
Groups = dict[str, dict[str, object]]

_ABSL_KINDS = {bool: "boolean", int: "integer", float: "float", list: "list"}


def service_groups(flags: int, modules: int) -> Groups:
    defaults: Sequence[object] = (0, False, "text", 0.5)
    members = {f"flag{number}": defaults[number % len(defaults)] for number in range(flags // modules)}
    return {f"part{number}": members for number in range(modules)}


def write_glowcfg_application(folder: Path, flags: int, modules: int) -> Path:
    """Half of its modules declare a group, and half define flags singly. It has the option part0=tuned."""
    groups = service_groups(flags, modules)
    declared = list(groups)[::2]
    for group, members in groups.items():
        if group in declared:
            lines = ["from glowcfg import Group, flag", "class Flags(Group):"]
            lines += [
                f"    {name}: {type(it).__name__} = flag({it!r}, 'A flag.')" for name, it in members.items()
            ]
        else:
            lines = ["from glowcfg import define"]
            lines += [f"{name} = define('{group}.{name}', {it!r}, 'A flag.')" for name, it in members.items()]
        _write(folder / f"{group}.py", lines)
    _write(folder / "conf/part0/tuned.yaml", ["flag0: 7"])
    return _write(
        folder / "app.py",
        [
            f"import glowcfg, {', '.join(groups)}",
            "class Settings(glowcfg.Config, conf='conf'):",
            *(f"    {group}: {group}.Flags" for group in declared),
            "@glowcfg.main(Settings)",
            "def main(settings):",
            "    print(settings.changed())",
            "if __name__ == '__main__':",
            "    main()",
        ],
    )


def write_absl_application(folder: Path, groups: Groups) -> Path:
    for group, members in groups.items():
        lines = [
            f"flags.DEFINE_{_ABSL_KINDS.get(type(it), 'string')}('{group}_{name}', {it!r}, 'A flag.')"
            for name, it in members.items()
        ]
        _write(folder / f"{group}.py", ["from absl import flags", *lines])
    return _write(
        folder / "app.py",
        [
            f"import {', '.join(groups)}",
            "from absl import app, flags",
            "app.run(lambda argv: print([it for it in flags.FLAGS if flags.FLAGS[it].present]))",
        ],
    )


def write_hydra_application(folder: Path, groups: Groups, options: dict[str, dict[str, object]]) -> Path:
    """Plain YAML groups, which Hydra composes faster than structured ones. It writes no output folder."""
    listed = [f"  - {group}: default" for group in groups]
    _write(
        folder / "conf/config.yaml",
        ["defaults:", *listed, "  - _self_", "hydra: {output_subdir: null, run: {dir: .}}"],
    )
    files = {f"{group}/default": members for group, members in groups.items()}
    files |= {name: groups[name.partition("/")[0]] | changes for name, changes in options.items()}
    for name, members in files.items():
        _write(folder / f"conf/{name}.yaml", [f"{key}: {value!r}" for key, value in members.items()])
    return _write(
        folder / "app.py",
        [
            "import hydra",
            "@hydra.main(config_path='conf', config_name='config', version_base=None)",
            "def main(cfg):",
            "    print(cfg)",
            "main()",
        ],
    )


def _write(path: Path, lines: list[str]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path
