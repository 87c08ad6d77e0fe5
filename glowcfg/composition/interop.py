"""Taking settings that someone's own Hydra program has composed."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from glowcfg.composition.composer import C
from glowcfg.composition.ledger import Ledger
from glowcfg.flags.config import Config
from glowcfg.flags.definition import REQUIRED
from glowcfg.flags.types import String
from glowcfg.origin import Origin
from glowcfg.problems import Problems

if TYPE_CHECKING:
    from glowcfg.engine.flags import GlowConfig


@overload
def from_hydra(node: Mapping[Any, Any], *, known_only: bool = False) -> "GlowConfig": ...
@overload
def from_hydra(node: Mapping[Any, Any], kind: type[C], *, known_only: bool = False) -> C: ...
def from_hydra(
    node: Mapping[Any, Any], kind: type[Config] | None = None, *, known_only: bool = False
) -> Config:
    """The checked configuration for a DictConfig or a dict of groups. No other source takes part.

    `known_only` passes over top-level keys that are no group or flag, for a node that the program shares.
    """
    if not isinstance(node, Mapping):
        raise TypeError("expected a DictConfig or a dict, with a key for each group")
    if kind is None:
        from glowcfg.engine.flags import GlowConfig

        kind = GlowConfig
    ledger = Ledger(kind._declared, Problems())
    for key in node:
        if key in ledger.registry.groups or ledger.registry.find(str(key)) or not known_only:
            _take(node, key, str(key), ledger)
    config = kind._assemble(None, ledger.close({}))
    config._check(ledger.problems)
    ledger.problems.refuse()
    return config


def _take(node: Mapping[Any, Any], key: object, name: str, ledger: Ledger) -> None:
    from omegaconf import ListConfig
    from omegaconf.errors import OmegaConfBaseException

    origin = Origin("file", "Hydra's config")
    try:
        value = node[key]
        value = list(value) if isinstance(value, ListConfig) else value
    except OmegaConfBaseException as error:
        ledger.problems.add(origin, f"cannot read {name}: {str(error).splitlines()[0]}")
        return
    if name in ledger.registry.groups and isinstance(value, Mapping):
        for inner in value:
            _take(value, inner, f"{name}.{inner}", ledger)
    elif definition := ledger.registry.target(name, origin, ledger.problems):
        retyped = isinstance(definition.type, String) and isinstance(value, int | float)
        ledger.give(definition, value, origin, " Quote it, or Hydra rewrites the text." if retyped else "")
        if [entry.value for entry in ledger.entries[definition.key]] == [definition.default] != [REQUIRED]:
            del ledger.entries[definition.key]
