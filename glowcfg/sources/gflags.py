"""Settings in gflags' spelling, on the command line and in flagfiles. Their text is taken as it stands."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from glowcfg.errors import SettingsError
from glowcfg.files import user_path
from glowcfg.limits import MAX_DEPTH
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, warn
from glowcfg.schema.containers import List
from glowcfg.schema.definition import Definition
from glowcfg.schema.node import Style, TreeNode
from glowcfg.schema.registry import Registry
from glowcfg.schema.scalars import Boolean, String
from glowcfg.sources.command_line import (
    DIRECTIVES,
    Word,
    gflags_word,
    is_within_flag,
    mentions_secret,
    negated,
)
from glowcfg.sources.given import Action, Given
from glowcfg.sources.overrides import argument_origin
from glowcfg.sources.text_file import read_text

MAX_LINES = 100_000

#: What a shell would have dealt with, but a flagfile keeps in the value.
_SHELL_HABITS = {
    r"""^(['"]).*\1\s*$""": "its quotes",
    r"\s#": "what looks like a comment",
    r"\s--?[A-Za-z]": "what looks like a second flag",
    r"\s\\$": "the backslash at its end",
    r"^\s|\s$": "the spaces around it",
}


class GflagsReader:
    """Hands each value to `give` as it comes, since a later one beats an earlier one."""

    def __init__(
        self,
        registry: Registry,
        problems: Problems,
        environ: Mapping[str, str],
        program: str,
        give: Callable[[Given], None],
        start: Path = Path(),
    ) -> None:
        """A relative path to a flagfile is taken from `start`."""
        self.registry, self.problems, self.start = registry, problems, start
        self.environ, self.program, self.give = environ, program, give
        #: Each word that names no flag, with its flagfile's line, if any. A later --undefok may forgive it.
        self.unknown: list[tuple[Word, Origin | None]] = []
        self.forgiven: set[str] = set()
        #: Each flagfile being read, by its real path, outermost first.
        self._open_files: dict[str, Path] = {}
        self._lines_read = 0

    def apply(self, word: Word, line: Origin | None = None) -> None:
        name = word.name if line is None or word.value is not None else word.name.rstrip()
        opposite = negated(name, self.registry)
        if word.style == "flagfile":
            self._read_file(user_path(word.typed[0]), line)
        elif line and re.search(r"\s", name):
            first = abridge(name.split()[0]) if name.strip() else "name"
            self.problems.add(line, f"write --{first}=VALUE, with no spaces, and one flag to a line.")
        elif ambiguity := self.registry.ambiguity(name):
            self.problems.add(line, ambiguity)
        elif self.registry.find(name) or is_within_flag(name, self.registry):
            self._set(name, word, line)
        elif name in DIRECTIVES:
            self._directive(name, word.value, line)
        elif opposite is None or not isinstance(opposite.type, Boolean):
            self.unknown.append((word._replace(name=name), line))
        elif word.value is not None:
            self.problems.add(line, f"--{name} takes no value. Write --{name} or --{opposite.name}=VALUE.")
        else:
            self._set(opposite.key, word._replace(value="false"), line)

    def is_forgiven(self, word: Word) -> bool:
        name = word.name.replace("-", "_")
        return name in self.forgiven or name.removeprefix("no") in self.forgiven

    def refuse_unknown(self, options: list[str]) -> None:
        """Reports the unknown flags. `options` are what else the user may have meant, outside a flagfile."""
        negations = [f"no{it.name}" for it in self.registry.flags.values() if isinstance(it.type, Boolean)]
        for word, line in self.unknown:
            name, opposite = word.name, negated(word.name, self.registry)
            if opposite and not isinstance(opposite.type, Boolean):
                self.problems.add(
                    line, f"--{name} negates {opposite.name}, which is no bool. Give it a value."
                )
            elif not self.is_forgiven(word):
                also = [
                    *DIRECTIVES,
                    *(() if line else options),
                    *(negations if name.startswith("no") else ()),
                ]
                self.problems.add(line, self.registry.unknown(name, also, self.problems.are_few))

    def _set(self, name: str, word: Word, line: Origin | None) -> None:
        flag, text, hint = self.registry.find_with_fields(name), word.value, ""
        origin = line or argument_origin(word._replace(name=name), self.registry)
        if text is None and not (flag and isinstance(flag.type, Boolean)):
            self.problems.add(line, f"--{name} needs a value, as in --{name}=VALUE.")
            return
        if line and text and mentions_secret(text, self.registry) and not self.registry.holds_secrets(name):
            self.problems.add(line, f"write --{name}=VALUE, with one flag to a line.")
            return
        if line and text and (target := flag or self.registry.definition_at(name)):
            text, hint = _flagfile_value(target, text, line)
        action = Action.SET
        if flag is not None:
            action = Action.APPEND if flag.repeated else Action.FORCE
        self.give(Given(name, TreeNode("true" if text is None else text, Style.TEXT, origin), action, hint))

    def _directive(self, name: str, value: str | None, line: Origin | None) -> None:
        text = (value or "").strip() if line else value or ""
        items = text.removesuffix(",").split(",") if text else []
        if value is None or any(not item or item.startswith("-") for item in items):
            self.problems.add(line, f"--{name} takes names with commas between them, as in --{name}=a,b.")
        elif name == "undefok":
            self.forgiven |= {item.strip().replace("-", "_") for item in items}
        else:
            for item in items:
                if name == "flagfile":
                    self._read_file(user_path(item), line)
                else:
                    self._read_variable(name, item.strip(), line)

    def _read_variable(self, directive: str, name: str, line: Origin | None) -> None:
        variable = self.registry.naming.variable(name.replace("-", "_"))
        if name != "flagfile" and not self.registry.find(name):
            self.unknown.append((Word("gflags", (f"--{directive}={name}",), name, ""), line))
        elif variable not in self.environ:
            if directive == "fromenv":
                self.problems.add(
                    line, f"--fromenv needs {variable}, which is not set. --tryfromenv does not."
                )
        elif name == "flagfile":
            self._directive(name, self.environ[variable], Origin("environment", variable))
        else:
            origin = Origin("environment", variable, f"--{directive} at {line}" if line else f"--{directive}")
            self.give(Given(name, TreeNode(self.environ[variable], Style.TEXT, origin), Action.FORCE))

    def _read_file(self, path: Path, line: Origin | None) -> None:
        path = self.start / path
        try:
            text = self._text_of(path)
        except SettingsError as error:
            self.problems.add(line, error)
            return
        self._open_files[os.path.realpath(path)] = path
        for word, origin in self._flags_of(path, text):
            self.apply(word, origin)
        self._open_files.popitem()

    def _text_of(self, path: Path) -> str:
        if len(self._open_files) >= MAX_DEPTH:
            raise SettingsError(f"flagfiles are over the limit of {MAX_DEPTH} levels of nesting.")
        try:
            text = read_text(path).removeprefix("\ufeff")
        except SettingsError as error:
            nested = self._open_files and not path.is_absolute() and not os.path.exists(path)  # noqa: PTH110
            hint = " A path in a flagfile starts from the working directory." if nested else ""
            raise SettingsError(f"{error}{hint}") from None
        if os.path.realpath(path) in self._open_files:
            cycle = " -> ".join(map(str, [*self._open_files.values(), path]))
            raise SettingsError(f"the flagfiles form a cycle: {cycle}.")
        return text

    def _flags_of(self, path: Path, text: str) -> Iterator[tuple[Word, Origin]]:
        """The flags of a file that are for this program. A line of program names starts a section."""
        heading: Origin | None = None
        skipped: list[Origin | None] = []
        applies, is_new, has_own_section = True, False, False
        lines = re.split(r"\r\n|\r|\n", text)
        self._lines_read += len(lines) + 10  # opening a file costs about as much as ten lines
        if self._lines_read > MAX_LINES:
            self.problems.add(str(path), f"the flagfiles are over the limit of {MAX_LINES:,} lines in all.")
            self.problems.refuse()
        for number, content in enumerate(map(str.lstrip, lines), 1):
            origin = Origin("flagfile", f"{path}:{number}")
            if content.startswith("-"):
                if is_new and not applies:
                    skipped.append(heading)
                has_own_section |= is_new and applies
                is_new = False
                if applies:
                    yield gflags_word(content), origin
            elif not content or content.startswith("#"):
                continue
            elif self._is_stray(content):
                self.problems.add(origin, "expected --name=value, with two plain dashes, or a # comment.")
            else:
                applies = (is_new and applies) or any(map(self._names_program, content.split()))
                heading, is_new = heading if is_new else origin, True
        for other in skipped:
            if has_own_section:
                warn(f"{other}: this line does not name {self.program}, so its section is skipped.")
            else:
                self.problems.add(
                    other,
                    f"this line would start a section for another program, and {self.program} would skip the "
                    f"flags below it. Remove it, or add a section for {self.program}.",
                )
        if is_new:
            self.problems.add(
                heading, "expected --name=value, a # comment, or program names with flags below."
            )

    def _is_stray(self, content: str) -> bool:
        first = content.split()[0]
        names_flag = self.registry.find(first) or negated(first, self.registry)
        could_be_names = re.fullmatch(r"(?!//)[\w.*?/\[\]!+~ \t-]+", content) and " -" not in content
        return bool(names_flag) or not could_be_names

    def _names_program(self, pattern: str) -> bool:
        names = (self.program, sys.argv[0], Path(sys.argv[0]).name) if sys.argv else (self.program,)
        return any(
            len(pattern) < 1000 and name.count("/") == pattern.count("/") and fnmatchcase(name, pattern)
            for name in names
        )


def _flagfile_value(definition: Definition, text: str, line: Origin) -> tuple[str, str]:
    """The text to convert, and a hint for if that fails. Free text cannot fail, so it gets a warning."""
    kind = definition.type.item if isinstance(definition.type, List) else definition.type
    if not isinstance(kind, String) or (kind is not definition.type and not definition.repeated):
        text = text.strip()
    habit = next((what for pattern, what in _SHELL_HABITS.items() if re.search(pattern, text)), None)
    if habit and isinstance(kind, String):
        warn(f"{line}: the value of {definition.name} includes {habit}, since a flagfile is not a shell.")
    return text, f" A flagfile is not a shell: the value includes {habit}." if habit else ""
