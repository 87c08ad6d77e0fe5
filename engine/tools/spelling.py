"""Settings, as a user would type them."""

import re
from collections.abc import Mapping

from glowcfg.engine.flags import GlowConfig


def setting(key: str, value: object) -> str:
    """`key=text`, which composes back to the value."""
    if value is None:
        return f"{key}=null"
    if isinstance(value, tuple):
        items = [_word(item, r",\[\]") for item in value]
        return f"{key}={','.join(items)}" if tuple(items) == value else f"{key}=[{','.join(items)}]"
    definition = GlowConfig._declared.flags[key]
    return f"{key}={_word(definition.type.text(value))}"


def settings(values: Mapping[str, object]) -> list[str]:
    return [setting(key, value) for key, value in values.items()]


def _word(text: str, special: str = "") -> str:
    """In Hydra's quotes, if it would otherwise be read as something else."""
    if not re.search(rf"""^[\s\[]|\s$|['"{special}]|\$\{{|^(?i:null)$""", text):
        return text
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return "'" + re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + "\\'" * len(found[2]), text) + "'"
