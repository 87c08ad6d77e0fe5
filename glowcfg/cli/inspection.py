"""The commands that show a program's settings. glowcfg has them, and so does every application."""

from argparse import Namespace
from fnmatch import fnmatchcase
from typing import Any

from glowcfg.cli.command import Argument, Call, Command
from glowcfg.cli.output import console, note, print_file, print_json
from glowcfg.composition.composer import Composition
from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.search_path import SearchPath
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.output.export import export
from glowcfg.output.table import Row, leaves_of, row_of, rows_of
from glowcfg.schema.registry import split_key


def _flags(call: Call[Config]) -> None:
    rows = _selected(call.config, call.options.group, call.options.changed)
    rows = [each for row in rows for each in _with_leaves(call.config, row)]
    rows = [row for row in rows if row.is_changed or not call.options.changed]
    if pattern := call.options.pattern:
        rows = [row for row in rows if _matches(row, pattern)]
    if call.wants_json:
        print_json([row.to_json() for row in rows])
    elif rows:
        from glowcfg.cli import views

        views.draw_flags(console(), rows, brief=call.options.brief)
    else:
        note("No flag matches." if pattern or not call.options.changed else "No flag is changed.")


def _with_leaves(config: Config, row: Row) -> list[Row]:
    """A flag's row, and then one for each leaf within it. A Hydra project has only the leaves."""
    leaves = [leaf for leaf in leaves_of(config, row) if leaf is not row]
    return [row, *leaves] if row.definition.path else leaves


def _selected(config: Config, groups: list[str] | None, changed: bool) -> list[Row]:
    known = [name for name in snapshot_of(config).registry.groups if name]
    groups = [group.replace("/", ".") for group in groups or ()]
    for group in groups:
        if group not in known:
            hint = did_you_mean(group, known)
            raise SettingsError(
                f"there is no group {group}.{hint} The groups are {', '.join(known) or 'none'}."
            )
    prefixes = tuple(f"{group}." for group in groups) or ""
    return [
        it
        for it in rows_of(config)
        if it.definition.key.startswith(prefixes) and (it.is_changed or not changed)
    ]


def _matches(row: Row, pattern: str) -> bool:
    it, wanted = row.definition, pattern.lower().replace("-", "_")
    if ".".join(split_key(pattern)) == it.key:
        return True
    names = (name.lower().replace("-", "_") for name in (it.key, it.name, f"FLAGS_{it.name}", *it.aliases))
    if any(character in pattern for character in "*?["):
        return any(fnmatchcase(name, wanted) for name in names)
    return any(wanted in name for name in names if name.startswith("flags_") <= wanted.startswith("flags_"))


def _groups(call: Call[Config]) -> None:
    search = call.composer.search_path(call.request)
    groups = [
        {
            "name": group,
            "doc": _group_doc(call.config, group),
            "options": [{"name": it, "doc": search.summary(group, it)} for it in search.options(group)],
        }
        for group in search.groups()
    ]
    if call.wants_json:
        print_json(groups)
    else:
        from glowcfg.cli import views

        views.draw_groups(console(), groups)


def _group_doc(config: Config, group: str) -> str:
    if group == "preset":
        return "Named settings that may span groups."
    declared = snapshot_of(config).registry.groups.get(group.replace("/", "."))
    return declared.doc.partition("\n")[0] if declared else ""


def _config(call: Call[Config]) -> None:
    rows = _selected(call.config, call.options.group, call.options.changed)
    if call.options.format == "text":
        from glowcfg.cli import views

        views.draw_config(console(), rows)
    else:
        print_file(export(rows, call.options.format))


def answer_hydra_options(asked: Namespace, composition: Composition[Config], search: SearchPath) -> int:
    """--info, --cfg and --package, and settings with no command. Values are always resolved."""
    from glowcfg.cli import views

    package = None if asked.package in (None, "_global_") else [asked.package]
    rows = _selected(composition.config, package, changed=False)
    if asked.info:
        views.draw_info(console(), asked.info, composition.layers, search)
    if asked.info in (None, "all", "config"):
        views.draw_config(console(), rows, package=package[0] if package else None)
    return 0


def explanation(config: Config, name: str) -> dict[str, Any]:
    """What `explain` knows of a flag, as its JSON."""
    row = row_of(config, name.lstrip("-"))
    definition, snapshot = row.definition, snapshot_of(config)
    names = [definition.key]
    if definition.key in snapshot.registry.flags:
        names += [f"--{definition.name}", f"FLAGS_{definition.name}", *definition.aliases]
    history = [
        {"origin": str(origin), "value": definition.plain(value)}
        for origin, value in snapshot.history(definition, row.value)
    ]
    found = {**row.to_json(), "names": names, "takes": definition.type.expected, "history": history}
    if "parser" in definition.options and not definition.secret and found["value"] is not None:
        parsed = definition.meaning(row.value)
        found["parsed"] = parsed if isinstance(parsed, dict | list | tuple) else str(parsed)
    return found


def explain(call: Call[Any]) -> None:
    found = explanation(call.config, call.options.flag)
    if call.wants_json:
        print_json(found)
    else:
        from glowcfg.cli import views

        views.draw_explanation(console(), call.config, found)


_CHANGED = Argument("--changed", action="store_true", help="only flags that differ from their default")
_GROUP = Argument("--group", action="append", metavar="G", help="only this group's flags; may be repeated")

FLAGS = Command(
    "flags",
    "List the flags, with their values, origins and docs.",
    _flags,
    [
        Argument("pattern", nargs="?", metavar="PATTERN", help="part of a name, or a glob such as 'dump_*'"),
        _GROUP,
        _CHANGED,
        Argument("--brief", action="store_true", help="one line for each flag"),
    ],
)
GROUPS = Command("groups", "List the groups, their options and the presets.", _groups)
CONFIG = Command(
    "config",
    "Print the composed values, or export them.",
    _config,
    [_GROUP, _CHANGED],
    formats=("text", "json", "yaml", "flagfile", "env"),
)
EXPLAIN = Command(
    "explain",
    "Show what a flag is, and each source that set it.",
    explain,
    [Argument("flag", metavar="FLAG", help="any of a flag's names, or a dotted key")],
)
