"""Hydra's own settings, under the key `hydra`. They are composed and shown, and never acted on."""

import dataclasses
import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.conf import HydraConf

from glowcfg.composition.hydra_private import basic_plugins
from glowcfg.composition.resolvers import Resolvers
from glowcfg.errors import did_you_mean
from glowcfg.origin import Origin
from glowcfg.schema.node import Style, TreeNode, fields_of, node_of
from glowcfg.sources.command_line import Word
from glowcfg.sources.document import Document

#: Hydra's own YAML files.
FOLDER = Path(hydra.__file__).parent / "conf"
VERSION = hydra.__version__
#: The groups that Hydra's own defaults list names, such as `hydra/launcher`.
GROUPS = [f"hydra/{group}" for entry in HydraConf().defaults for group in entry]
#: Where what Hydra works out for itself comes from.
COMPUTED = Origin("default", "Hydra")


@functools.cache
def own_configs() -> dict[str, Document]:
    """Those that Hydra states as dataclasses."""
    source = Origin("file", "Hydra's defaults")
    configs = {"hydra/config": HydraConf(), **basic_plugins()}
    return {name: Document(node_of(config, source, Style.QUOTED)) for name, config in configs.items()}


def unknown_keys(node: TreeNode, schema: object = None, key: str = "hydra") -> Iterator[tuple[TreeNode, str]]:
    """What a file put under `hydra` that Hydra's dataclasses have no field for, each with a message."""
    fields = fields_of(schema or HydraConf()) or {}
    for name, child in node.children():
        if name not in fields and schema:  # Hydra takes any key directly under `hydra`
            yield (
                child,
                f"Hydra {VERSION} has no setting {key}.{name}.{did_you_mean(name, fields, f'{key}.')}",
            )
        elif dataclasses.is_dataclass(fields.get(name)):
            yield from unknown_keys(child, fields[name], f"{key}.{name}")


def is_for_hydra(word: Word) -> bool:
    return word.name.startswith(("hydra.", "hydra/"))


def computed(
    words: Sequence[Word], chosen: Mapping[str, str | None], config_name: str | None, given: Any
) -> dict[str, object]:
    """What Hydra fills in before a job starts. `given` is the `hydra` node so far, as plain data."""
    task = [word for word in words if not is_for_hydra(word)]
    naming = given["job"]["config"]["override_dirname"]
    named = sorted(it.typed[0] for it in task if it.name.partition("@")[0] not in naming["exclude_keys"])
    dirname = str(naming["item_sep"]).join(named).replace("=", str(naming["kv_sep"]))
    return {
        "overrides": {
            "hydra": [word.typed[0] for word in words if is_for_hydra(word)],
            "task": [word.typed[0] for word in task],
        },
        "job": {"config_name": config_name, "override_dirname": dirname},
        "runtime": {"version": VERSION, "cwd": str(Path.cwd()), "choices": dict(chosen)},
    }


def _python_version(level: str = "minor") -> str | None:
    parts = {"major": 1, "minor": 2, "micro": 3}.get(level)
    return ".".join(map(str, sys.version_info[:parts])) if parts else None


#: Those that Hydra registers, beside `now` and `hydra`.
RESOLVERS: Resolvers = {"python_version": _python_version}
