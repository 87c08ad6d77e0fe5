"""Settings, as a user would type them."""

import re
import shlex
from collections.abc import Iterable, Mapping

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


def shell_line(words: Iterable[str]) -> str:
    """As `shlex.join`, but a list of quoted globs stays readable."""
    return " ".join(map(_shell_word, words))


def _shell_word(word: str) -> str:
    suits_double_quotes = "'" in word and not re.search(r'["$`!\\]', word)
    return f'"{word}"' if suits_double_quotes else shlex.quote(word)


def _needs_quotes(text: str) -> bool:
    return bool(re.search(r"""^[\s\[]|\s$|['"]|\$\{|^(?i:null)$""", text))
