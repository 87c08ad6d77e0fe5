"""Applies the sources of settings in their order of strength."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from glowcfg.composition.command_line import SOURCE_OPTIONS, CommandLine, Word, read_command_line
from glowcfg.composition.config_file import Layer, apply_layer, has_defaults_list
from glowcfg.composition.environment import apply_environment
from glowcfg.composition.folders import SearchPath
from glowcfg.composition.gflags_style import GflagsReader
from glowcfg.composition.hydra_style import apply_hydra_word
from glowcfg.composition.layers import Library, plan_layers
from glowcfg.composition.ledger import Ledger
from glowcfg.errors import SettingsError
from glowcfg.flags.config import Config
from glowcfg.flags.registry import Registry
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, warn

C = TypeVar("C", bound=Config)


class Replacement(NamedTuple):
    """Values that a program gives before parsing, by any name. Every source beats them."""

    values: Mapping[str, object]
    origin: Origin


class Composition(NamedTuple, Generic[C]):
    config: C
    #: The files that applied, weakest first.
    layers: list[Layer]
    #: The arguments that are for another parser, if there is one.
    rest: list[str]


class Composer(Generic[C]):
    """Makes configurations of one kind. It holds nothing that a composition changes."""

    def __init__(
        self,
        kind: type[C],
        program: str,
        registry: Registry | None = None,
        folders: Sequence[Path] = (),
        replacements: Sequence[Replacement] = (),
    ) -> None:
        self.kind, self.program, self.replacements = kind, program, replacements
        self.registry = registry or kind._declared
        self.folders = (*folders, *kind._folders)

    def search_path(self, line: CommandLine) -> SearchPath:
        beside_files = [file.parent for file in line.files if has_defaults_list(file)]
        return SearchPath([*line.folders, *self.folders, *beside_files], self.registry.groups)

    def settle(self, line: CommandLine) -> CommandLine:
        """Takes `a/b=c` for a path unless `a/b` is a group, which only the whole line can tell."""
        search = self.search_path(line)
        for number, word in enumerate(line.words):
            group = word.name.partition("@")[0]
            is_doubtful = word.style == "hydra" and "/" in group and not word.prefix
            if is_doubtful and not (group.startswith("hydra/") or search.has_group(group)):
                line.words[number] = Word("positional", word.typed)
        return line

    def from_settings(self, settings: Sequence[str], environ: Mapping[str, str] | None = None) -> C:
        """The configuration for a list that holds nothing but settings."""
        line = self.settle(read_command_line(settings, self.registry))
        line.mistakes += self.strays(line, line.positionals)
        config = self.compose(line, environ).config
        if line.positionals:
            raise SettingsError(self.not_a_setting(line, line.positionals[0]))
        return config

    def strays(self, line: CommandLine, arguments: Iterable[str]) -> list[str]:
        """Refusals of arguments that nothing takes. One after an unknown flag may be its secret value."""
        after_unknown = {
            second.typed[0]
            for first, second in zip(line.words, line.words[1:], strict=False)
            if first.style == "gflags" and first.value is None and not self.registry.find(first.name)
        }
        return [self.not_a_setting(line, argument) for argument in arguments if argument not in after_unknown]

    def not_a_setting(self, line: CommandLine, argument: str) -> str:
        before = itertools.takewhile(lambda word: word.typed != (argument,), line.words)
        for definition in filter(None, (self.registry.find(word.name or word.typed[0]) for word in before)):
            if definition.secret:
                return f"unexpected argument after {definition.key}. Quote a value that has spaces."
        hint = "A setting is group=option, group.flag=value or --name=value."
        if self.registry.find(argument.strip()) or argument in self.registry.groups:
            hint = f"Write {argument.strip()}=VALUE, with no spaces."
        elif argument.endswith((".yaml", ".yml", ".json")):
            hint = "A config file comes after --config."
        elif " =" in argument or argument != argument.lstrip():
            argument, hint = argument.partition("=")[0], "Write key=value, with no spaces around the key."
        return f"unexpected argument {abridge(repr(argument))}. {hint}"

    def compose(
        self,
        line: CommandLine,
        environ: Mapping[str, str] | None = None,
        *,
        read_variables: bool = True,
        complete: bool = True,
        known_only: bool = False,
        options: Iterable[str] = (),
    ) -> Composition[C]:
        """`complete` demands the required flags. `options` are the program's own, for suggestions."""
        environ = dict(os.environ if environ is None else environ)
        problems, search = Problems(), self.search_path(line)
        for mistake in line.mistakes:
            problems.add(None, mistake)
        ledger = Ledger(self.registry, problems)
        for values, origin in self.replacements:
            for key, value in self.registry.convert(values, origin, problems).items():
                ledger.record(self.registry.flags[key], value, origin)

        choices = [word for word in line.words if self._is_choice(word, search)]
        layers = plan_layers(
            line, choices, self.folders, Library(search, line.files, self.registry, problems)
        )
        for layer in layers:
            apply_layer(layer, ledger)
        if read_variables:
            apply_environment(environ, ledger)
        chosen = set(choices)
        gflags = GflagsReader(ledger, environ, self.program)
        rest = self._apply_words([it for it in line.words if it not in chosen], gflags, known_only)
        if not known_only:
            gflags.refuse_unknown([*(f"--{name.replace('_', '-')}" for name in SOURCE_OPTIONS), *options])

        config = self.kind._assemble(self.registry, ledger.close(environ))
        config._check(problems, complete)
        problems.refuse()
        _warn_of_undone_options(config, layers)
        return Composition(config, layers, rest)

    def _is_choice(self, word: Word, search: SearchPath) -> bool:
        if word.style != "hydra" or word.name in search.standing_groups:
            return word.style == "hydra"
        return not self.registry.find(word.name) and search.has_group(word.name.partition("@")[0])

    def _no_flag_or_group(self, word: Word) -> str:
        groups = filter(None, [*self.registry.groups, "preset"])
        refusal = self.registry.unknown(word.name, groups).replace("flag", "flag or group", 1)
        return refusal + " --config-dir adds a folder of your own groups." * (word.prefix == "+")

    def _apply_words(self, words: Sequence[Word], gflags: GflagsReader, known_only: bool) -> list[str]:
        """Applies the command line from left to right, and returns what it leaves for another parser."""
        rest: list[str] = []
        for word in words:
            is_ours = (
                self.registry.find(word.name)
                or (word.name.rpartition(".")[0] or None) in self.registry.groups
            )
            if word.style in ("gflags", "flagfile"):
                before = len(gflags.unknown)
                gflags.apply(word)
                rest += [argument for unknown, _ in gflags.unknown[before:] for argument in unknown.typed]
            elif word.style == "positional" or (known_only and not is_ours):
                rest += word.typed
            elif word.name.partition(".")[0].partition("/")[0] == "hydra":
                gflags.problems.add(
                    None, f"{word.name} has no effect: Hydra only composes the settings here."
                )
            elif not is_ours and word.name.isidentifier():
                gflags.problems.add(None, self._no_flag_or_group(word))
            else:
                apply_hydra_word(word, gflags.ledger)
        if any(gflags.is_forgiven(word) for word, _ in gflags.unknown):
            rest.insert(0, f"--undefok={','.join(sorted(gflags.forgiven))}")
        return rest


def _warn_of_undone_options(config: Config, layers: Sequence[Layer]) -> None:
    """A preset is there to be adjusted, so only a variable that undoes one is worth a warning."""
    typed = {layer.choice for layer in layers if layer.typed}
    for key, history in config._history.items() if typed else ():
        winner = history[-1]
        chosen = [
            it for it in history if it.origin.kind in ("option", "preset") and it.origin.source in typed
        ]
        for kind in ("option", "preset") if winner.origin.kind == "environment" else ("option",):
            last = [entry for entry in chosen if entry.origin.kind == kind][-1:]
            if last and last[0].value != winner.value:
                show = config._registry.flags[key].show
                warn(
                    f"{last[0].origin.source} sets {key} to {show(last[0].value)}, but {winner.origin} is "
                    f"stronger and makes it {show(winner.value)}."
                )
