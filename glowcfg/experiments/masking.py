"""The secrets of a configuration, which no record, table or preset may hold.

A program on glowcfg declares them. Hydra has no way to, so in its programs they are told by their looks.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.experiments.references import scalars_in
from glowcfg.schema.definition import MASK
from glowcfg.schema.secrecy import is_path, masked, may_be_secret, secrets_in

#: Its group is the name of the environment variable that an interpolation reads.
VARIABLE_READ = re.compile(r"(?<=\$\{)\s*oc\.env:\s*([A-Za-z_]\w*)")
_NUMBER_OR_SWITCH = re.compile(r"(?i)[-+]?\d{1,7}(\.\d*)?(e[-+]?\d+)?|true|false|null|")


def secret_texts(config: Config) -> list[str]:
    """What to mask in a run's words. A secret that is off, 0 or empty says nothing, and is everywhere."""
    snapshot = snapshot_of(config)
    if snapshot.registry.is_open:
        return secrets_of_tree(snapshot.root.written())
    return [str(secret) for secret in snapshot.secrets() if secret and secret is not True]


def secrets_of_tree(tree: object) -> list[str]:
    """Those that are written in it, and those in the variables that it reads."""
    secrets = [secret for key, text in _texts_in(tree) for secret in secrets_in(key, text)]
    for key, name in _variables_in(tree):
        value = os.environ.get(name, "")
        secrets += [*secrets_in(key, value), *secrets_in(name, value)]
    return list(dict.fromkeys(secrets))


def masked_tree(value: Any, key: str = "") -> Any:
    if isinstance(value, Mapping):
        return {
            name: masked_tree(it, f"{key}.{name}" if isinstance(name, str) else key)
            for name, it in value.items()
        }
    if isinstance(value, list):
        return [masked_tree(item, key) for item in value]
    secrets = list(secrets_in(key, str(value)))
    return masked(str(value), secrets) if secrets else value


def variables_read_by(tree: object) -> dict[str, str | None]:
    """As a record holds them: only small numbers, switches and paths. None is for one that is not set."""
    read = list(_variables_in(tree))
    secret = {name for key, name in read if any(secrets_in(key, os.environ.get(name, "")))}
    return {name: MASK if name in secret else _as_recorded(name) for _, name in read}


def _as_recorded(name: str) -> str | None:
    value = os.environ.get(name)
    if value is None or is_path(value):
        return value
    return value if _NUMBER_OR_SWITCH.fullmatch(value) and not may_be_secret(name, value) else MASK


def _variables_in(tree: object) -> Iterator[tuple[str, str]]:
    """Each key with a variable that it reads."""
    return ((key, name) for key, text in _texts_in(tree) for name in VARIABLE_READ.findall(text))


def _texts_in(tree: object) -> Iterator[tuple[str, str]]:
    """The items of a list have the list's key."""
    for steps, value in scalars_in(tree):
        yield ".".join(step for step in steps if isinstance(step, str)), str(value)
