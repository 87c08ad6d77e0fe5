"""Settings in Hydra's spelling: `key=value`, `+key=value`, `++key=value`, `~key` and `group=option`."""

import re
from typing import TYPE_CHECKING

from glowcfg.errors import SettingsError
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.schema import words
from glowcfg.schema.containers import OPEN
from glowcfg.schema.definition import MASK
from glowcfg.schema.node import Style, TreeNode, node_of
from glowcfg.schema.registry import Registry
from glowcfg.schema.secrecy import masked_setting
from glowcfg.sources.command_line import Word
from glowcfg.sources.given import Action, Given, GroupChoice

if TYPE_CHECKING:
    from hydra.core.override_parser.types import Override

_ACTIONS = {"": Action.SET, "+": Action.ADD, "++": Action.FORCE, "~": Action.DELETE}
#: What our own reader and Hydra's grammar are known to agree on. Hydra is slow to import, and reads the rest.
_ORDINARY = re.compile(r"[\w./:@%+-]*", re.ASCII)
_CALL = re.compile(r"\w+\(.*\)")


def shown_words(word: Word, registry: Registry) -> list[str]:
    """As they were typed, but for a secret."""
    if word.value is not None and registry.holds_secrets(word.name):
        return [f"{word.typed[0].partition('=')[0]}={MASK}"]
    return [masked_setting(it) if registry.is_open else it for it in word.typed]


def argument_origin(word: Word, registry: Registry) -> Origin:
    return Origin("argument", abridge(" ".join(shown_words(word, registry)), 200))


def given_by(word: Word, registry: Registry) -> Given:
    origin, action, text = argument_origin(word, registry), _ACTIONS[word.prefix], word.value
    if text is None or text.lower() == "null":
        return Given(word.name, TreeNode(None, Style.VALUE, origin), action)
    if _is_for_hydra_to_read(word.name, text, registry):
        return Given(word.name, node_of(_as_hydra_reads(word), origin, Style.QUOTED), action)
    node = TreeNode(words.unquote(text), Style.QUOTED if words.is_quoted(text) else Style.ARGUMENT, origin)
    flag = registry.find(word.name)
    if flag and flag.repeated and word.prefix != "~" and not words.is_bracketed(text):
        action = Action.APPEND
    return Given(word.name, node, action)


def _is_for_hydra_to_read(key: str, text: str, registry: Registry) -> bool:
    """Within an open subtree of declared flags, that is only a call such as `int(1e3)`."""
    if registry.is_open:
        return not _ORDINARY.fullmatch(text)
    flag = registry.definition_at(key) if _CALL.fullmatch(text) else None
    return flag is not None and flag.type is OPEN and not flag.secret


def group_choice(key: str, text: str | None, prefix: str, origin: Origin) -> GroupChoice:
    options: str | list[str] | None = text and words.unquote(text)
    if text and text.startswith("["):
        try:
            items = words.parse(TreeNode(text, Style.ARGUMENT, origin)).content
        except ValueError as error:
            raise SettingsError(f"{key} cannot be {abridge(repr(text))}: {error}") from None
        options = [str(item.content) for item in items]
    if "${" in str(options):
        raise SettingsError(f"{key} takes the name of an option, not an interpolation.")
    return GroupChoice(key, options, prefix, origin)


def parsed_by_hydra(value: str) -> "Override":
    """An override's value in Hydra's grammar. A ValueError gives the reason why it is none."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        return OverridesParser.create().parse_overrides([f"key={value}"])[0]
    except (HydraException, RecursionError) as error:
        raise ValueError(str(error).partition("\nSee https")[0].rpartition("\n")[2]) from None


def _as_hydra_reads(word: Word) -> object:
    try:
        override = parsed_by_hydra(str(word.value))
    except ValueError as error:
        raise SettingsError(
            f"Hydra cannot read the value of {word.name}: {abridge(str(error))}. Text needs quotes that the "
            f"shell leaves, as in \"{word.name}='a=b'\"."
        ) from None
    if override.is_sweep_override():
        raise SettingsError(
            f"{word.name} is given several values. Write a list as [a,b], quote text, or sweep with -m."
        )
    return override.value()
