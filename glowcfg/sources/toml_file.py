"""TOML as nodes. The standard library reads the values, and a second pass finds their lines."""

import re
import tomllib
from collections.abc import Iterator

from glowcfg.errors import SettingsError
from glowcfg.limits import MAX_DEPTH, MAX_VALUES
from glowcfg.origin import Origin
from glowcfg.schema.node import Style, TreeNode

_Path = tuple[str | int, ...]

_TOKEN = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:[^"\\]|\\.)*+"'
    r"|'[^']*+'"
    r"|#[^\n]*+"
    r"|[\[\]{}=,.\n]"
    r"|[^\s\[\]{}=,.#]++",
    re.DOTALL,
)
_TOO_DEEP = f"over the limit of {MAX_DEPTH} levels of nesting."


class _Float(str):
    """A number with its text kept, so that a string flag gets 1.10 and not 1.1."""


def parse_toml(text: str, source: Origin) -> tuple[TreeNode, int]:
    """The root, and how many values there are."""
    # tomllib takes quadratic time over a key of very many steps.
    if text.count(".") > 1000 and re.search(r"""(?:\.[ \t]*+[\w"'-]++[ \t]*+){1000}""", text):
        raise SettingsError(f"{source}: {_TOO_DEEP}")
    try:
        data = tomllib.loads(text, parse_float=_Float)
        builder = _TomlBuilder(source, _KeyLines(text).by_path)
    except RecursionError:
        raise SettingsError(f"{source}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise _error(str(error), text, source) from None
    return builder.node(data, (), 1), builder.count


def _error(message: str, text: str, source: Origin) -> SettingsError:
    lines = text.split("\n")
    place = re.search(r"\(at line (\d+)", message)
    number = int(place[1]) if place else len(text.rstrip().split("\n"))
    reason, line, hint = message.partition(" (at ")[0], lines[number - 1], ""
    if "\xa0" in line:
        hint = " There is a no-break space on this line; type a plain space."
    elif re.search("[\u2018\u2019\u201c\u201d]", line):
        hint = " There are curly quotes on this line; type straight ones."
    elif "\r" in line.removesuffix("\r"):
        hint = " Save it with LF or CRLF at the end of each line."
    elif line.startswith("```"):
        hint = " This line is a Markdown code fence; remove it."
    elif reason == "Invalid value":
        hint = " Text needs quotes, and true and false are in lower case."
    elif reason.startswith("Cannot overwrite"):
        hint = " This key is already set."
    elif "\\" in line:
        hint = " Single quotes keep a backslash as it is."
    return SettingsError(f"{source.at(number)}: not valid TOML: {reason}.{hint}")


class _TomlBuilder:
    def __init__(self, source: Origin, lines: dict[_Path, int]) -> None:
        self.source, self.lines, self.count = source, lines, 0

    def node(self, value: object, path: _Path, outer_line: int) -> TreeNode:
        line = self.lines.get(path, outer_line)
        self.count += 1
        if self.count > MAX_VALUES:
            raise SettingsError(f"{self.source.at(line)}: over the limit of {MAX_VALUES:,} values.")
        if len(path) > MAX_DEPTH:
            raise SettingsError(f"{self.source.at(line)}: {_TOO_DEEP}")
        if isinstance(value, dict):
            value = {key: self.node(member, (*path, key), line) for key, member in value.items()}
        elif isinstance(value, list):
            value = [self.node(item, (*path, position), line) for position, item in enumerate(value)]
        elif isinstance(value, int | _Float):
            return TreeNode(str(value).lower(), Style.WORD, self.source, line)
        elif hasattr(value, "isoformat"):
            value = value.isoformat()
        return TreeNode(value, Style.QUOTED, self.source, line)


class _KeyLines:
    """The line on which each key and each item starts, in a text that is known to be valid."""

    def __init__(self, text: str) -> None:
        self.by_path: dict[_Path, int] = {}
        self._tokens = _tokens(text)
        self._token, self._line = next(self._tokens)
        #: How many tables each array of tables has so far.
        self._lengths: dict[_Path, int] = {}
        table: _Path = ()
        while self._token:
            if self._takes("["):
                table = self._header()
            elif not self._takes("\n"):
                self._pair(table)

    def _header(self) -> _Path:
        is_array = self._takes("[")
        path = self._key(())
        if is_array:
            position = self._lengths.get(path, 0)
            self._lengths[path] = position + 1
            path = (*path, position)
        self.by_path[path] = self._line
        while self._takes("]"):
            pass
        return path

    def _key(self, path: _Path) -> _Path:
        while True:
            is_quoted = self._token[0] in "\"'"
            path = (*path, tomllib.loads(f"key = {self._token}")["key"] if is_quoted else self._token)
            self.by_path.setdefault(path, self._line)
            self._advance()
            if not self._takes("."):
                return path
            if path in self._lengths:
                path = (*path, self._lengths[path] - 1)

    def _pair(self, table: _Path) -> None:
        path = self._key(table)
        self._takes("=")
        self._value(path)

    def _value(self, path: _Path) -> None:
        self.by_path.setdefault(path, self._line)
        if self._takes("["):
            position = 0
            while self._has_more("]"):
                self._value((*path, position))
                position += 1
        elif self._takes("{"):
            while self._has_more("}"):
                self._pair(path)
        else:
            while self._token not in ("", "\n", ",", "]", "}"):
                self._advance()

    def _has_more(self, closing: str) -> bool:
        while self._token in (",", "\n"):
            self._advance()
        return not self._takes(closing)

    def _takes(self, token: str) -> bool:
        if self._token != token:
            return False
        self._advance()
        return True

    def _advance(self) -> None:
        self._token, self._line = next(self._tokens)


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    """Each with its line. The last is empty."""
    line = 1
    for token in _TOKEN.findall(text):
        if not token.startswith("#"):
            yield token, line
            line += token.count("\n")
    yield "", line
