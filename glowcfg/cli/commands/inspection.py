"""The commands that show a program's settings. glowcfg has them, and so does every application."""

from argparse import Namespace
from fnmatch import fnmatchcase
from typing import Any

from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.commands.subject import Subject
from glowcfg.cli.output import console, note, print_file, print_json
from glowcfg.composition.composer import Composition
from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.search_path import SearchPath
from glowcfg.errors import SettingsError
from glowcfg.files import user_path, will_write
from glowcfg.output.explanation import chain_to, read_by, readers_of
from glowcfg.output.table import Row, leaves_of
from glowcfg.schema.registry import split_key


def subject_of(call: Invocation[Any], *, needs_choices: bool = True) -> Subject:
    """Without `needs_choices`, a Hydra project's groups may stay at `???`."""
    if not call.composer.registry.is_open:
        return Subject(call.config)
    from glowcfg.cli.commands.tree_subject import TreeSubject  # late, since it imports Hydra

    return TreeSubject(call, needs_choices=needs_choices)


def _flags(call: Invocation[Config]) -> None:
    subject = subject_of(call)
    rows = subject.table(call.options.group or (), call.options.changed)
    if pattern := call.options.pattern:
        rows = [row for row in rows if _matches(row, pattern)]
    if call.options.unread:
        from glowcfg.experiments.records.unread import never_read

        rows = never_read(rows, user_path(call.options.unread))
    rows = subject.checked(rows)
    if call.options.html:
        _write_page(call, subject, rows)
    if call.wants_json:
        print_json([row.to_json() for row in rows])
    elif call.options.html:
        note(f"Wrote {call.options.html}.")
    elif rows:
        from glowcfg.cli.commands import views

        views.draw_flags(console(), rows, brief=call.options.brief)
    elif call.options.unread:
        note("No flag is known to be unread.")
    else:
        note("No flag matches." if pattern or not call.options.changed else "No flag is changed.")


def _write_page(call: Invocation[Config], subject: Subject, rows: list[Row]) -> None:
    from glowcfg.output.pages import write_page
    from glowcfg.output.pages.flags import flags_page

    path, composer = user_path(call.options.html), call.composer
    will_write(path, "--html", signature=r"(?i)\A\s*<!DOCTYPE html>")
    name = composer.program
    if composer.registry.is_open:
        name = next((str(it.file.path) for it in subject.layers if it.is_primary), name)
    write_page(path, flags_page(f"Settings of {name}", subject.config, rows))


def _matches(row: Row, pattern: str) -> bool:
    it, wanted = row.definition, pattern.lower().replace("-", "_")
    if ".".join(split_key(pattern)) == it.key:
        return True
    names = (name.lower().replace("-", "_") for name in (it.key, it.name, f"FLAGS_{it.name}", *it.aliases))
    if any(character in pattern for character in "*?["):
        return any(fnmatchcase(name, wanted) for name in names)
    asks_for_variable = wanted.startswith("flags_")
    return any(wanted in name for name in names if asks_for_variable or not name.startswith("flags_"))


def _groups(call: Invocation[Config]) -> None:
    search, chosen = call.composer.search_path(call.request), _choices(call)
    groups = []
    for group in search.groups():
        options = [{"name": it, "doc": search.summary(group, it)} for it in search.options(group)]
        found: dict[str, object] = {"name": group, "doc": _group_doc(call.config, group), "options": options}
        if own := {key: option for key, option in chosen.items() if key.partition("@")[0] == group}:
            found["chosen"] = own
        groups.append(found)
    if call.wants_json:
        print_json(groups)
    else:
        from glowcfg.cli.commands import views

        views.draw_groups(console(), groups)


def _choices(call: Invocation[Config]) -> dict[str, str | None]:
    """A tree's groups can be listed before its primary config is known."""
    try:
        return subject_of(call, needs_choices=False).choices()
    except SettingsError:
        if call.request.words or call.request.config_name:
            raise
        return {}


def _group_doc(config: Config, group: str) -> str:
    registry = snapshot_of(config).registry
    if group == "preset" and not registry.is_open:
        return "Named settings that may span groups."
    declared = registry.groups.get(group.replace("/", "."))
    return declared.doc.partition("\n")[0] if declared else ""


def _config(call: Invocation[Config]) -> None:
    subject, package = subject_of(call), _package_in(call.options)
    rows = subject.values([package] if package else call.options.group or (), call.options.changed)
    if call.options.format == "text":
        from glowcfg.cli.commands import views

        views.draw_config(console(), rows, package)
    else:
        print_file(subject.export(rows, call.options.format))


def _package_in(options: Namespace) -> str | None:
    package = getattr(options, "package", None)
    return None if package == "_global_" else package


def answer_hydra_options(asked: Namespace, composition: Composition[Config], search: SearchPath) -> int:
    """--info, --cfg and --package, and settings with no command. Values are always resolved."""
    from glowcfg.cli.commands import views

    package = _package_in(asked)
    rows = Subject(composition.config).values([package] if package else ())
    if asked.info:
        views.draw_info(console(), asked.info, composition.layers, search)
    if asked.info in (None, "all", "config"):
        views.draw_config(console(), rows, package)
    return 0


def explanation(config: Config, name: str) -> dict[str, Any]:
    """What `explain` knows of a flag, as its JSON."""
    subject = Subject(config)
    return _explanation(subject, subject.row(name.lstrip("-")))


def _explanation(subject: Subject, row: Row) -> dict[str, Any]:
    definition = row.definition
    config, names = subject.holder_of(definition.key), [definition.key]
    snapshot = snapshot_of(config)
    if definition.path and definition.key in snapshot.registry.flags:
        names += [f"--{definition.name}", snapshot.registry.variable_of(definition), *definition.aliases]
    history = []
    for origin, value in snapshot.history(definition, row.value):
        step = {"origin": str(origin), "value": definition.plain(value)}
        chain = chain_to(origin, definition.key, subject.layers)
        history.append(step | {"chain": chain} if chain else step)
    found = {**row.to_json(), "names": names, "takes": definition.type.expected, "history": history}
    if "parser" in definition.options and not definition.secret and found["value"] is not None:
        parsed = definition.meaning(row.value)
        found["parsed"] = parsed if isinstance(parsed, dict | list | tuple) else str(parsed)
    for label, rows in _relatives(subject, row).items():
        found[label] = [it.to_brief_json() for it in rows]
    return found


def _relatives(subject: Subject, row: Row) -> dict[str, list[Row]]:
    """Only the kinds of which there are any."""
    key = row.definition.key
    related = {
        "leaves": [it for it in leaves_of(subject.holder_of(key), row) if it is not row],
        "reads": read_by(subject.whole, key),
        "read_by": readers_of(subject.whole, key),
    }
    return {label: rows for label, rows in related.items() if rows}


def explain(call: Invocation[Any]) -> None:
    subject = subject_of(call)
    [row] = subject.checked([subject.row(call.options.flag.lstrip("-"))])
    found = _explanation(subject, row)
    if call.wants_json:
        print_json(found)
    else:
        from glowcfg.cli.commands import views

        config = subject.holder_of(row.definition.key)
        views.draw_explanation(console(), config, row, found, _relatives(subject, row))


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
        Argument("--unread", metavar="DIR", help="only those that no run with a record in DIR has read"),
        Argument("--brief", action="store_true", help="one line for each flag"),
        Argument("--html", metavar="FILE", help="write them to one searchable page"),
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
