"""A Hydra project as the commands see it: each leaf is a flag, with a default and a doc."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from glowcfg.cli.command import Invocation
from glowcfg.cli.commands.subject import Subject
from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.search_path import SUFFIXES
from glowcfg.composition.templates import Unresolved, unresolved_in
from glowcfg.composition.tree import REMOVED, Version, node_at, versions_at
from glowcfg.errors import SettingsError
from glowcfg.output.export import nested, yaml_lines
from glowcfg.output.table import Row, leaf_rows, leaves_of, row_of
from glowcfg.problems import Problems, warn
from glowcfg.schema.containers import OPEN
from glowcfg.schema.definition import REQUIRED, Definition
from glowcfg.schema.node import MISSING
from glowcfg.schema.registry import split_key
from glowcfg.sources.comments import Comments
from glowcfg.sources.text_file import read_text
from glowcfg.trees.composer import TreeComposer
from glowcfg.trees.misspelt_keys import slips_in


class TreeSubject(Subject):
    def __init__(self, call: Invocation[Any], *, needs_choices: bool = True) -> None:
        assert isinstance(call.composer, TreeComposer)
        self.composer, self.request = call.composer, call.request
        self.resolves: bool = getattr(call.options, "resolve", False)
        #: Hydra's `--cfg`: the job's settings, Hydra's own, or all.
        self.part: str = getattr(call.options, "cfg", None) or "job"
        problems = Problems()
        options = [name for it in call.commands for each in it.all_arguments for name in each.names]
        self.tree = self.composer.merge(self.request, problems, options=options, needs_choices=needs_choices)
        problems.refuse()
        for slip in slips_in(self.tree.root, self.tree.order.chosen):
            warn(slip)
        self.layers = self.tree.layers
        self._outside = self.composer.outside(shows_secrets=self.resolves)
        self._comments: dict[str, Comments] = {}
        super().__init__(self.composer.resolve(self.tree, self._outside))

    @cached_property
    def whole(self) -> Config:
        return self.composer.resolve(self.tree, self._outside, with_hydra=True)

    @cached_property
    def _baseline(self) -> Config:
        """What there is with no overrides. A group that has to be chosen then has no option."""
        words = [word for word in self.request.words if word.name == "hydra.searchpath"]
        request = self.request.with_words(words)._replace(files=())
        if request == self.request:
            return self.whole
        tree = self.composer.merge(request, Problems(), needs_choices=False)
        return self.composer.resolve(tree, self._outside, with_hydra=True)

    def holder_of(self, name: str) -> Config:
        if split_key(name)[:1] != ["hydra"]:
            return self.config
        for layer in self.layers:
            if layer.package in self.tree.plugin_packages and layer.file.is_empty:
                warn(f"no file gives {layer.name}. If a Hydra plugin does, its keys are left out here.")
        return self.whole

    def row(self, name: str) -> Row:
        config = self.holder_of(name)
        try:
            return self._described(config, row_of(config, name))
        except SettingsError as error:
            raise SettingsError(self._why_no_key(name) or str(error)) from None

    def _why_no_key(self, name: str) -> str | None:
        steps = split_key(name)
        for count in range(len(steps), 0, -1):
            versions = versions_at(self.tree.root, steps[:count])
            if len(versions) > 1 and versions[-1].content is REMOVED:
                return f"there is no key {name}: {versions[-1].origin} removed it."
        if name in self.tree.order.chosen:
            option = self.tree.order.chosen[name] or "null"
            return (
                f"{name} is no key, but a group whose option is {option}. `--info defaults` lists the files."
            )
        keys = [row.definition.key for row in leaf_rows(self.config)]
        namesakes = [key for key in keys if key.endswith(f".{name}")][:5]
        return f"there is no key {name}. Did you mean {' or '.join(namesakes)}?" if namesakes else None

    def values(self, groups: Sequence[str] = (), changed: bool = False) -> list[Row]:
        """As Hydra's --cfg shows them: a list is one value, and `${...}` stays unless --resolve is given."""
        rows: list[Row] = []
        for config, top in self._tops(groups):
            snapshot = snapshot_of(config)
            node = node_at(snapshot.root, top.definition.path)
            rows += _values_in(top.definition, node, top.value)
        if changed:
            rows = [row._replace(default=self._default_of(row.definition)) for row in rows]
            rows = [row for row in rows if row.is_changed]
        if not self.resolves:
            return [row._replace(value=row.value if row.written is None else row.written) for row in rows]
        return [row._replace(value=_as_hydra_resolves(row.value)) for row in self.checked(rows)]

    def table(self, groups: Sequence[str] = (), changed: bool = False) -> list[Row]:
        """What is changed includes the leaves that the overrides took away."""
        rows = [
            self._described(config, leaf)
            for config, top in self._tops(groups)
            for leaf in leaves_of(config, top)
            if leaf.definition.path
        ]
        return [row for row in rows if row.is_changed] + self._removed(groups) if changed else rows

    def _tops(self, groups: Sequence[str]) -> list[tuple[Config, Row]]:
        """The subtrees that are asked for. Any key with something under it counts as a group."""
        keys = [group.replace("/", ".") for group in groups] or ["hydra" if self.part == "hydra" else ""]
        keys = [key for key in dict.fromkeys(keys) if not any(key.startswith(f"{it}.") for it in keys)]
        holders = {key: self.whole if self.part == "all" else self.holder_of(key) for key in keys}
        return [(config, row_of(config, key)) for key, config in holders.items()]

    def _removed(self, groups: Sequence[str]) -> list[Row]:
        prefixes = tuple(f"{group.replace('/', '.')}." for group in groups) or ""
        rows = []
        for old in leaf_rows(self._baseline):
            is_asked_for = old.definition.key.startswith(prefixes) and old.definition.path[0] != "hydra"
            if is_asked_for and _value_at(self.config, old.definition) is REQUIRED:
                row = self._described(self._baseline, old)
                rows.append(row._replace(value=REQUIRED, written=None, origin="removed"))
        return rows

    def _described(self, config: Config, row: Row) -> Row:
        versions = versions_at(snapshot_of(config).root, row.definition.path)
        # The first file to set a key says what it is. A later one mostly says why it differs.
        comment = next(filter(None, map(self._comment_on, versions)), "")
        return row._replace(default=self._default_of(row.definition), comment=comment, is_flag=False)

    def _default_of(self, definition: Definition) -> object:
        return _value_at(self._baseline, definition)

    def _comment_on(self, version: Version) -> str:
        path = version.source.detail or version.source.source
        if not (version.line and path.endswith(SUFFIXES) and Path(path).is_file()):
            return ""
        if type(version.content) is dict and any(it.line == version.line for _, it in version.children()):
            return ""  # it is a file's package, and the line is that of the file's first key
        if path not in self._comments:
            self._comments[path] = Comments(read_text(Path(path)))
        return self._comments[path].doc_at(version.line)

    def checked(self, rows: list[Row]) -> list[Row]:
        """Each cause is reported once, where it is written, and not again for all that read it."""
        problems = Problems()
        if self.resolves:
            for row in rows:
                for cause in (it.cause for it in unresolved_in(row.value) if it.cause.lack != "value"):
                    key, origin = cause.culprit or (row.definition.key, row.origin)
                    problems.add(origin, f"{key}: {cause}")
        problems.refuse()
        return rows

    def export(self, rows: Sequence[Row], form: str) -> str:
        tree = nested([(row.definition, row.value) for row in rows])
        if form == "json":
            return json.dumps(tree, indent=2) + "\n"
        return "".join(f"{line}\n" for line in yaml_lines(tree)) or "{}\n"

    def choices(self) -> dict[str, str | None]:
        return dict(self.tree.order.chosen)


def _values_in(definition: Definition, node: Version | None, value: Any) -> Iterator[Row]:
    """Their paths hold each key with its own type, as a file has to."""
    if node is None or type(node.content) is not dict or not value:
        written = node.written() if node and any(it.is_template for it in node.walk()) else None
        if definition.path:
            yield Row(definition, value, value, str(node.origin if node else ""), False, written=written)
        return
    for name, child in node.children():
        key: Any = child.key.natural if child.key else name
        member = definition.inner(name, OPEN)._replace(path=(*definition.path, key))
        yield from _values_in(member, node.child(name), value[key])


def _value_at(config: Config, definition: Definition) -> object:
    snapshot = snapshot_of(config)
    value: Any = snapshot.value_of(snapshot.registry.root)
    for step in definition.path:
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif (value := dict(OPEN.choice_for(value).members(value)).get(str(step), REQUIRED)) is REQUIRED:
            break
    return value


def _as_hydra_resolves(value: object) -> object:
    """What reads a `???` becomes one."""
    if isinstance(value, dict):
        return {key: _as_hydra_resolves(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_as_hydra_resolves(item) for item in value]
    return MISSING if isinstance(value, Unresolved) else value
