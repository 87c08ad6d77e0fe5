"""Composes a Hydra project, which declares nothing."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from glowcfg.composition.composer import Composer, Composition
from glowcfg.composition.config import Config, config_of
from glowcfg.composition.editor import Editor
from glowcfg.composition.hydra_private import Order
from glowcfg.composition.interpolation import Resolver
from glowcfg.composition.layers import Layer, checked_order, layers_in
from glowcfg.composition.resolvers import Outside
from glowcfg.composition.search_path import SearchPath
from glowcfg.composition.snapshot import Snapshot
from glowcfg.composition.templates import Unresolvable, Unresolved, unresolved_in
from glowcfg.composition.tree import Version, node_at
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.origin import DEFAULT, Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, warn
from glowcfg.schema.node import MISSING, Style, TreeNode, node_of, typed_as_word
from glowcfg.schema.registry import Registry, split_key
from glowcfg.schema.secrecy import may_be_secret
from glowcfg.sources.command_line import Request, Word, read_command_line
from glowcfg.sources.given import Action, Given
from glowcfg.sources.overrides import given_by, group_choice
from glowcfg.trees import hydra_node
from glowcfg.trees.library import NO_CONFIG, TreeLibrary, TreeSearchPath
from glowcfg.trees.project import Project

_NO_ORDER = Order([], {}, {}, [])


class Tree(NamedTuple):
    """A project's settings, merged but not yet resolved."""

    #: With the `hydra` node.
    root: Version
    layers: list[Layer]
    order: Order
    #: The packages, such as `hydra.launcher`, of which a plugin would give more keys.
    plugin_packages: tuple[str, ...] = ()

    @property
    def unchosen(self) -> list[str]:
        """The groups that are still at `???`."""
        return [key for key, option in self.order.chosen.items() if option == MISSING]

    def is_plugins(self, key: str) -> bool:
        return key.startswith(tuple(f"{package}." for package in self.plugin_packages))


class TreeComposer(Composer[Config]):
    project: Project

    def __new__(cls, project: Project, program: str) -> Self:
        made = super().__new__(cls, Config, program, Registry.open(), project.folders)  # type: ignore[type-var]
        made.project = project
        return made

    def __getnewargs__(self) -> tuple[Project, str]:
        return self.project, self.program

    def config_name(self, request: Request) -> str | None:
        return request.config_name or self.project.config_name

    def search_path(self, request: Request) -> TreeSearchPath:
        """As in Hydra, the program's files hide those of a --config-dir, and these hydra.searchpath's."""
        folders, unread = [*self.folders, *request.folders], []
        for entry in self._searchpath(request, TreeSearchPath(folders, self.project.stored)):
            scheme, _, place = entry.rpartition("://")
            finder = self.project.folder_of_package
            folder: Path | None = Path(place)
            if scheme not in ("", "file"):
                folder = finder(place) if finder else None
            if folder and os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
                folders.append(folder)
            elif scheme != "structured":
                unread.append(entry)
        return TreeSearchPath(folders, self.project.stored, unread)

    def _searchpath(self, request: Request, search: TreeSearchPath) -> list[str]:
        """That of the command line, or else of the primary config. Composing reports any mistake in it."""
        typed = [word for word in request.words if word.name == "hydra.searchpath" and word.value]
        editor = self._editor(os.environ, Problems())
        editor.apply(Given("", self._primary(request, search), Action.MERGE))
        try:
            if typed:
                editor.apply(given_by(typed[0]._replace(prefix="++"), self.registry))
        except SettingsError:
            return []
        resolver = _lenient_resolver(editor.root, editor.outside)
        found = resolver.find(["hydra", "searchpath"])
        entries = found and resolver.value(*found)
        return [str(entry) for entry in entries] if isinstance(entries, list | tuple) else []

    def _primary(self, request: Request, search: TreeSearchPath) -> TreeNode:
        """The primary config's own values, if it has any for Hydra."""
        file = TreeLibrary(search, os.environ, Problems()).get(self.config_name(request) or NO_CONFIG)
        return file.body if file and file.body.child("hydra") else TreeNode({}, Style.VALUE, DEFAULT)

    def settle(self, request: Request) -> Request:
        """Spells out the aliases that, from Hydra 1.4 on, the primary config may give to overrides."""
        primary = self._primary(
            request, TreeSearchPath([*self.folders, *request.folders], self.project.stored)
        )
        aliases = (own := primary.child("hydra")) and own.child("aliases")
        listed = aliases.children() if aliases else []
        targets = {name.strip(): str(target.content) for names, target in listed for name in names.split(",")}
        return request.with_words(self._spelt_out(word, targets) for word in request.words)

    def _spelt_out(self, word: Word, targets: Mapping[str, str]) -> Word:
        name = word.name if word.style == "hydra" else word.typed[0]
        target = targets.get(name)
        if target is None or ("=" in target and word.value is not None):
            return word
        text = word.prefix + target.lstrip("+~") if word.prefix else target
        text += "" if word.value is None else f"={word.value}"
        return next(iter(read_command_line([text], self.registry).words), word)

    def is_choice(self, word: Word, search: SearchPath) -> bool:
        """As in Hydra, a folder's name means the group, unless the value is a mapping."""
        is_mapping = (word.value or "").startswith("{")
        return word.style == "hydra" and not is_mapping and search.has_group(word.name.partition("@")[0])

    def not_a_setting(self, request: Request, argument: str) -> str:
        return f"unexpected argument {abridge(repr(argument))}. An override is key=value or group=option."

    def compose(
        self,
        request: Request,
        environ: Mapping[str, str] | None = None,
        *,
        options: Iterable[str] = (),
        **about_declared_flags: bool,
    ) -> Composition[Config]:
        """What the job is given, and so without the `hydra` node. As in Hydra, a `???` may stay."""
        problems = Problems()
        tree = self.merge(request, problems, environ, options=options)
        problems.refuse()
        return Composition(self.resolve(tree, self.outside(environ)), tree.layers, [])

    def outside(self, environ: Mapping[str, str] | None = None, *, shows_secrets: bool = False) -> Outside:
        outside = Outside(
            dict(os.environ if environ is None else environ),
            {**hydra_node.RESOLVERS, **self.project.resolvers},
        )
        outside.lacks_resolvers = self.project.folder_of_package is None
        outside.withholds = None if shows_secrets else may_be_secret
        return outside

    def resolve(self, tree: Tree, outside: Outside, *, with_hydra: bool = False) -> Config:
        """A value that cannot be resolved is an Unresolved in it."""
        own = outside.fresh()
        look_up = _hydra_resolver(tree, own)
        own.resolvers = {
            **outside.resolvers,
            "hydra": look_up,
            "hydra_override_dirname": functools.partial(_override_dirname, look_up),
        }
        root = Version(tree.root, dict(tree.root.content), tree.root.source, tree.root.time, None)
        if not with_hydra:
            root.content.pop("hydra", None)
        return config_from(root, own)

    def merge(
        self,
        request: Request,
        problems: Problems,
        environ: Mapping[str, str] | None = None,
        *,
        options: Iterable[str] = (),
        needs_choices: bool = True,
    ) -> Tree:
        """Without `needs_choices`, a group may stay at `???`. `options` are the command's own, to suggest."""
        environ = os.environ if environ is None else environ
        for mistake in request.mistakes:
            problems.add(None, mistake)
        search, editor = self.search_path(request), self._editor(environ, problems)
        library, before = TreeLibrary(search, environ, problems), problems.count
        words = [word for word in request.words if _is_override(word, options, problems)]
        order = self._order(request, words, library, needs_choices)
        layers = layers_in(order, library)
        layers += [Layer(file) for path in request.files if (file := library.get(library.add(path)))]
        tree = Tree(
            editor.root, layers, order, tuple(it.package for it in layers if it.name in library.plugins)
        )
        if problems.count > before:  # every override would be refused too, for want of its file
            return tree
        for entry in search.unread:
            warn(f"hydra.searchpath names {entry}, which {_why_unread(entry, self.project)}.")
        self._apply_layers(request, layers, editor)
        for word in (word for word in words if not self.is_choice(word, search)):
            try:
                editor.apply(self._given(word, tree, search))
            except SettingsError as error:
                problems.add(None, error)
        self._fill_in(request, words, order, editor)
        return tree

    def _editor(self, environ: Mapping[str, str], problems: Problems) -> Editor:
        return Snapshot.of_defaults(self.registry, self.outside(environ)).editor(problems)

    def _order(
        self, request: Request, words: Sequence[Word], library: TreeLibrary, needs_choices: bool
    ) -> Order:
        name, search = self.config_name(request), library.search
        if name and not search.has_config(name):
            library.problems.add(None, _no_primary(name, request, search))
            return _NO_ORDER
        choices = []
        for word in (word for word in words if self.is_choice(word, search)):
            try:
                _require_text_as_option(word)
                origin = Origin("argument", abridge(word.typed[0], 200))
                choices.append(group_choice(word.name, word.value, word.prefix, origin))
            except SettingsError as error:
                library.problems.add(None, error)
        order = checked_order(library, name or NO_CONFIG, choices) or _NO_ORDER
        # A plugin's option may list groups of its own, as hydra/sweeper/optuna lists hydra/sweeper/sampler.
        inner = tuple(f"{name.rpartition('/')[0]}/" for name in library.plugins)
        unplaced = {key: chooser for key, chooser in order.unplaced.items() if not key.startswith(inner)}
        inclusions = [it for it in order.inclusions if needs_choices or not it.name.endswith(f"/{MISSING}")]
        return order._replace(inclusions=inclusions, unplaced=unplaced)

    def _apply_layers(self, request: Request, layers: Sequence[Layer], editor: Editor) -> None:
        for layer in layers:
            editor.apply(Given(layer.package, layer.file.body, Action.MERGE), layer.source)
            listed = node_at(editor.root, ["hydra", "searchpath"])
            if listed and listed.time == editor.time and layer.chain:
                editor.problems.add(listed.origin, "only the primary config may set hydra.searchpath.")
        for node, message in hydra_node.unknown_keys(editor.root.child("hydra") or editor.root.holding({})):
            editor.problems.add(node.origin, message)

    def _given(self, word: Word, tree: Tree, search: TreeSearchPath) -> Given:
        is_key = word.prefix.startswith("+") or node_at(tree.root, split_key(word.name))
        if "@" in word.name or ("/" in word.name and not is_key):
            group = word.name.partition("@")[0]
            raise SettingsError(f"there is no group {group}.{did_you_mean(group, search.groups())}")
        if not is_key and (hint := _nearest_group(word.name, tree)):
            raise SettingsError(f"there is no key or group {abridge(word.name)}.{hint}")
        given = given_by(word, self.registry)
        if (word.value or "").startswith("extend_list("):  # Hydra's grammar has this from 1.4 on
            old = node_at(tree.root, split_key(word.name))
            if old is None or type(old.content) is not list:
                raise SettingsError(f"{word.name} is no list, so it cannot be extended.")
            return given._replace(node=given.node.holding([*old.content, *given.node.content]))
        if given.action is Action.SET and tree.is_plugins(word.name):
            return given._replace(action=Action.FORCE)
        return given

    def _fill_in(self, request: Request, words: Sequence[Word], order: Order, editor: Editor) -> None:
        own = editor.root.child("hydra")
        try:
            values: Any = hydra_node.computed(
                words, order.chosen, self.config_name(request), own and own.written()
            )
        except (TypeError, KeyError):
            editor.problems.add(
                own.origin if own else None,
                "`hydra` and `hydra.job` hold Hydra's own settings, which must stay.",
            )
            return
        name = node_at(editor.root, ["hydra", "job", "name"])
        if self.project.job_name and name and name.is_missing:
            values["job"]["name"] = self.project.job_name
        editor.apply(Given("hydra", node_of(values, hydra_node.COMPUTED), Action.MERGE))


def _require_text_as_option(word: Word) -> None:
    text = word.value or ""
    if text.lower() == "null" and word.prefix != "~":
        raise SettingsError(f"Hydra takes no null for an option. To choose none, write ~{word.name}.")
    if isinstance(typed_as_word(text), int | float):
        quoted = f"{word.prefix}{word.name}='{word.value}'"
        raise SettingsError(f'Hydra takes only text for the name of an option. Write "{quoted}".')


def _is_override(word: Word, options: Iterable[str], problems: Problems) -> bool:
    if word.style in ("gflags", "flagfile"):
        option = word.typed[0].partition("=")[0]
        hint = did_you_mean(option, [*options, "--config-name", "--config-dir"])
        problems.add(
            None, f"there is no option {abridge(option)}.{hint or ' An override has no dashes: key=value.'}"
        )
    return word.style == "hydra"


def _nearest_group(name: str, tree: Tree) -> str:
    """A suggestion, unless a key at the top is as near. Then the editor makes it."""
    keys = [key for key in tree.root.members() if key not in tree.order.chosen]
    if "." in name or name in tree.order.chosen or did_you_mean(name[:100], keys):
        return ""
    return did_you_mean(name[:100], tree.order.chosen)


def _no_primary(name: str, request: Request, search: TreeSearchPath) -> str:
    file = f"{abridge(name).removesuffix('.yaml')}.yaml"
    missing = f"there is no {file} in {', '.join(map(str, search.folders))}."
    if other := search.misnamed(name):
        return missing + other
    names = search.options("") or search.names()
    hint = did_you_mean(name, names) if request.config_name else ""
    return f"{missing}{hint} --config-name takes one of {abridge(', '.join(names), 400)}."


def _why_unread(entry: str, project: Project) -> str:
    if entry.startswith("pkg://") and project.folder_of_package is None:
        return "is not read, since --tree imports nothing. Use --app, or give its folder with --config-dir"
    return "is not there" if entry.startswith("pkg://") else f"is no folder, seen from {Path.cwd()}"


def config_from(root: Version, outside: Outside) -> Config:
    """That of a tree which declares nothing."""
    resolver = _lenient_resolver(root, outside)
    values = {"": resolver.value(resolver.registry.root, root)}
    resolver.problems.refuse()
    time = max((node.time for node in root.walk() if isinstance(node, Version)), default=0)
    snapshot = Snapshot(resolver.registry, root, time, outside, values, {"": None}, resolver.readings)
    return config_of(Config, snapshot)


def _lenient_resolver(root: Version, outside: Outside) -> Resolver:
    resolver = Resolver(Registry.open(), root, outside, Problems())
    resolver.is_lenient = True
    return resolver


def _override_dirname(look_up: Callable[[str], object], options: object = None) -> object:
    if options:
        raise Unresolvable("only a running job applies the options of hydra_override_dirname.", "job")
    return look_up("job.override_dirname")


def _hydra_resolver(tree: Tree, outside: Outside) -> Callable[[str], object]:
    """`${hydra:key}`, for what is known before a job starts."""
    resolver = _lenient_resolver(tree.root, outside)

    def look_up(key: str) -> object:
        found = resolver.find(["hydra", *split_key(key)])
        if found is None and tree.is_plugins(f"hydra.{key}"):
            raise Unresolvable(f"hydra.{key} comes from a Hydra plugin.", "job")
        value = found and resolver.value(*found)
        if isinstance(value, Unresolved) and value == MISSING:
            raise Unresolvable(f"only a running job has hydra.{key}.", "job")
        if unresolved := next(unresolved_in(value), None):
            raise unresolved.cause
        return value

    return look_up
