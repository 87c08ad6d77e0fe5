"""Sorts a command line into settings, options and positional arguments. It converts no value."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from glowcfg.files import user_path
from glowcfg.schema.definition import Definition
from glowcfg.schema.registry import Registry
from glowcfg.schema.scalars import Boolean
from glowcfg.sources.document import CONFIG_SUFFIXES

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

_HYDRA_SETTING = re.compile(r"(\+\+|\+|~)?((?:[^\W\d]|\$)[\w./@$\[\]-]*)(?:=(.*))?", re.DOTALL)
_NEARLY_A_SETTING = re.compile(r"\s*[+~]*([\w.\[\]-]+?)\s*(?:[+-]?=|:)")
_BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "0", "1")


class Word(NamedTuple):
    """One argument, or an option together with its value."""

    style: Literal["positional", "hydra", "gflags", "flagfile"]
    typed: tuple[str, ...]
    name: str = ""
    value: str | None = None
    #: Hydra's `+`, `++` or `~`.
    prefix: str = ""


class Request(NamedTuple):
    """What a command line asks for.

    Sweeps, `diff` and `replay` make their own, and vary them with `_replace`.
    """

    words: tuple[Word, ...] = ()
    command: str | None = None
    #: The program's own options as `--name` or `--name=value`.
    options: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    #: Where to look for options and presets, the strongest first.
    folders: tuple[Path, ...] = ()
    config_name: str | None = None
    #: What is wrong with the line itself. Composing reports these together with its own.
    mistakes: tuple[str, ...] = ()
    #: A dotenv file and a folder of secrets to read in place of the program's own.
    env_file: Path | None = None
    secrets_dir: Path | None = None

    @property
    def positionals(self) -> list[str]:
        arguments = [word.typed[0] for word in self.words if word.style == "positional"]
        if "--" in arguments:
            arguments.remove("--")
        return arguments

    def with_words(self, words: Iterable[Word]) -> "Request":
        return self._replace(words=tuple(words))

    def with_mistakes(self, mistakes: Iterable[str]) -> "Request":
        return self._replace(mistakes=(*self.mistakes, *mistakes))


def hydra_word(key: str, value: str, prefix: str = "") -> Word:
    return Word("hydra", (f"{prefix}{key}={value}",), key, value, prefix)


def mentions_secret(text: str, registry: Registry) -> bool:
    """Whether text that was taken for a value holds a setting of a secret, and so must not be quoted."""
    names = re.findall(r"(?:^|\s)(?:--?([\w.-]+)|\+*([\w.\[\]-]+)=)", text)
    return any(registry.holds_secrets(dashed or key) for dashed, key in names)


def gflags_word(argument: str) -> Word:
    name, equals, value = argument.removeprefix("-").removeprefix("-").partition("=")
    return Word("gflags", (argument,), name, value if equals else None)


def negated(name: str, registry: Registry) -> Definition | None:
    """The flag that `--noNAME` or `--no-NAME` means, unless a flag has that very name."""
    if not name.startswith("no") or registry.find_with_fields(name):
        return None
    return registry.find_with_fields(name[2:].removeprefix("-").removeprefix("_"))


def is_within_flag(name: str, registry: Registry) -> bool:
    """Whether a name such as `db.labels.team` goes on into a flag's value."""
    found = None if registry.is_open else registry.locate(name)
    return bool(found and found[1])


def read_command_line(
    arguments: Sequence[str],
    registry: Registry,
    options: Options | None = None,
    commands: Mapping[str, Options] | None = None,
    *,
    is_shared: bool = False,
) -> Request:
    """The first positional argument may name one of `commands`, whose options count from there on.

    A line that `is_shared` with another parser may hold that parser's own `--config`.
    """
    is_list = isinstance(arguments, Sequence) and not isinstance(arguments, str)
    if not is_list or not all(isinstance(argument, str) for argument in arguments):
        raise TypeError('expected a list of settings, such as ["fp16=clip", "generic.num_devices=2"]')
    reader = _LineReader(arguments, registry, options or {}, commands or {})
    reader.is_shared = is_shared
    return reader.read()


class _LineReader:
    is_shared = False

    def __init__(
        self, arguments: Sequence[str], registry: Registry, options: Options, commands: Mapping[str, Options]
    ) -> None:
        self.waiting = list(reversed(arguments))
        self.registry, self.options, self.commands = registry, options, commands
        self.command_options: Options = {}
        self.command: str | None = None
        self.config_name: str | None = None
        self.words: list[Word] = []
        self.given_options: list[str] = []
        self.files: list[Path] = []
        self.folders: list[Path] = []
        self.mistakes: list[str] = []

    def read(self) -> Request:
        for argument in self.remaining():
            setting = _HYDRA_SETTING.fullmatch(argument)
            if argument == "--":
                self.words += [Word("positional", (rest,)) for rest in (argument, *self.remaining())]
            elif re.match(r"--.|-[^\d.-]", argument):
                self.dashed(gflags_word(argument))
            elif setting and self.is_setting(setting):
                self.add(Word("hydra", (argument,), setting[2], setting[3], setting[1] or ""))
            elif argument in self.commands:
                self.command, self.command_options, self.commands = argument, self.commands[argument], {}
            else:
                self.positional(argument)
        return Request(
            tuple(self.words),
            self.command,
            tuple(self.given_options),
            tuple(self.files),
            tuple(self.folders),
            self.config_name,
            tuple(self.mistakes),
        )

    def add(self, word: Word) -> None:
        if (
            word.value
            and mentions_secret(word.value, self.registry)
            and not self.registry.holds_secrets(word.name)
        ):
            self.mistakes.append(f"{word.name} lacks a value of its own: what follows it sets a secret.")
        else:
            self.words.append(word)

    def positional(self, argument: str) -> None:
        self.commands = {}
        near = _NEARLY_A_SETTING.match(argument)
        found = near and not self.registry.is_open and self.registry.locate(near[1])
        if near and found and found[0].key in self.registry.flags and not os.path.exists(argument):  # noqa: PTH110
            self.mistakes.append(
                f"an argument starts with the flag {near[1]}, but is no setting. Write {near[1]}=VALUE, "
                "with no spaces, or put -- before it."
            )
        else:
            self.words.append(Word("positional", (argument,)))

    def remaining(self) -> Iterator[str]:
        while self.waiting:
            yield self.waiting.pop()

    def is_setting(self, setting: re.Match[str]) -> bool:
        prefix, name, value = setting.groups()
        if value is None:
            return prefix == "~"
        if prefix or self.registry.locate(name) or name == "preset":
            return True
        return not os.path.exists(setting[0])  # noqa: PTH110 (Path.exists raises on a name that is too long)

    def dashed(self, word: Word) -> None:
        """A command's option hides a flag of the same name, and a flag hides any other option."""
        option, plain_name = word.typed[0].partition("=")[0], word.name.replace("-", "_")
        definition = self.registry.find_with_fields(word.name)
        if option in self.command_options:
            self.own_option(option, word, self.command_options[option])
        elif definition and isinstance(definition.type, Boolean):
            self.boolean(word)
        elif definition or plain_name in DIRECTIVES or is_within_flag(word.name, self.registry):
            for whole in self.with_value(word):
                self.add(whole)
        elif plain_name == "config" and self.is_shared and not self.names_config_file(word):
            self.words.append(word)
            self.commands = {}
        elif plain_name in SOURCE_OPTIONS:
            for whole in self.with_value(word):
                self.source(SOURCE_OPTIONS[plain_name], option, whole.value or "")
        elif option in self.options:
            self.own_option(option, word, self.options[option])
        else:
            self.words.append(word)
            opposite = negated(word.name, self.registry)
            if word.value is None and not (opposite and isinstance(opposite.type, Boolean)):
                self.commands = {}  # what follows may be this unknown option's value

    def names_config_file(self, word: Word) -> bool:
        following = self.waiting[-1] if self.waiting else ""
        name = following if word.value is None else word.value
        return name.lower().endswith(CONFIG_SUFFIXES) or name.startswith(("/dev/", "/proc/"))

    def boolean(self, word: Word) -> None:
        following = self.waiting[-1] if self.waiting else ""
        if word.value is None and following.lower() in _BOOLEAN_WORDS:
            flag = word.typed[0]
            self.mistakes.append(
                f"{flag} takes no separate value. Write {flag}={self.waiting.pop()}, or put -- before an "
                "argument that is not its value."
            )
        else:
            self.add(word)

    def with_value(self, word: Word) -> list[Word]:
        if word.value is not None:
            return [word]
        if not self.waiting:
            self.mistakes.append(f"{word.typed[0]} needs a value, as in {word.typed[0]}=VALUE.")
            return []
        value = self.waiting.pop()
        return [word._replace(typed=(*word.typed, value), value=value)]

    def own_option(self, option: str, word: Word, takes: bool | tuple[str, ...]) -> None:
        follows = isinstance(takes, tuple) and self.waiting and self.waiting[-1] in takes
        for whole in self.with_value(word) if takes is True or follows else [word]:
            self.given_options.append(option if whole.value is None else f"{option}={whole.value}")

    def source(self, kind: str, option: str, value: str) -> None:
        if not value:
            self.mistakes.append(f"{option} is empty, but needs a {kind}.")
        elif kind == "name":
            self.config_name = value
        elif kind == "file":
            self.files.append(user_path(value))
        elif not os.path.isdir(user_path(value)):  # noqa: PTH112
            self.mistakes.append(f"{option} needs a folder, but {value} is none.")
        else:
            self.folders.insert(0, user_path(value))
            if kind == "root" and self.config_name is None:
                self.config_name = "config"
