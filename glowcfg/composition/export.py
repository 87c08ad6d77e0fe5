"""Writing a configuration as YAML, a flagfile or shell variables that load back to the same values."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from glowcfg.composition.table import Row
from glowcfg.errors import SettingsError
from glowcfg.flags.definition import MASK, REQUIRED, Definition
from glowcfg.flags.types import FALSE_WORDS, TRUE_WORDS, List
from glowcfg.problems import Problems


class _Unwritable(Exception):
    """The format has no way to say this value."""


def export(rows: Sequence[Row], form: str) -> str:
    """A flag that the format cannot hold is left out if it has its default, and otherwise refused by name."""
    problems, lines, group = Problems(), [], ""
    for row in rows:
        definition = row.definition
        # Loading a mask asks for the secret again, which one that has its default does not need.
        if row.value is REQUIRED or (definition.hides(row.value) and not row.is_changed):
            continue
        try:
            written = list(_WRITERS[form](definition, row.value))
        except _Unwritable as reason:
            if row.is_changed:
                problems.add(None, f"{definition.key} cannot be exported as {form}: {reason}.")
            continue
        if form == "yaml" and definition.group not in ("", group):
            lines.append(f"{yaml_text(group := definition.group)}:")
        lines += written
    problems.refuse()
    return "".join(f"{line}\n" for line in lines)


def yaml_text(text: str) -> str:
    """Text that no YAML reader takes for anything else, and that OmegaConf does not interpolate."""
    if re.fullmatch(r"[A-Za-z_][\w./-]*", text, re.ASCII) and text.lower() not in (
        "null",
        *TRUE_WORDS,
        *FALSE_WORDS,
    ):
        return text
    escaped = re.sub(r"(\\*+)(\$\{)?", lambda found: f"{found[1] * 2}\\${{" if found[2] else found[0], text)
    if escaped.isprintable():
        return "'" + escaped.replace("'", "''") + "'"
    return '"' + escaped.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def yaml_value(plain: object) -> str:
    if isinstance(plain, list):
        return f"[{', '.join(map(yaml_value, plain))}]"
    if isinstance(plain, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(plain))  # YAML 1.1 takes 1e-05 for text
    return yaml_text(plain) if isinstance(plain, str) else json.dumps(plain)


def _yaml(definition: Definition, value: object) -> Iterator[str]:
    _refuse_code_in_file(definition, value)
    plain = definition.plain(value)
    if plain == "???":
        raise _Unwritable("there, ??? means that a value is missing")
    yield f"{'  ' if definition.group else ''}{yaml_text(definition.attribute)}: {yaml_value(plain)}"


def _flagfile(definition: Definition, value: object) -> Iterator[str]:
    _refuse_code_in_file(definition, value)
    if not (definition.repeated and isinstance(definition.type, List)) or definition.hides(value):
        yield f"--{definition.name}={_text(definition, value)}"
    elif isinstance(value, tuple) and value:
        yield from (f"--{definition.name}={definition.type.item.text(item)}" for item in value)
    else:
        raise _Unwritable("each line adds an item, so none can empty it. Use yaml")


def _env(definition: Definition, value: object) -> Iterator[str]:
    variable = f"FLAGS_{definition.name}"
    # A masked secret must not replace the real one in the shell that reads this.
    text = f'"${{{variable}:-{MASK}}}"' if definition.hides(value) else shlex.quote(_text(definition, value))
    yield f"export {variable}={text}"


def _text(definition: Definition, value: object) -> str:
    if definition.hides(value):
        return MASK
    text = "" if value is None else definition.type.text(value)
    try:
        if definition.without_checks().convert(text) == value:
            return text
    except SettingsError:
        pass
    lack = "null" if value is None else "a list with such items" if isinstance(value, tuple) else "this value"
    raise _Unwritable(f"plain text cannot say {lack}. Use yaml")


def _refuse_code_in_file(definition: Definition, value: object) -> None:
    if definition.options.get("runs_code") and value != definition.default:
        raise _Unwritable("it names code to load, which no file may set. Use env")


_WRITERS: dict[str, Callable[[Definition, object], Iterator[str]]] = {
    "yaml": _yaml,
    "flagfile": _flagfile,
    "env": _env,
}
