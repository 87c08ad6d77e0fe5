"""A file of settings as nodes with their lines, in the format that its name says."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from glowcfg.errors import SettingsError
from glowcfg.origin import Origin
from glowcfg.schema.node import Style, TreeNode
from glowcfg.sources.text_file import read_text

CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml")

_CACHED_BYTES = 2**18
_ONLY_COMMENTS = re.compile(r"(?:[ \t]*+(?:#[ -~\t]*+)?\r?(?:\n|\Z))*+")
_HEADER = r"[ \t]*#[ \t]*@package[ \t]+(\S+)"


class Document(NamedTuple):
    """Callers share it, so they must not change it."""

    root: TreeNode
    #: How many values it holds, once aliases are expanded.
    size: int = 0
    #: The top-level keys under which anchors are set.
    anchor_keys: frozenset[str] = frozenset()
    #: What a `# @package` comment above the first value says.
    package: str | None = None
    #: Hydra overlooks that comment after an ordinary one, or after a byte-order mark.
    hydra_sees_package: bool = False

    @property
    def entries(self) -> dict[str, TreeNode]:
        return self.root.content if type(self.root.content) is dict else {}


def empty_document(path: Path) -> Document:
    return Document(TreeNode({}, Style.VALUE, Origin("file", str(path)), 1))


def read_document(path: Path) -> Document:
    """What a file holds, whatever its shape. An empty one holds an empty mapping."""
    text = read_text(path)
    outcome = (_many_small if len(text) < _CACHED_BYTES else _one_large)(path, text)
    if isinstance(outcome, str):
        raise SettingsError(outcome)
    return outcome


def read_mapping(path: Path) -> Document:
    return require_mapping(read_document(path))


def require_mapping(document: Document) -> Document:
    root = document.root
    if type(root.content) is not dict:
        hint = " If it is a flagfile, pass it with --flagfile." if str(root.content).startswith("-") else ""
        raise SettingsError(
            f"{root.origin}: expected `key: value` lines, with a space after each colon.{hint}"
        )
    return document


def _parse(path: Path, text: str) -> Document:
    """Each parser is imported late. Most groups' default.yaml holds only comments, and needs none."""
    source, body = Origin("file", str(path)), text.removeprefix("\ufeff")
    if _ONLY_COMMENTS.fullmatch(body):
        document = empty_document(path)
    elif path.suffix.lower() == ".json":
        from glowcfg.sources.json_file import parse_json

        return Document(*parse_json(body, source))
    elif path.suffix.lower() == ".toml":
        from glowcfg.sources.toml_file import parse_toml

        document = Document(*parse_toml(body, source))
    else:
        from glowcfg.sources.yaml_file import parse_yaml

        document = Document(*parse_yaml(body, source))
    if document.root.content is None:
        document = empty_document(path)
    preamble = re.match(r"(?:[ \t]*+(?:---|%.*+)?[ \t]*+(?:#.*+)?\r?(?:\n|\Z))*+", body)
    if header := re.search(rf"(?m)^(?:---)?{_HEADER}", preamble[0] if preamble else ""):
        is_seen = re.match(rf"(?:\s*#[ \t]*@(?!package).*\n)*\s*{_HEADER}", text[:512])
        return document._replace(package=header[1], hydra_sees_package=bool(is_seen))
    return document


def _document_or_error(path: Path, text: str) -> Document | str:
    """Composing asks for a file several times, and a bad one takes as long to read as a good one."""
    try:
        return _parse(path, text)
    except SettingsError as error:
        return str(error)


# By content, so an edit is seen whatever the file's timestamp says.
_many_small = functools.lru_cache(maxsize=256)(_document_or_error)
_one_large = functools.lru_cache(maxsize=1)(_document_or_error)
