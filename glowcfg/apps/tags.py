"""The marks on a config's nodes, which say whose key each one holds."""

import os
from collections.abc import Collection, Iterable, Iterator
from enum import Enum, auto
from typing import Any
from weakref import WeakSet

from omegaconf import Container, DictConfig, Node

from glowcfg.apps.nodes import members_of, walk
from glowcfg.reads.ledger import ReadLedger

#: The name under which a node has its tag.
TAG = "_glowcfg_tag"
#: By their tokens, so that a config that comes back from a worker finds its ledger again.
_LEDGERS: dict[bytes, ReadLedger] = {}


class Use(Enum):
    """What it means, at present, that a value is looked at."""

    READ = auto()
    COPY = auto()
    NONE = auto()
    RESOLVE = auto()  # OmegaConf.resolve, which uses only what an interpolation names


class Tag:
    """Marks a node, and each copy of it. Once it is gone, nothing can read that key any more."""

    def __init__(self, token: bytes, keys: tuple[str, ...], use: Use, added: tuple[str, ...] = ()) -> None:
        #: Its own key, and those that went into its value when that was resolved in place or printed.
        self.token, self.keys = token, keys
        #: What getting hold of the node amounts to. For most mappings it is nothing.
        self.use = use
        #: The keys within it that are only there because of the user's settings.
        self.added = added

    def take_in(self, others: Iterable["Tag"]) -> None:
        """A copy of this node may hold their values from now on."""
        if own := self.keys[0]:  # the root has them all
            outside = (key for tag in others for key in tag.keys if not key.startswith(f"{own}."))
            self.keys = tuple(dict.fromkeys((*self.keys, *outside)))

    def note_read(self) -> None:
        for key in self.keys:
            _LEDGERS[self.token].note(key)

    def note_copied(self, keys: tuple[str, ...] | None = None) -> None:
        for key in self.keys if keys is None else keys:
            _LEDGERS[self.token].note_whole(key)

    def note_overwritten(self) -> None:
        _LEDGERS[self.token].overwritten.add(self.keys[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (_LEDGERS[self.token], self.token, self.keys, self.use, self.added)


def _arrived(ledger: ReadLedger, token: bytes, *fields: Any) -> Tag:
    _LEDGERS.setdefault(token, ledger)
    return Tag(token, *fields)


def tag_config(config: DictConfig, ledger: ReadLedger, added: Collection[str]) -> WeakSet[Tag]:
    """Gives the tags of the leaves."""
    return WeakSet(_tag_mapping(config, "", _token_for(ledger), added))


def tag_as_copy(node: Node, ledger: ReadLedger, keys: Collection[str]) -> None:
    """Looking at any value in the node then counts as copying out those settings."""
    tag = Tag(_token_for(ledger), tuple(keys), Use.COPY)
    for inner in walk(node):
        if not isinstance(inner, Container):
            vars(inner)[TAG] = tag


def _token_for(ledger: ReadLedger) -> bytes:
    token = os.urandom(8)
    _LEDGERS[token] = ledger
    return token


def _tag_mapping(mapping: DictConfig, key: str, token: bytes, added: Collection[str]) -> Iterator[Tag]:
    inner_keys = []
    for name, child in members_of(mapping).items():
        inner = f"{key}.{name}" if key else name
        if inner == "hydra":
            continue
        inner_keys.append(inner)
        if isinstance(child, DictConfig) and members_of(child):
            yield from _tag_mapping(child, inner, token, added)
            continue
        tag = Tag(token, (inner,), Use.READ)
        for node in walk(child):
            vars(node)[TAG] = tag
        yield tag
    use = Use.COPY if key in added else Use.NONE
    vars(mapping)[TAG] = Tag(token, (key,), use, tuple(it for it in inner_keys if it in added))
