"""Taking settings that someone's own Hydra program has composed."""

from collections.abc import Mapping
from typing import Any

from glowcfg.composition.config import C, checked_config, declaration_of
from glowcfg.composition.editor import Editor
from glowcfg.composition.snapshot import Snapshot
from glowcfg.origin import Origin
from glowcfg.problems import Problems
from glowcfg.schema.binder import Binder
from glowcfg.schema.definition import REQUIRED
from glowcfg.schema.node import node_of
from glowcfg.schema.registry import Section
from glowcfg.schema.scalars import String
from glowcfg.sources.given import Action, Given

_ORIGIN = Origin("file", "Hydra's config")


def from_node(node: Mapping[Any, Any], kind: type[C], known_only: bool) -> C:
    if not isinstance(node, Mapping):
        raise TypeError("expected a DictConfig or a dict, with a key for each group")
    registry, problems = declaration_of(kind).registry, Problems()
    defaults = Snapshot.of_defaults(registry)
    editor = defaults.editor(problems)
    for key in node:
        if registry.locate(str(key)) or not known_only:
            _take(node, key, str(key), editor)
    config = checked_config(kind, defaults.edited(editor), problems)
    problems.refuse()
    return config


def _take(node: Mapping[Any, Any], key: object, name: str, editor: Editor) -> None:
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    flag, _ = editor.registry.locate(name) or (None, None)
    try:
        value = node[key]
        if flag and isinstance(flag.type, Section) and isinstance(value, Mapping):
            for inner in value:
                _take(value, inner, f"{name}.{inner}", editor)
            return
        if OmegaConf.is_config(value):
            value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        editor.problems.add(_ORIGIN, f"cannot read {name}: {str(error).splitlines()[0]}")
        return
    given = node_of(value, _ORIGIN)
    # Hydra's config repeats every default, which is no choice of the user's.
    if (
        flag is None
        or Binder(Problems(), runs_checks=False).bind(flag, given) != flag.default
        or flag.default is REQUIRED
    ):
        is_retyped = flag and isinstance(flag.type, String) and isinstance(value, int | float)
        editor.apply(
            Given(name, given, Action.ASSIGN, " Quote it, or Hydra rewrites the text." if is_retyped else "")
        )
