"""Applies the sources of settings in their order of strength."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Generic, NamedTuple

from glowcfg.composition.config import C, checked_config, config_of, declaration_of, snapshot_of
from glowcfg.composition.editor import Editor
from glowcfg.composition.layers import Layer, layers_of_program
from glowcfg.composition.library import Library
from glowcfg.composition.resolvers import Outside, Resolvers
from glowcfg.composition.search_path import PRESET, SearchPath, find_in
from glowcfg.composition.snapshot import Snapshot
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, warn
from glowcfg.schema.containers import Listing, Record
from glowcfg.schema.definition import Scalar
from glowcfg.schema.registry import Registry, Section
from glowcfg.schema.words import is_bracketed
from glowcfg.sources.command_line import SOURCE_OPTIONS, Request, Word, read_command_line
from glowcfg.sources.deployment import Deployment
from glowcfg.sources.document import CONFIG_SUFFIXES, read_document
from glowcfg.sources.gflags import GflagsReader
from glowcfg.sources.given import Action, Given, GroupChoice
from glowcfg.sources.overrides import given_by, group_choice


class Composition(NamedTuple, Generic[C]):
    config: C
    #: The files that applied, weakest first.
    layers: list[Layer]
    #: The arguments that are for another parser, if there is one.
    rest: list[str]


class Composer(NamedTuple, Generic[C]):
    """Makes configurations of one kind. It holds nothing that a composition changes."""

    kind: type[C]
    program: str
    registry: Registry
    #: The program's own folders of options and presets.
    folders: tuple[Path, ...]
    #: Values that the program gives before parsing. Every source beats them.
    replacements: tuple[Given, ...] = ()
    resolvers: Resolvers = MappingProxyType({})
    deployment: Deployment = Deployment()
    #: Where relative paths start, if the program has changed its working directory since it parsed them.
    start: Path = Path()
    #: To compose again: what the interpolations learnt before, and what set_flags has set since.
    earlier: Outside | None = None
    last: tuple[Given, ...] = ()

    def defaults(self) -> C:
        """The configuration that no source has had a say in. It lacks the required flags."""
        return config_of(self.kind, Snapshot.of_defaults(self.registry))

    def search_path(self, request: Request) -> SearchPath:
        beside_files = [file.parent for file in request.files if _has_defaults_list(file)]
        return SearchPath([*request.folders, *self.folders, *beside_files], self.registry)

    def with_file(self, request: Request, path: Path) -> Request | None:
        """The request that also reads a folder of secrets or a dotenv file, if the path is one of these."""
        if self.registry.is_open or path.suffix.lower() in CONFIG_SUFFIXES:
            return None
        if path.is_dir():
            return request._replace(secrets_dir=path)
        own = self.deployment.env_file
        is_dotenv = "env" in path.name.lower().split(".") or (own and own.name == path.name)
        return request._replace(env_file=path) if is_dotenv else None

    def settle(self, request: Request) -> Request:
        """Takes `a/b=c` for a path unless `a` is a group, which only the whole line can tell."""
        search = self.search_path(request)

        def is_path(word: Word) -> bool:
            group = word.name.partition("@")[0]
            is_doubtful = word.style == "hydra" and "/" in group and not word.prefix
            outermost = group.partition("/")[0]
            is_ours = outermost == "hydra" or outermost in self.registry.groups
            return is_doubtful and not (is_ours or search.has_group(outermost) or search.has_group(group))

        return request.with_words(Word("positional", it.typed) if is_path(it) else it for it in request.words)

    def request_for(self, settings: Sequence[str]) -> Request:
        """That of a list which holds nothing but settings."""
        request = self.settle(read_command_line(settings, self.registry))
        return request.with_mistakes(self.strays(request, request.positionals))

    def from_settings(self, settings: Sequence[str], environ: Mapping[str, str] | None = None) -> C:
        request = self.request_for(settings)
        config = self.compose(request, environ).config
        if request.positionals:
            raise SettingsError(self.not_a_setting(request, request.positionals[0]))
        return config

    def strays(self, request: Request, arguments: Iterable[str]) -> list[str]:
        """Errors for arguments that nothing takes. One after an unknown flag may be its secret value."""
        after_unknown = {
            second.typed[0]
            for first, second in zip(request.words, request.words[1:], strict=False)
            if first.style == "gflags" and first.value is None and not self.registry.find(first.name)
        }
        return [
            self.not_a_setting(request, argument) for argument in arguments if argument not in after_unknown
        ]

    def not_a_setting(self, request: Request, argument: str) -> str:
        before = itertools.takewhile(lambda word: word.typed != (argument,), request.words)
        for name in (word.name or word.typed[0] for word in before):
            if self.registry.holds_secrets(name):
                return f"unexpected argument after {name}. Quote a value that has spaces."
        hint = "A setting is group=option, group.flag=value or --name=value."
        if self.registry.find(argument.strip()) or argument in self.registry.groups:
            hint = f"Write {argument.strip()}=VALUE, with no spaces."
        elif argument.endswith(CONFIG_SUFFIXES):
            hint = "A config file comes after --config."
        elif " =" in argument or argument != argument.lstrip():
            argument, hint = argument.partition("=")[0], "Write key=value, with no spaces around the key."
        return f"unexpected argument {abridge(repr(argument))}. {hint}"

    def compose(
        self,
        request: Request,
        environ: Mapping[str, str] | None = None,
        *,
        read_variables: bool = True,
        complete: bool = True,
        known_only: bool = False,
        options: Iterable[str] = (),
    ) -> Composition[C]:
        """`complete` demands the required flags. `options` are the program's own, for suggestions."""
        environ = dict(os.environ if environ is None else environ)
        request = request._replace(
            files=tuple(self.start / path for path in request.files),
            folders=tuple(self.start / path for path in request.folders),
        )
        problems, search = Problems(), self.search_path(request)
        for mistake in request.mistakes:
            problems.add(None, mistake)
        choices, deployed = self._deployment(request, read_variables).read(
            self.registry, environ, problems, search.groups, reads_variables=read_variables
        )
        chosen = {word for word in request.words if self.is_choice(word, search)}
        choices += self._choices((word for word in request.words if word in chosen), problems)
        layers = self._layers(request, choices, Library(search, self.registry, environ, problems))

        defaults = Snapshot.of_defaults(self.registry, self.earlier or Outside(environ, self.resolvers))
        editor = defaults.editor(problems)
        for given in self.replacements:
            editor.apply(given)
        for layer in layers:
            _apply_layer(layer, editor)
        for given in deployed:
            editor.apply(given)
        gflags = GflagsReader(self.registry, problems, environ, self.program, editor.apply, self.start)
        rest = self._apply_words([it for it in request.words if it not in chosen], gflags, known_only)
        if not known_only:
            gflags.refuse_unknown([*(f"--{name.replace('_', '-')}" for name in SOURCE_OPTIONS), *options])
        for given in self.last:
            editor.apply(given)

        config = checked_config(self.kind, defaults.edited(editor), problems, complete=complete)
        problems.refuse()
        _warn_of_undone_values(snapshot_of(config), layers)
        return Composition(config, layers, rest)

    def _deployment(self, request: Request, reads_own: bool) -> Deployment:
        own = self.deployment if reads_own else Deployment()
        named = Deployment(request.secrets_dir or own.secrets_dir, request.env_file or own.env_file)
        return named.within(self.start)

    def is_choice(self, word: Word, search: SearchPath) -> bool:
        """As in Hydra, a folder's name means the group, unless the value is a mapping."""
        group, text = word.name.partition("@")[0], word.value or ""
        if word.style != "hydra" or text.startswith("{") or not search.has_group(group):
            return False
        if text.startswith("${"):
            return False
        flag = self.registry.find(word.name)
        if flag and isinstance(flag.type, Record) and flag.type.nullable and text.lower() == "null":
            return False
        is_value = is_bracketed(text) and not all(
            search.find(f"{group}/{it.strip()}") for it in text[1:-1].split(",")
        )
        return not (flag and is_value)

    def _choices(self, words: Iterable[Word], problems: Problems) -> list[GroupChoice]:
        choices = []
        for word in words:
            try:
                origin = Origin("argument", abridge(word.typed[0].partition(":")[0], 200))
                choices.append(group_choice(word.name, word.value, word.prefix, origin))
            except SettingsError as error:
                problems.add(None, error)
        return choices

    def _layers(self, request: Request, choices: list[GroupChoice], library: Library) -> list[Layer]:
        name, search = request.config_name, library.search
        if name and search.find(name) is None:
            hint = did_you_mean(name, search.options(""))
            folders = ", ".join(map(str, search.folders)) or "any folder"
            library.problems.add(
                None, f"there is no config {name} in {folders}.{hint} --config-dir adds a folder."
            )
            return []
        # As in Hydra, a config.yaml in a --config-dir does not replace the program's own unless it is named.
        own = (find_in(folder, "config") for folder in self.folders)
        primary = search.find(name) if name else next(filter(None, own), None)
        return layers_of_program(library, primary, choices, request.files)

    def _apply_words(self, words: Sequence[Word], gflags: GflagsReader, known_only: bool) -> list[str]:
        """Applies the command line from left to right, and returns what it leaves for another parser."""
        rest: list[str] = []
        for word in words:
            if word.style in ("gflags", "flagfile"):
                before = len(gflags.unknown)
                gflags.apply(word)
                rest += [argument for unknown, _ in gflags.unknown[before:] for argument in unknown.typed]
            elif word.style == "positional" or (known_only and not self._is_ours(word)):
                rest += word.typed
            else:
                try:
                    gflags.give(self._given_by(word))
                except SettingsError as error:
                    gflags.problems.add(None, error)
        if any(gflags.is_forgiven(word) for word, _ in gflags.unknown):
            rest.insert(0, f"--undefok={','.join(sorted(gflags.forgiven))}")
        return rest

    def _is_ours(self, word: Word) -> bool:
        group = word.name.rpartition(".")[0]
        return bool(self.registry.locate(word.name) or (group and group in self.registry.groups))

    def _given_by(self, word: Word) -> Given:
        if word.name.partition(".")[0].partition("/")[0] == "hydra":
            raise SettingsError(f"{word.name} has no effect: Hydra only composes the settings here.")
        if "/" in word.name and not self._is_ours(word):
            folders = [group.replace(".", "/") for group in self.registry.groups]
            hint = did_you_mean(word.name[:100], folders) or " If it is a path, put -- before it."
            raise SettingsError(f"there is no group {abridge(word.name)}.{hint}")
        if not self._is_ours(word) and word.name.isidentifier():
            groups = filter(None, [*self.registry.groups, PRESET])
            unknown = self.registry.unknown(word.name, groups).replace("flag", "flag or group", 1)
            hint = " --config-dir adds a folder of your own groups." if word.prefix == "+" else ""
            raise SettingsError(unknown + hint)
        return given_by(word, self.registry)


def composer_for(kind: type[C], program: str) -> Composer[C]:
    """That of a class's own flags and folders."""
    declaration = declaration_of(kind)
    return Composer(kind, program, declaration.registry, declaration.folders)


def _has_defaults_list(path: Path) -> bool:
    try:
        return path.is_file() and "defaults" in read_document(path).entries  # a pipe can only be read once
    except (SettingsError, OSError):
        return False  # composing will report it


def _apply_layer(layer: Layer, editor: Editor) -> None:
    body = layer.file.body
    keys = [(layer.package or name, node) for name, node in body.children()]
    acted_on = [node for key, node in keys if key.partition(".")[0] == "hydra"]
    if acted_on:
        origin = layer.source.at(acted_on[0].line)
        editor.problems.add(origin, "a file cannot hold `hydra` keys, since they can run code. Remove it.")
    elif body.content or not isinstance(editor.registry.holder_of(layer.package).type, Section):
        editor.apply(Given(layer.package, body, Action.MERGE), layer.source)


def _warn_of_undone_values(snapshot: Snapshot, layers: Sequence[Layer]) -> None:
    """Warns where a typed option is undone, and where a file's own value loses to an option that it lists.

    A preset is there to be adjusted, so only a variable that undoes one is worth a warning. An argument
    beside an option adjusts it too, unless it brings back the flag's default.
    """
    typed = {layer.choice for layer in layers if layer.typed}
    listed_in = {
        layer.choice: layer.chain[-1].rpartition(":")[0]
        for layer in layers
        if layer.kind == "option" and layer.chain
    }
    if not typed and not listed_in:
        return
    for key in snapshot.given:
        flag = snapshot.registry.flags[key]
        if not isinstance(flag.type, Scalar | Listing):
            continue
        *weaker, winner = snapshot.history(flag, snapshot.value_of(flag))
        if weaker and winner.origin.kind == "argument" and winner.value != weaker[0].value:
            continue
        kinds = ("option", "preset") if winner.origin.kind == "environment" else ("option",)
        by_kind = {
            it.origin.kind: it
            for it in [*weaker, winner]
            if it.origin.source in typed and it.origin.kind in kinds
        }
        undone = [(it.origin.source, it.value) for it in by_kind.values()]
        if weaker and winner.origin.kind == "option" and (lister := listed_in.get(winner.origin.source)):
            place = weaker[-1].origin.detail or weaker[-1].origin.source
            if lister.startswith(place.rpartition(":")[0] + ":") and weaker[-1].origin.kind != "default":
                undone.append((f"{place}, under a `_self_` that is not last,", weaker[-1].value))
        for loser, value in undone:
            if value != winner.value:
                warn(
                    f"{loser} sets {key} to {flag.show(value)}, but {winner.origin} is stronger and makes it "
                    f"{flag.show(winner.value)}."
                )
