"""Drawing flags, groups and configurations with rich."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from glowcfg.cli.output import table, text
from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.layers import Layer
from glowcfg.composition.search_path import SearchPath
from glowcfg.output.export import yaml_lines, yaml_value
from glowcfg.output.table import Row
from glowcfg.phrases import abridge, printable
from glowcfg.schema.containers import OPEN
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
        value = text(row.shown, CHANGED if row.is_changed else "green")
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
            elif row.is_changed and row.definition.type is OPEN:
                was = "new" if row.default is REQUIRED else f"default {it.show(row.default)}"
                lines += _wrapped(out, was, 4, "dim")
            if row.origin != "default" and row.value is not REQUIRED:
                lines += _wrapped(out, f"set by {row.origin}", 4, "yellow")
            lines += _wrapped(out, row.unresolved and f"unresolved: {row.unresolved}", 4, "red")
            lines += _wrapped(out, row.doc, 4)
    _print_lines(out, lines)


def draw_groups(out: Console, groups: Sequence[dict[str, Any]]) -> None:
    drawn = table("setting", "what it is for")
    for group in groups:
        drawn.add_row(text(group["name"], "bold"), text(group["doc"], "bold"))
        for option in group["options"]:
            mark = ">" if option["name"] in group.get("chosen", {}).values() else " "
            drawn.add_row(text(f"{mark} {group['name']}={option['name']}", "cyan"), text(option["doc"]))
        for key, option in group.get("chosen", {}).items():
            if "@" in key:
                drawn.add_row(text(f"> {key}={option or 'null'}", "cyan"), "")
    out.print(drawn)


def draw_config(out: Console, rows: Sequence[Row], package: str | None = None) -> None:
    """YAML, in which a terminal also shows the changed values and their origins."""
    lines = _config_lines(rows, package)
    if out.is_terminal:
        _print_lines(out, [_coloured(*line) for line in lines])
    else:
        out.file.writelines(f"{printable(line)}\n" for line, _, _ in lines)


def _config_lines(rows: Sequence[Row], package: str | None) -> Iterator[tuple[str, Row | None, bool]]:
    """Each with the row that it is a part of, and whether it is that row's first."""
    if package:
        yield f"# @package {package}", None, False
    skipped, opened = len(package.split(".")) if package else 0, tuple[str | int, ...]()
    for row in rows:
        value: Any = "???" if row.value is REQUIRED else row.definition.plain(row.value)
        path = row.definition.path[skipped:]
        if not path and not isinstance(value, dict):
            path = row.definition.path[-1:]
        for depth, group in enumerate(path[:-1]):
            if opened[: depth + 1] != path[: depth + 1]:
                yield f"{'  ' * depth}{yaml_value(group)}:", None, False
        opened = path[:-1]
        for number, line in enumerate(yaml_lines({path[-1]: value} if path else value, "  " * len(opened))):
            yield line.replace("'???'", "???") if row.value is REQUIRED else line, row, not number


def _coloured(line: str, row: Row | None, is_first: bool) -> Text:
    if row is None:
        return text(line, "dim" if line.startswith("#") else "bold")
    key, colon, value = line.partition(": ")
    origin = f"  # {row.origin}" if is_first and row.origin != "default" and row.definition.path else ""
    style = CHANGED if row.is_changed else ""
    return Text.assemble(text(key + colon, "cyan"), text(value, style), text(origin, "dim"))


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


def draw_explanation(
    out: Console, config: Config, row: Row, found: dict[str, Any], relatives: dict[str, list[Row]]
) -> None:
    definition, snapshot = row.definition, snapshot_of(config)
    is_subtree = "leaves" in relatives and not row.is_flag
    lines = [text(definition.key, "bold cyan")]
    if not is_subtree:
        lines[0] = Text.assemble(lines[0], " = ", text(row.shown, CHANGED if row.is_changed else "green"))
    lines += _wrapped(out, row.doc, 2)
    if not snapshot.registry.is_open:
        lines += [Text(), *_facts(out, row, found)]
    elif not is_subtree:
        lines += _wrapped(out, row.unresolved and f"Unresolved: {row.unresolved}", 2, "red")
    history = snapshot.history(definition, row.value)
    if row.written is not None:
        history[-1] = history[-1]._replace(value=row.written)
    values = ["" if is_subtree else definition.show(value) for _, value in history]
    width = min(max(map(len, values)), 30)
    lines += [Text(), text(f"  {'Sources' if is_subtree else 'Values'}, weakest first:", "bold")]
    for number, (shown, step) in enumerate(zip(values, found["history"], strict=True), 1):
        wins = number == len(history) and not is_subtree
        line = f"  {'>' if wins else ' '} {f'{shown:{width}}  ' if width else ''}{step['origin']}"
        lines.append(text(line, "bold" if wins else ""))
        lines += [text(f"{'':{width + 8}}via {entry}", "dim") for entry in reversed(step.get("chain", ()))]
    for label, rows in relatives.items():
        lines += [Text(), text(f"  {label.replace('_', ' ').capitalize()}:", "bold")]
        lines += [line for it in rows for line in _relative(it, as_written=label == "read_by")]
    _print_lines(out, lines)


def _facts(out: Console, row: Row, found: dict[str, Any]) -> list[Text]:
    definition, lines = row.definition, []
    facts = {
        "names": ", ".join(found["names"]),
        "former names": ", ".join(definition.former_names),
        "type": f"{row.type_name}, {_access(row)}{', secret' if definition.secret else ''}",
        "takes": found["takes"] + (", or null" if definition.type.nullable else ""),
        "parsed": json.dumps(found["parsed"], ensure_ascii=False) if "parsed" in found else "",
    }
    for label, fact in facts.items():
        if wrapped := _wrapped(out, fact, 16):
            lines += [Text.assemble((f"  {label:14}", "dim"), wrapped[0][16:]), *wrapped[1:]]
    return lines


def _relative(row: Row, as_written: bool) -> list[Text]:
    shown = row.definition.show(row.written) if as_written and row.written else row.shown
    setting = Text.assemble(text(f"    {row.definition.key}", "cyan"), text(f" = {abridge(shown, 200)}"))
    reasons = (
        [text(f"      unresolved: {row.unresolved}", "red")] if row.unresolved and not as_written else []
    )
    return [Text.assemble(setting, text(f"  {row.origin}", "dim")), *reasons]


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
