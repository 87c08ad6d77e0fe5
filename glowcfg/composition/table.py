"""The exported flag table."""

from typing import Any, NamedTuple

from glowcfg.flags.config import Config
from glowcfg.flags.definition import MASK, REQUIRED, Definition


class FlagInfo(NamedTuple):
    """A row of the table. The first five fields are Paddle's. A secret's values are masked."""

    name: str
    value: Any
    default_value: Any
    doc: str
    is_writable: bool
    key: str
    type: str
    origin: str


class Row(NamedTuple):
    """A flag in one configuration."""

    definition: Definition
    value: object
    #: The application's replacement for the default, if it has one.
    default: object
    origin: str

    @property
    def doc(self) -> str:
        return self.definition.doc

    @property
    def is_changed(self) -> bool:
        return self.value != self.default

    def to_json(self) -> dict[str, object]:
        definition = self.definition
        return {
            "key": definition.key,
            "gflag": definition.name,
            "type": definition.type.name,
            "default": definition.plain(self.default),
            "value": definition.plain(self.value),
            "writable": definition.writable,
            "origin": self.origin,
            "doc": self.doc,
        }

    def to_info(self) -> FlagInfo:
        it = self.definition
        value, default = (
            MASK if it.hides(x) else None if x is REQUIRED else x for x in (self.value, self.default)
        )
        return FlagInfo(it.name, value, default, self.doc, it.writable, it.key, it.type.name, self.origin)


def row_of(config: Config, definition: Definition) -> Row:
    history = config.history(definition.key)
    defaults = [entry.value for entry in history if entry.origin.kind in ("default", "application")]
    return Row(definition, history[-1].value, defaults[-1], str(history[-1].origin))


def rows_of(config: Config) -> list[Row]:
    """Group by group, in the order of definition."""
    return [row_of(config, definition) for group in config._registry.groups.values() for definition in group]
