"""Drawing flags, groups and configurations with rich."""

import itertools
import json
import textwrap
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from glowcfg.cli.output import table, text
from glowcfg.composition.config_file import Layer
from glowcfg.composition.export import yaml_text, yaml_value
from glowcfg.composition.folders import SearchPath
from glowcfg.composition.table import Row, row_of
from glowcfg.flags.config import Config
from glowcfg.flags.definition import REQUIRED

CHANGED = "bold yellow"


def _print_lines(out: Console, lines: Sequence[Text]) -> None:
    """Prints without wrapping, so that a search of piped output finds a name or a path whole."""
    if not out.is_terminal:  # there are no styles to draw, which is most of the time for thousands of flags
        out.file.writelines(f"{line.plain}\n" for line in lines)
        return
    for start in range(0, len(lines), 100):  # rich is slow on one long text, and on many short ones
        out.print(Text("\n").join(lines[start : start + 100]), soft_wrap=True)


def _wrapped(out: Console, words: str, indent: int, style: str = "") -> list[Text]:
    margin = " " * indent
    lines = textwrap.wrap(
        words,
        min(out.width, 110),
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [text(line, style) for line in lines]


def _access(row: Row) -> str:
    return "writable" if row.definition.writable else "start-up only"


def draw_flags(out: Console, rows: Sequence[Row], brief: bool = False) -> None:
    """A key, a name and a doc do not fit side by side in 80 columns, so each flag has a few lines."""
    longest = max(len(row.definition.key) for row in rows)
    width = min(longest, 48) + 2
    kinds = max(len(row.definition.type.name) for row in rows) + 2
    lines = [
        text(f"{'flag':{width}}{'type':{kinds}}value", "bold"),
        text(("-" if out.options.ascii_only else "─") * min(out.width, width + 32), "dim"),
    ]
    for row in rows:
        it = row.definition
        value = text(it.show(row.value), CHANGED if row.is_changed else "green")
        lines.append(
            Text.assemble((f"{it.key + '  ':{width}}", "bold cyan"), f"{it.type.name:{kinds}}", value)
        )
        if not brief:
            lines += _wrapped(out, f"--{it.name}, {_access(row)}, default {it.show(row.default)}", 4, "dim")
            if row.origin != "default":
                lines += _wrapped(out, f"set by {row.origin}", 4, "yellow")
            lines += _wrapped(out, row.doc, 4)
    _print_lines(out, lines)


def draw_groups(out: Console, groups: Sequence[dict[str, Any]]) -> None:
    drawn = table("setting", "what it is for")
    for group in groups:
        drawn.add_row(text(group["name"], "bold"), text(group["doc"], "bold"))
        for option in group["options"]:
            drawn.add_row(text(f"  {group['name']}={option['name']}", "cyan"), text(option["doc"]))
    out.print(drawn)


def draw_config(out: Console, rows: Sequence[Row], package: str | None = None) -> None:
    """YAML, in which a terminal also shows the changed values and their origins."""
    lines = [text(f"# @package {package}", "dim")] if package else []
    for group, members in itertools.groupby(rows, lambda row: row.definition.group):
        is_nested = bool(group and not package)
        if is_nested:
            lines.append(text(f"{yaml_text(group)}:", "bold"))
        for row in members:
            value = "???" if row.value is REQUIRED else yaml_value(row.definition.plain(row.value))
            key = f"{'  ' * is_nested}{yaml_text(row.definition.attribute)}: "
            lines.append(Text.assemble((key, "cyan"), text(value, CHANGED if row.is_changed else "")))
            if row.origin != "default" and out.is_terminal:
                lines[-1].append(text(f"  # {row.origin}", "dim"))
    _print_lines(out, lines)


def draw_info(out: Console, topic: str, layers: Sequence[Layer], search: SearchPath) -> None:
    lines = []
    if topic in ("all", "searchpath"):
        lines += [text("# Config search path", "bold"), *(text(f"#   {it}") for it in search.folders)]
    if topic in ("all", "defaults", "defaults-tree"):
        lines.append(text("# Defaults list, weakest first", "bold"))
        for layer in (layer for layer in layers if layer.document.entries):
            lines.append(
                text(f"#   {layer.choice or 'config'}: {layer.path} (package {layer.package or '_global_'})")
            )
    if topic == "plugins":
        lines.append(text("# No Hydra plugin takes part in composing these settings."))
    _print_lines(out, lines)


def draw_explanation(out: Console, config: Config, found: dict[str, Any]) -> None:
    definition = config._registry.flags[found["key"]]
    row = row_of(config, definition)
    value = text(definition.show(row.value), CHANGED if row.is_changed else "green")
    facts = {
        "names": ", ".join(found["names"]),
        "former names": ", ".join(definition.former_names),
        "type": f"{definition.type.name}, {_access(row)}" + ", secret" * definition.secret,
        "takes": found["takes"] + ", or null" * definition.optional,
        "parsed": json.dumps(found["parsed"], ensure_ascii=False) if "parsed" in found else "",
    }
    lines = [Text.assemble((definition.key, "bold cyan"), " = ", value), *_wrapped(out, row.doc, 2), Text()]
    for label, fact in facts.items():
        if wrapped := _wrapped(out, fact, 16):
            lines += [Text.assemble((f"  {label:14}", "dim"), wrapped[0][16:]), *wrapped[1:]]
    lines += [Text(), text("  Values, weakest first:", "bold")]
    history = [(definition.show(given), origin) for origin, given in config.history(definition.key)]
    width = min(max(len(shown) for shown, _ in history), 30)
    for number, (shown, origin) in enumerate(history, 1):
        wins = number == len(history)
        lines.append(text(f"  {'>' if wins else ' '} {shown:{width}}  {origin}", "bold" if wins else ""))
    _print_lines(out, lines)


def draw_differences(out: Console, names: Sequence[str], pairs: Sequence[tuple[Row, Row]]) -> None:
    lines = [text(f"- {names[0]}", "red"), text(f"+ {names[1]}", "green")]
    for pair in pairs:
        shown = [row.definition.show(row.value) for row in pair]
        width = min(max(map(len, shown)), 30)
        lines.append(text(pair[0].definition.key, "bold cyan"))
        for row, value, sign, colour in zip(pair, shown, "-+", ("red", "green"), strict=True):
            lines.append(
                Text.assemble(text(f"  {sign} {value:{width}}", colour), text(f"  {row.origin}", "dim"))
            )
    _print_lines(out, lines)
