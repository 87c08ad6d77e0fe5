"""Resolves `${...}` once every source has been read.

The grammar is OmegaConf's. The look-ups are ours, so that a bomb is counted before it is expanded, and so
that no resolver which the surrounding program registered can be called from a file.
"""

import itertools
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from omegaconf import errors, grammar_parser, grammar_visitor

from glowcfg.composition.ledger import Ledger, Template, checked
from glowcfg.errors import SettingsError
from glowcfg.flags.definition import REQUIRED, Definition
from glowcfg.flags.textfile import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from glowcfg.origin import Assignment

#: OmegaConf's parser reads only some tens of thousands of characters a second.
MAX_CHARACTERS = 32_768
_ABSENT = object()


class _Resolved(NamedTuple):
    entry: Assignment
    #: How many values went into it.
    size: int = 1


class _AlreadyReported(Exception):
    """The flag that an interpolation refers to has a mistake of its own."""


def resolve_all(ledger: Ledger, environ: Mapping[str, str]) -> None:
    """Replaces each Template in the ledger. As in Hydra, one that was overridden need not resolve."""
    resolver = _Resolver(ledger, environ)
    for key in ledger.entries:
        resolver.final(ledger.registry.flags[key])
    for key, entries in ledger.entries.items():
        definition, settled = ledger.registry.flags[key], []
        for entry in entries[:-1]:
            try:
                settled.append(resolver.resolve(definition, entry).entry)
            except (SettingsError, _AlreadyReported):
                continue
        entries[:] = [*settled, resolver.final(definition).entry]


class _Resolver:
    def __init__(self, ledger: Ledger, environ: Mapping[str, str]) -> None:
        self.ledger, self.environ = ledger, environ
        self.finals: dict[str, _Resolved] = {}
        self.chain: list[str] = []
        self.characters = 0
        self.now = time.localtime()

    def final(self, definition: Definition) -> _Resolved:
        key = definition.key
        if key in self.chain:
            raise SettingsError(f"the interpolations form a cycle: {' -> '.join([*self.chain, key])}.")
        if len(self.chain) > MAX_DEPTH:
            raise SettingsError(f"the interpolations are over the limit of {MAX_DEPTH} levels of nesting.")
        if key not in self.finals:
            entry = self.ledger.entries[key][-1]
            self.chain.append(key)
            try:
                self.finals[key] = self.resolve(definition, entry)
            except (SettingsError, _AlreadyReported) as error:
                if isinstance(error, SettingsError):
                    named = str(error).startswith(key)
                    self.ledger.problems.add(entry.origin, error if named else f"{key}: {error}")
                self.finals[key] = _Resolved(entry._replace(value=REQUIRED))
            self.chain.pop()
        return self.finals[key]

    def resolve(self, definition: Definition, entry: Assignment) -> _Resolved:
        if not isinstance(entry.value, Template):
            return _Resolved(entry)
        expansion, given = _Expansion(self, definition), entry.value.given
        value = expansion.expand(given) if isinstance(given, str) else [expansion.expand(it) for it in given]
        detail = ", ".join(filter(None, [entry.origin.detail, *dict.fromkeys(expansion.sources)]))
        origin = entry.origin._replace(detail=detail)
        try:
            return _Resolved(Assignment(origin, checked(definition, value, origin)), expansion.size)
        except SettingsError as error:
            sources = ", ".join(dict.fromkeys(expansion.sources))
            raise SettingsError(f"{error} The value is {sources}." if sources else str(error)) from None


class _Expansion:
    """The expansion of one flag's value."""

    def __init__(self, resolver: _Resolver, definition: Definition) -> None:
        self.resolver, self.definition = resolver, definition
        self.sources: list[str] = []
        self.size, self.length = 1, 0

    def expand(self, text: str) -> object:
        if "${" not in text:
            return text
        self.resolver.characters += len(text)
        if self.resolver.characters > MAX_CHARACTERS:
            raise SettingsError(f"over the limit of {MAX_CHARACTERS:,} characters in values that hold `${{`.")
        steps = ((character in "{[") - (character in "}]") for character in text)
        too_deep = SettingsError(f"the interpolation is over the limit of {MAX_DEPTH} levels of nesting.")
        if max(itertools.accumulate(steps)) > MAX_DEPTH:
            raise too_deep
        reference: Any = self.reference
        try:
            return grammar_visitor.GrammarVisitor(reference, self.call, memo=None).visit(
                grammar_parser.parse(text)
            )
        except RecursionError:
            raise too_deep from None
        except errors.OmegaConfBaseException as error:
            cause = "" if self.definition.secret else f" ({error})"
            raise SettingsError(f"not a valid interpolation{cause}. Write \\${{ for a plain ${{.") from None

    def reference(self, name: str, memo: object = None, default: object = _ABSENT) -> object:
        ledger = self.resolver.ledger
        sibling = name.startswith(".") and not name.startswith("..") and self.definition.group
        target = ledger.registry.find(self.definition.group + name if sibling else name.lstrip("."))
        if target is None or target.key not in ledger.registry.flags:
            if default is not _ABSENT:
                return default
            if self.definition.secret:
                raise SettingsError("its interpolation names no flag. Write \\${ for a plain ${.")
            unknown = ledger.registry.unknown(name, suggest=ledger.problems.are_few)
            variable = f" For the environment variable, write ${{oc.env:{name}}}." if name.isupper() else ""
            raise SettingsError(f"cannot resolve ${{{name}}}: {unknown}{variable}")
        if target.secret and not self.definition.secret:
            raise SettingsError(f"it is no secret, so it cannot take the value of the secret {target.key}.")
        value, size = target.default, 1
        if target.key in ledger.entries:
            entry, size = self.resolver.final(target)
            if (value := entry.value) is REQUIRED:
                raise _AlreadyReported
        if value is REQUIRED:
            raise SettingsError(f"cannot resolve ${{{name}}}, which has no value.")
        self.sources.append(f"from {target.key}")
        if isinstance(value, tuple) and target.type.name == self.definition.type.name:
            self.count(target.type.text(value), size)
            return _Items(value, target.type.text(value))
        return None if value is None else self.count(target.type.text(value), size)

    def call(self, name: str, args: tuple[object, ...], args_str: tuple[str, ...]) -> object:
        # OmegaConf has typed these, which turns 1.10 into 1.1.
        given = [text if isinstance(it, int | float) else it for it, text in zip(args, args_str, strict=True)]
        match name, given:
            case "oc.env", [str(variable), *default] if len(default) < 2:
                if variable in self.resolver.environ:
                    self.sources.append(f"from the environment variable {variable}")
                    return self.count(self.resolver.environ[variable], 1)
                if default:
                    return default[0]
                raise SettingsError(f"the environment variable {variable} is not set.")
            case "oc.select", [str(key), *default] if len(default) < 2:
                return self.reference(key, default=default[0] if default else None)
            case "oc.decode", [text]:
                return text  # the flag's type decodes it
            case "now", [str(pattern)] if pattern.isprintable():
                return self.count(time.strftime(pattern, self.resolver.now), 1)
        raise SettingsError(
            "an interpolation is one of ${group.flag}, ${oc.env:NAME[,default]}, ${oc.select:key[,default]}, "
            "${oc.decode:text} and ${now:pattern}."
            + ("" if self.definition.secret else f" This one calls {name}.")
        )

    def count(self, text: str, size: int) -> str:
        self.size += size
        self.length += len(text)
        if self.size > MAX_VALUES:
            raise SettingsError(f"over the limit of {MAX_VALUES:,} values, once interpolations are expanded.")
        if self.length > MAX_BYTES:
            raise SettingsError("over the limit of 1 MiB, once interpolations are expanded.")
        return text


class _Items(list[object]):
    """A list flag's value: its items when it stands alone, and its text within a longer string."""

    def __init__(self, items: tuple[object, ...], text: str) -> None:
        super().__init__(items)
        self.text = text

    def __str__(self) -> str:
        return self.text
