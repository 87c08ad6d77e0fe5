"""Settings in Hydra's spelling: `key=value`, `+key=value`, `++key=value` and `~key`.

Hydra's own grammar would type the value, or refuse it. Only its quotes and brackets are taken from it.
"""

import re

from glowcfg.composition.command_line import Word
from glowcfg.composition.ledger import Ledger
from glowcfg.errors import SettingsError
from glowcfg.flags.definition import MASK, Definition
from glowcfg.flags.types import List
from glowcfg.origin import Origin
from glowcfg.phrases import abridge

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(rf"""\s*+({_QUOTED}|(?:\$\{{[^}}]*+\}}|[^,'"\[\]])++)\s*+(?:,(?!\s*$)|$)""")


def argument_origin(word: Word, definition: Definition) -> Origin:
    if definition.secret and word.value is not None:
        return Origin("argument", f"{word.typed[0].partition('=')[0]}={MASK}")
    return Origin("argument", abridge(" ".join(word.typed), 200))


def unquote(text: str) -> str:
    """As in Hydra, a backslash only escapes where it leads up to a quote."""
    if not re.fullmatch(_QUOTED, text):
        return text
    return re.sub(rf"\\++(?={text[0]})", lambda run: "\\" * (len(run[0]) // 2), text[1:])[:-1]


def bracketed(text: str) -> list[str] | None:
    """The items of `[a, 'b,c']`, or None if the text is not in brackets."""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    inside, position, items = text[1:-1].strip(), 0, []
    while position < len(inside):
        item = _ITEM.match(inside, position)
        if item is None:
            raise SettingsError("expected a list such as [a,b], with quotes around an item that has a comma.")
        items.append(unquote(item[1].strip()))
        position = item.end()
    return items


def apply_hydra_word(word: Word, ledger: Ledger) -> None:
    definition = ledger.registry.target(word.name, Origin("argument", word.name), ledger.problems)
    if definition is None:
        return
    origin = argument_origin(word, definition)
    if word.value is None:
        ledger.reset(definition, origin)
        return
    if word.prefix == "~":
        ledger.reject(definition, f"~{word.name} goes back to the default, so it takes no value.", origin)
        return
    try:
        items = bracketed(word.value) if isinstance(definition.type, List) else None
    except SettingsError as error:
        ledger.reject(definition, definition.refusal(word.value, str(error)), origin)
        return
    if items is not None:
        ledger.give_as_hydra(definition, items, origin)
    elif word.value.lower() == "null":
        ledger.give_as_hydra(definition, None, origin)
    elif not definition.repeated:
        ledger.give_as_hydra(definition, unquote(word.value), origin)
    elif "${" in word.value:
        ledger.reject(definition, f"to interpolate into {word.name}, give the whole list: [a,b].", origin)
    else:
        ledger.add_item(definition, unquote(word.value), origin)
