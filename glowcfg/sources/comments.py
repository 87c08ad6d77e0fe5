"""The comments of a YAML file, as the docs of the keys that they stand above or beside."""

import re
from typing import NamedTuple

import yaml

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_COMMENT = re.compile(r"(?<!\S)#")
#: Comments that speak to a tool, and lines that are only drawn.
_NO_DOC = re.compile(r"@package\b.*|(?:yaml-language-server|yamllint|SPDX-[\w-]+)[: ].*|[-=*#_~ ]*")


class _Comment(NamedTuple):
    column: int
    text: str
    is_alone: bool


class Comments:
    def __init__(self, text: str) -> None:
        """The text has to be valid YAML."""
        text = text.removeprefix("\ufeff")
        self._lines = _LINE_BREAK.split(text)
        self._comments: dict[int, _Comment] = {}
        value_ends = self._value_ends(text) if "#" in text else {}
        for number, line in enumerate(self._lines):
            if found := _COMMENT.search(line, value_ends.get(number, 0)):
                words = line[found.start() :].strip("# \t")
                self._comments[number] = _Comment(found.start(), words, not line[: found.start()].strip())

    def _value_ends(self, text: str) -> dict[int, int]:
        """The column of each line before which a `#` is part of a value."""
        ends: dict[int, int] = {}
        for event in yaml.parse(text, yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader):
            if isinstance(event, yaml.ScalarEvent) and event.start_mark and event.end_mark:
                first, last = event.start_mark, event.end_mark
                ends |= {number: len(self._lines[number]) for number in range(first.line, last.line)}
                ends[last.line] = last.column
                if event.style in ("|", ">"):  # the text starts on the next line
                    ends[first.line] = first.column
        return ends

    def doc_at(self, line: int) -> str:
        """Of the key on a line, which counts from 1."""
        if not 0 < line <= len(self._lines):
            return ""
        texts = [it.text for it in (*self._above(line - 1), *self._beside(line - 1))]
        return " ".join(text for text in texts if not _NO_DOC.fullmatch(text))

    def _above(self, number: int) -> list[_Comment]:
        """One that is indented further than the key belongs to what came before."""
        line, found = self._lines[number], list[_Comment]()
        indent = len(line) - len(line.lstrip(" -"))
        while (comment := self._comments.get(number - len(found) - 1)) and comment.is_alone:
            if comment.column > indent:
                break
            found.append(comment)
        return found[::-1]

    def _beside(self, number: int) -> list[_Comment]:
        """It may go on in the same column of the next lines."""
        found = [self._comments[number]] if number in self._comments else []
        while found and (comment := self._comments.get(number + len(found))):
            if not comment.is_alone or comment.column != found[0].column:
                break
            found.append(comment)
        return found
