"""Sorts a command line into settings, options and positional arguments. It converts no value."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from glowcfg.files import user_path
from glowcfg.flags.definition import Definition
from glowcfg.flags.registry import Registry
from glowcfg.flags.types import Boolean
from glowcfg.problems import warn

#: A program's own options, each with whether it takes a value, or with the words that may follow it.
Options = Mapping[str, bool | tuple[str, ...]]

#: gflags' own flags. Each takes a list.
DIRECTIVES = ("flagfile", "fromenv", "tryfromenv", "undefok")
SOURCE_OPTIONS = {
    "config": "file",
    "config_file": "file",
    "config_dir": "folder",
    "cd": "folder",
    "config_name": "name",
    "cn": "name",
    "config_path": "root",
    "cp": "root",
}

_HYDRA_SETTING = re.compile(r"(\+\+|\+|~)?([^\W\d][\w./@-]*)(?:=(.*))?", re.DOTALL)


class Word(NamedTuple):
    """One argument, or an option together with its value."""

    style: Literal["positional", "hydra", "gflags", "flagfile"]
    typed: tuple[str, ...]
    name: str = ""
    value: str | None = None
    #: Hydra's `+`, `++` or `~`.
    prefix: str = ""


class CommandLine:
    def __init__(self) -> None:
        self.words: list[Word] = []
        self.command: str | None = None
        #: The program's own options as `--name` or `--name=value`.
        self.options: list[str] = []
        self.files: list[Path] = []
        self.folders: list[Path] = []
        self.config_name: str | None = None
        self.mistakes: list[str] = []

    @property
    def positionals(self) -> list[str]:
        arguments = [word.typed[0] for word in self.words if word.style == "positional"]
        if "--" in arguments:
            arguments.remove("--")
        return arguments

    def copy(self) -> "CommandLine":
        twin = CommandLine()
        vars(twin).update({name: [*it] if isinstance(it, list) else it for name, it in vars(self).items()})
        return twin


def gflags_word(argument: str) -> Word:
    name, equals, value = argument.removeprefix("-").removeprefix("-").partition("=")
    return Word("gflags", (argument,), name, value if equals else None)


def negated(name: str, registry: Registry) -> Definition | None:
    """The flag that `--noNAME` means, unless a flag has that very name."""
    return registry.find(name[2:]) if name.startswith("no") and not registry.find(name) else None


def read_command_line(
    arguments: Sequence[str],
    registry: Registry,
    options: Options | None = None,
    commands: Mapping[str, Options] | None = None,
) -> CommandLine:
    """The first positional argument may name one of `commands`, whose options count from there on."""
    is_list = isinstance(arguments, Sequence) and not isinstance(arguments, str)
    if not is_list or not all(isinstance(argument, str) for argument in arguments):
        raise TypeError('expected a list of settings, such as ["fp16=clip", "generic.num_devices=2"]')
    return _Reader(arguments, registry, options or {}, commands or {}).read()


class _Reader:
    def __init__(
        self, arguments: Sequence[str], registry: Registry, options: Options, commands: Mapping[str, Options]
    ) -> None:
        self.waiting = list(reversed(arguments))
        self.registry, self.options, self.commands = registry, options, commands
        self.command_options: Options = {}
        self.line = CommandLine()

    def read(self) -> CommandLine:
        for argument in self.remaining():
            setting = _HYDRA_SETTING.fullmatch(argument)
            if argument == "--":
                self.line.words += [Word("positional", (rest,)) for rest in (argument, *self.remaining())]
            elif re.match(r"--.|-[^\d.-]", argument):
                self.dashed(gflags_word(argument))
            elif setting and self.is_setting(setting):
                self.line.words.append(Word("hydra", (argument,), setting[2], setting[3], setting[1] or ""))
            elif argument in self.commands:
                self.line.command, self.command_options, self.commands = argument, self.commands[argument], {}
            else:
                self.line.words.append(Word("positional", (argument,)))
                self.commands = {}
        return self.line

    def remaining(self) -> Iterator[str]:
        while self.waiting:
            yield self.waiting.pop()

    def is_setting(self, setting: re.Match[str]) -> bool:
        prefix, name, value = setting.groups()
        if value is None:
            return prefix == "~"
        if prefix or self.registry.find(name) or name in self.registry.groups or name == "preset":
            return True
        return not os.path.exists(setting[0])  # noqa: PTH110 (Path.exists raises on a name that is too long)

    def dashed(self, word: Word) -> None:
        """A command's option hides a flag of the same name, and a flag hides any other option."""
        option, plain_name = word.typed[0].partition("=")[0], word.name.replace("-", "_")
        definition = self.registry.find(word.name)
        if option in self.command_options:
            self.own_option(option, word, self.command_options[option])
        elif definition and isinstance(definition.type, Boolean):
            self.boolean(word)
        elif definition or plain_name in DIRECTIVES:
            self.line.words += self.with_value(word)
        elif plain_name in SOURCE_OPTIONS:
            for whole in self.with_value(word):
                self.source(SOURCE_OPTIONS[plain_name], option, whole.value or "")
        elif option in self.options:
            self.own_option(option, word, self.options[option])
        else:
            self.line.words.append(word)
            opposite = negated(word.name, self.registry)
            if word.value is None and not (opposite and isinstance(opposite.type, Boolean)):
                self.commands = {}  # what follows may be this unknown option's value

    def boolean(self, word: Word) -> None:
        following = self.waiting[-1] if self.waiting else ""
        if word.value is None and following.lower() in ("true", "false", "yes", "no", "on", "off", "0", "1"):
            flag = word.typed[0]
            warn(f"{flag} is true, and {following} is a separate argument. Did you mean {flag}={following}?")
        self.line.words.append(word)

    def with_value(self, word: Word) -> list[Word]:
        if word.value is not None:
            return [word]
        if not self.waiting:
            self.line.mistakes.append(f"{word.typed[0]} needs a value, as in {word.typed[0]}=VALUE.")
            return []
        value = self.waiting.pop()
        return [word._replace(typed=(*word.typed, value), value=value)]

    def own_option(self, option: str, word: Word, takes: bool | tuple[str, ...]) -> None:
        follows = isinstance(takes, tuple) and self.waiting and self.waiting[-1] in takes
        for whole in self.with_value(word) if takes is True or follows else [word]:
            self.line.options.append(option if whole.value is None else f"{option}={whole.value}")

    def source(self, kind: str, option: str, value: str) -> None:
        if not value:
            self.line.mistakes.append(f"{option} is empty, but needs a {kind}.")
        elif kind == "name":
            self.line.config_name = value
        elif kind == "file":
            self.line.files.append(user_path(value))
        elif not os.path.isdir(user_path(value)):  # noqa: PTH112
            self.line.mistakes.append(f"{option} needs a folder, but {value} is none.")
        else:
            self.line.folders.insert(0, user_path(value))
            if kind == "root" and self.line.config_name is None:
                self.line.config_name = "config"
