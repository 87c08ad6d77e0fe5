"""Writes the files that derive from the flags' definitions: `python -m glowcfg.engine.commands.generate`."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from glowcfg.composition.config import declaration_of
from glowcfg.composition.search_path import SearchPath
from glowcfg.engine.flags import GlowConfig
from glowcfg.files import replacing
from glowcfg.output.export import export, yaml_value
from glowcfg.output.table import Row, rows_of
from glowcfg.schema.scalars import Boolean

NOTICE = "Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`."


_DECLARATION = declaration_of(GlowConfig)


def generated_files() -> dict[str, str]:
    """The text of each file, by its path in the checkout."""
    rows = rows_of(GlowConfig())
    groups = {
        name: [row for row in rows if row.definition.group == name]
        for name in _DECLARATION.registry.groups
        if name
    }
    listed = "".join(f"  - {name}: default\n" for name in groups)
    return {
        "conf/config.yaml": (
            "# The primary config. It need not list the groups: each applies its default option until "
            "another\n"
            f"# is chosen.\n# {NOTICE}\n"
        ),
        "conf/glow.yaml": (
            "# For another Hydra program's defaults list. There, a key must exist to be overridden.\n"
            f"# {NOTICE}\ndefaults:\n  - _self_\n{listed}  - preset: null\n\n{export(rows, 'yaml')}"
        ),
        "conf/preset/default.yaml": "# No preset.\n",
        **{f"conf/{name}/default.yaml": _default_option(members) for name, members in groups.items()},
        "docs/engine/flags.md": _reference(groups),
    }


def _default_option(rows: Sequence[Row]) -> str:
    lines = [
        "# Each flag at its default.",
        f"# {NOTICE}",
        "# To make an option, copy this file and uncomment some flags.",
    ]
    for row in rows:
        it = row.definition
        facts = f"--{it.name}, {it.type.name}{'' if it.writable else ', start-up only'}"
        lines += [
            "",
            *textwrap.wrap(
                f"{row.doc} ({facts})",
                110,
                initial_indent="## ",
                subsequent_indent="## ",
                break_on_hyphens=False,
            ),
        ]
        lines.append(f"# {it.attribute}: {yaml_value(it.plain(row.default))}")
    return "\n".join(lines) + "\n"


def _reference(groups: dict[str, list[Row]]) -> str:
    search = SearchPath(_DECLARATION.folders, _DECLARATION.registry)
    lines = [
        f"<!-- {NOTICE} -->",
        "# Flags",
        "",
        "This page lists the engine's flags by group. Each section starts with the group's options,",
        "which are ready-made sets of values such as `fp16=clip`. The [tutorial](tutorial.md) uses both.",
        "",
        "The first column gives a flag's key, then its name, then any other names. Set it by its key, as",
        "in `cpu.threads=2`, or by a name, as in `--cpu_threads=2` or the variable `FLAGS_cpu_threads=2`.",
        "The names that start with `glow_` are those of the Glow compiler.",
        "",
        "A *start-up only* flag can come from any file, variable or argument, but `set_flags` cannot",
        "change it later. [Settings](../framework/settings.md) has the rules.",
    ]
    for name in search.standing_groups:
        doc = (
            _DECLARATION.registry.groups[name].doc
            if name in groups
            else "Named settings that may span groups."
        )
        lines += ["", f"## {name}", "", doc, ""]
        lines += [f"- `{name}={option}`: {search.summary(name, option)}" for option in search.options(name)]
        if name in groups:
            lines += ["", "| Key and names | Type | Default | What it does |", "|---|---|---|---|"]
            lines += map(_reference_row, groups[name])
    return "\n".join(lines) + "\n"


def _reference_row(row: Row) -> str:
    it = row.definition
    names = "<br>".join(f"`{name}`" for name in (it.key, it.name, *it.aliases))
    is_limited = it.options.keys() & {"minimum", "maximum", "unit"} or it.type.choices
    takes = f" Takes {it.type.expected}." if is_limited and not isinstance(it.type, Boolean) else ""
    kind = it.type.name + ("" if it.writable else ", start-up only")
    cells = [names, kind, f"`{it.show(row.default)}`", row.doc + takes]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def main() -> None:
    checkout = _DECLARATION.folders[0].parent
    for name, content in generated_files().items():
        path = Path(checkout, name)
        if not path.is_file() or path.read_text(encoding="utf-8") != content:
            with replacing(path) as stream:
                stream.write(content.encode())
            print(f"wrote {name}")


if __name__ == "__main__":
    main()
