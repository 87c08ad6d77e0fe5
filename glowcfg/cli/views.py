"""Drawing flags, groups and configurations with rich."""

import json
import textwrap
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from glowcfg.cli.output import table, text
from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.layers import Layer
from glowcfg.composition.search_path import SearchPath
from glowcfg.output.export import yaml_lines, yaml_value
from glowcfg.output.table import Row, row_of
from glowcfg.schema.definition import REQUIRED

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
    kinds = max(min(len(row.type_name), 24) for row in rows) + 2
    lines = [
        text(f"{'flag':{width}}{'type':{kinds}}value", "bold"),
        text(("-" if out.options.ascii_only else "─") * min(out.width, width + 32), "dim"),
    ]
    for row in rows:
        it = row.definition
        value = text(it.show(row.value), CHANGED if row.is_changed else "green")
        lines.append(
            Text.assemble(
                text(f"{it.key + '  ':{width}}", "bold cyan"), f"{row.type_name + '  ':{kinds}}", value
            )
        )
        if not brief:
            if row.is_flag:
                lines += _wrapped(
                    out, f"--{it.name}, {_access(row)}, default {it.show(row.default)}", 4, "dim"
                )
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
    skipped, opened = len(package.split(".")) if package else 0, tuple[str | int, ...]()
    for row in rows:
        path = row.definition.path[skipped:]
        for depth, group in enumerate(path[:-1]):
            if opened[: depth + 1] != path[: depth + 1]:
                lines.append(text(f"{'  ' * depth}{yaml_value(group)}:", "bold"))
        opened = path[:-1]
        value: Any = "???" if row.value is REQUIRED else row.definition.plain(row.value)
        written = list(yaml_lines({path[-1]: value} if path else value, "  " * len(opened)))
        first = len(lines)
        lines += [
            _coloured(line.replace("'???'", "???") if row.value is REQUIRED else line, row)
            for line in written
        ]
        if row.origin != "default" and out.is_terminal and path:
            lines[first].append(text(f"  # {row.origin}", "dim"))
    _print_lines(out, lines)


def _coloured(line: str, row: Row) -> Text:
    key, colon, value = line.partition(": ")
    return Text.assemble(text(key + colon, "cyan"), text(value, CHANGED if row.is_changed else ""))


def draw_info(out: Console, topic: str, layers: Sequence[Layer], search: SearchPath) -> None:
    lines = []
    if topic in ("all", "searchpath"):
        lines += [text("# Config search path", "bold"), *(text(f"#   {it}") for it in search.folders)]
    if topic in ("all", "defaults", "defaults-tree"):
        lines.append(text("# Defaults list, weakest first", "bold"))
        for layer in (layer for layer in layers if layer.file.body.content):
            lines.append(
                text(
                    f"#   {layer.choice or 'config'}: {layer.file.path} (package "
                    f"{layer.package or '_global_'})"
                )
            )
    if topic == "plugins":
        lines.append(text("# No Hydra plugin takes part in composing these settings."))
    _print_lines(out, lines)


def draw_explanation(out: Console, config: Config, found: dict[str, Any]) -> None:
    row = row_of(config, found["key"])
    definition = row.definition
    value = text(definition.show(row.value), CHANGED if row.is_changed else "green")
    facts = {
        "names": ", ".join(found["names"]),
        "former names": ", ".join(definition.former_names),
        "type": f"{row.type_name}, {_access(row)}{', secret' if definition.secret else ''}",
        "takes": found["takes"] + (", or null" if definition.type.nullable else ""),
        "parsed": json.dumps(found["parsed"], ensure_ascii=False) if "parsed" in found else "",
    }
    lines = [
        Text.assemble(text(definition.key, "bold cyan"), " = ", value),
        *_wrapped(out, row.doc, 2),
        Text(),
    ]
    for label, fact in facts.items():
        if wrapped := _wrapped(out, fact, 16):
            lines += [Text.assemble((f"  {label:14}", "dim"), wrapped[0][16:]), *wrapped[1:]]
    lines += [Text(), text("  Values, weakest first:", "bold")]
    history = [
        (definition.show(it), origin) for origin, it in snapshot_of(config).history(definition, row.value)
    ]
    width = min(max(len(shown) for shown, _ in history), 30)
    for number, (shown, origin) in enumerate(history, 1):
        wins = number == len(history)
        lines.append(text(f"  {'>' if wins else ' '} {shown:{width}}  {origin}", "bold" if wins else ""))
    _print_lines(out, lines)


def draw_differences(out: Console, names: Sequence[str], pairs: Sequence[tuple[Row, Row]]) -> None:
    lines = [text(f"- {names[0]}", "red"), text(f"+ {names[1]}", "green")]
    for pair in pairs:
        shown = ["(none)" if row.value is REQUIRED else row.definition.show(row.value) for row in pair]
        width = min(max(map(len, shown)), 30)
        lines.append(text(pair[0].definition.key, "bold cyan"))
        for row, value, sign, colour in zip(pair, shown, "-+", ("red", "green"), strict=True):
            lines.append(
                Text.assemble(text(f"  {sign} {value:{width}}", colour), text(f"  {row.origin}", "dim"))
            )
    _print_lines(out, lines)
