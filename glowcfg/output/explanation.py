"""How a value hangs together with the rest: the files that set it, what it reads and what reads it."""

from collections.abc import Sequence

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.layers import Layer
from glowcfg.errors import SettingsError
from glowcfg.origin import Origin
from glowcfg.output.table import Row, row_of


def chain_to(origin: Origin, key: str, layers: Sequence[Layer]) -> list[str]:
    """Each entry of a defaults list, and each argument, that led to the file in which a value stands."""
    found = [layer for layer in layers if _is_in(origin, layer.source)]
    # One file may be included twice, under two packages.
    fitting = [layer for layer in found if _overlap(layer.package, key)] or found
    return list(max(fitting, key=lambda layer: len(layer.package)).chain) if fitting else []


def _is_in(origin: Origin, file: Origin) -> bool:
    if file.detail:
        return origin.source == file.source and origin.detail.startswith(f"{file.detail}:")
    return origin.source.startswith(f"{file.source}:")


def read_by(config: Config, key: str) -> list[Row]:
    """What the interpolations at or under a key read from elsewhere, and what those read in turn."""
    readings, keys = snapshot_of(config).readings, [key]
    for reader in keys:
        for holder, reading in readings.items():
            if _overlap(holder, reader):
                keys += [
                    it for it in dict.fromkeys(reading.keys) if it not in keys and not _is_under(it, key)
                ]
    return _rows(config, keys[1:])


def readers_of(config: Config, key: str) -> list[Row]:
    """The interpolations elsewhere that name a key, something within it or a subtree that holds it."""
    readers = [
        holder
        for holder, reading in snapshot_of(config).readings.items()
        if not _overlap(holder, key) and any(_overlap(it, key) for it in reading.keys)
    ]
    return _rows(config, readers)


def _rows(config: Config, keys: Sequence[str]) -> list[Row]:
    rows = []
    for key in keys:
        try:
            rows.append(row_of(config, key))
        except SettingsError:  # `${hydra:key}` may name what is not there
            continue
    return rows


def _is_under(inner: str, outer: str) -> bool:
    return not outer or inner == outer or inner.startswith(f"{outer}.")


def _overlap(first: str, second: str) -> bool:
    return _is_under(first, second) or _is_under(second, first)
