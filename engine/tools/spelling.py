"""Settings, as a user would type them."""

import re
from collections.abc import Mapping

from glowcfg.schema.words import quote, spell


def setting(key: str, value: object) -> str:
    """`key=text`, which composes back to the value."""
    if isinstance(value, tuple):
        is_plain = value and not any(
            re.search(r"[,\[\]{}]", item) or _needs_quotes(item) or not item for item in value
        )
        return f"{key}={','.join(value) if is_plain else spell(value)}"
    if isinstance(value, str):
        return f"{key}={quote(value) if _needs_quotes(value) else value}"
    return f"{key}={spell(value)}"


def settings(values: Mapping[str, object]) -> list[str]:
    return [setting(key, value) for key, value in values.items()]


def _needs_quotes(text: str) -> bool:
    return bool(re.search(r"""^[\s\[]|\s$|['"]|\$\{|^(?i:null)$""", text))
