"""The arguments of any executable, with the flagfiles that they name, as gflags and Abseil read those."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from glowcfg.errors import SettingsError
from glowcfg.experiments.bisecting.lines import Term
from glowcfg.limits import MAX_DEPTH
from glowcfg.schema.secrecy import masked
from glowcfg.sources.gflags import MAX_LINES
from glowcfg.sources.text_file import read_bytes

_FLAGFILE = re.compile(r"(--?flagfile)=(.+)", re.DOTALL)
_OPTION = re.compile(r"--.|-[^\d.-]")
_MARK = "\ufeff"


class Flagfile(NamedTuple):
    #: `--flagfile` or `-flagfile`.
    option: str
    name: str
    lines: "Sequence[FileLine]"


class FileLine(NamedTuple):
    """A line as it was written. A comment or the heading of a section has no parts."""

    text: str
    parts: "Sequence[Part]"


#: Text is a word that every trial gets.
Part: TypeAlias = Term | Flagfile | str


class Arguments:
    def __init__(self, words: Sequence[str]) -> None:
        self._lines_read = 0
        self._copies: list[Path] = []
        self._parts = [part for term in _grouped(words) for part in self._opened(term, ())]
        self.terms = list(_terms_in(self._parts))

    def written(self, standing: Sequence[Term | None], more: Sequence[Term], folder: Path) -> list[str]:
        """The words, with what is `standing` in each term's place. Copies of the flagfiles go in `folder`."""
        writer = _FlagfileWriter(iter(standing), folder, self._copies)
        options = [word for term in more if term.name for word in term.words]
        positionals = [word for term in more if not term.name for word in term.words]
        return [*options, *(word for part in self._parts for word in writer.words(part)), *positionals]

    def mask_copies(self, secrets: Sequence[str]) -> None:
        """The copies stay with the trials' logs, where no secret may."""
        if not secrets:
            return
        for copy in self._copies:
            with suppress(FileNotFoundError):
                copy.write_bytes(os.fsencode(masked(os.fsdecode(copy.read_bytes()), secrets)))

    def _opened(self, term: Term | str, within: tuple[str, ...]) -> list[Part]:
        """A flagfile that cannot be read stays a word, since it may be the very fault."""
        named = None if isinstance(term, str) else _FLAGFILE.fullmatch("=".join(term.words).rstrip())
        if named is None or len(within) >= MAX_DEPTH:
            return [term]
        # gflags takes a list of files here, and Abseil for Python one name, which may have a comma.
        names = [named[2]] if os.path.exists(named[2]) else named[2].split(",")  # noqa: PTH110
        if any(os.path.realpath(name) in within for name in names):
            return [term]
        try:
            contents = [read_bytes(Path(name)) for name in names]
        except SettingsError:
            return [term]
        files = zip(names, contents, strict=True)
        return [Flagfile(named[1], name, self._lines(name, content, within)) for name, content in files]

    def _lines(self, name: str, content: bytes, within: tuple[str, ...]) -> list[FileLine]:
        texts, lines = [os.fsdecode(line) for line in content.splitlines(keepends=True)], []
        self._lines_read += len(texts) + 1
        if self._lines_read > MAX_LINES:
            raise SettingsError(f"{name}: the flagfiles are over the limit of {MAX_LINES:,} lines in all.")
        for number, text in enumerate(texts, 1):
            word = text.removeprefix(_MARK).lstrip().rstrip("\r\n")
            term = Term(_name_in(word), (word,), f"{name}:{number}")
            parts = self._opened(term, (*within, os.path.realpath(name))) if word.startswith("-") else []
            lines.append(FileLine(text, parts))
        return lines


def halves(term: Term) -> list[Term]:
    """`--verbose a.txt` was taken for an option and its value, but may be two arguments."""
    if len(term.words) < 2 or term.secrets:
        return []
    return [term._replace(words=(word,)) for word in term.words]


def _grouped(words: Sequence[str]) -> Iterator[Term | str]:
    waiting = list(reversed(words))
    while waiting:
        word = waiting.pop()
        if word == "--":
            yield word
            yield from (Term("", (rest,)) for rest in reversed(waiting))
            return
        following = waiting[-1] if waiting else "--"
        has_value = (
            _OPTION.match(word) and "=" not in word and not (_OPTION.match(following) or following == "--")
        )
        yield Term(_name_in(word), (word, waiting.pop()) if has_value else (word,))


def _name_in(word: str) -> str:
    return word.partition("=")[0].strip().lstrip("-+") if _OPTION.match(word) or "=" in word else ""


def _terms_in(parts: Sequence[Part]) -> Iterator[Term]:
    for part in parts:
        if isinstance(part, Flagfile):
            yield from _terms_in([inner for line in part.lines for inner in line.parts])
        elif isinstance(part, Term):
            yield part


class _FlagfileWriter:
    def __init__(self, standing: Iterator[Term | None], folder: Path, copies: list[Path]) -> None:
        self._standing, self._folder, self._files = standing, folder.absolute(), 0
        self._copies = copies

    def words(self, part: Part) -> Sequence[str]:
        if isinstance(part, str):
            return [part]
        if isinstance(part, Term):
            term = next(self._standing)
            return term.words if term else []
        texts = _without_idle_headings(part.lines, [self._text(line) for line in part.lines])
        self._files += 1
        copy = self._folder / f"{self._files}-{Path(part.name).name[:100].replace(',', '-')}"
        self._copies.append(copy)
        with open(copy, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            stream.write(os.fsencode("".join(texts)))  # for its owner alone, since it may hold a password
        return [f"{part.option}={copy}"]

    def _text(self, line: FileLine) -> str:
        """Each line keeps its number, so that the program's own messages still fit the original."""
        written = ["=".join(self.words(part)) for part in line.parts]
        if not line.parts or (isinstance(line.parts[0], Term) and written == [*line.parts[0].words]):
            return line.text
        ending = line.text[len(line.text.rstrip("\r\n")) :]
        others = (word.partition("=")[2] for word in written[1:])
        start = line.text.partition("-")[0] if written[0] else ""
        return start + ",".join([written[0], *others]) + ending


def _without_idle_headings(lines: Sequence[FileLine], texts: list[str]) -> list[str]:
    """A heading that has lost all its flags would join the next one, and let in another program's flags."""
    kept = []
    has_flags = had_flags = is_in_heading = False
    for line, text in zip(reversed(lines), reversed(texts), strict=True):
        if line.parts:
            if is_in_heading:
                has_flags, is_in_heading = False, False
            has_flags, had_flags = has_flags or bool(text.strip()), True
        elif text.removeprefix(_MARK).strip()[:1] not in ("", "#"):
            is_in_heading = True
            if had_flags and not has_flags:
                text = "\n"
        kept.append(text)
    return kept[::-1]
