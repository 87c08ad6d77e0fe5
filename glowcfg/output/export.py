"""Writing a configuration as YAML, JSON, a flagfile or shell variables that load back to the same values.

Each flag is read back as it is written. One that would come back otherwise is refused by name.
"""

import json
import math
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from glowcfg.composition.snapshot import Snapshot
from glowcfg.origin import DEFAULT
from glowcfg.output.table import Row, is_same
from glowcfg.problems import Problems
from glowcfg.schema.containers import OPEN, List
from glowcfg.schema.definition import MASK, REQUIRED, Definition, Scalar
from glowcfg.schema.node import Style, TreeNode, node_of
from glowcfg.schema.registry import GFLAGS_NAMING, Naming, Registry
from glowcfg.schema.scalars import FALSE_WORDS, TRUE_WORDS
from glowcfg.schema.words import escape_interpolations
from glowcfg.sources.given import Action, Given


class _Unwritable(Exception):
    """The format has no way to say this value."""


def export(rows: Sequence[Row], form: str, naming: Naming = GFLAGS_NAMING) -> str:
    """A flag that the format cannot hold is left out if it has its default, and otherwise refused by name."""
    problems, written = Problems(), []
    for row in rows:
        # Loading a mask asks for the secret again, which one that has its default does not need.
        is_default_secret = list(row.definition.secrets(row.value)) and not row.is_changed
        if row.value is REQUIRED or (is_default_secret and form != "json"):
            continue
        try:
            written.append((row, _env(row, naming) if form == "env" else _WRITERS[form](row)))
        except _Unwritable as reason:
            if row.is_changed:
                problems.add(None, f"{row.definition.key} cannot be exported as {form}: {reason}.")
    problems.refuse()
    if form in ("yaml", "json"):
        tree = nested([(row.definition, data) for row, data in written])
        if form == "json":
            return json.dumps(tree, indent=2) + "\n"
        return "".join(f"{it}\n" for it in yaml_lines(tree))
    return "".join(f"{line}\n" for _, lines in written for line in lines)


def nested(values: Sequence[tuple[Definition, object]]) -> dict[Any, Any]:
    """One mapping with each value at its path."""
    tree: dict[Any, Any] = {}
    for definition, value in values:
        branch = tree
        for step in definition.path[:-1]:
            branch = branch.setdefault(step, {})
        if definition.path:
            branch[definition.path[-1]] = value
        elif isinstance(value, dict):
            tree |= value
    return tree


def escaped(plain: object) -> object:
    """Plain data in which `${` stands for itself."""
    if isinstance(plain, list):
        return [escaped(item) for item in plain]
    if isinstance(plain, dict):
        return {key: escaped(member) for key, member in plain.items()}
    return escape_interpolations(plain) if isinstance(plain, str) else plain


def yaml_lines(mapping: dict[Any, Any], indent: str = "") -> Iterator[str]:
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{yaml_value(key)}:"
            yield from yaml_lines(value, indent + "  ")
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield f"{indent}{yaml_value(key)}:"
            yield from (f"{indent}  - {yaml_value(item)}" for item in value)
        else:
            yield f"{indent}{yaml_value(key)}: {yaml_value(value)}"


def yaml_value(plain: object) -> str:
    """One line that no YAML reader takes for anything else."""
    if isinstance(plain, list):
        return f"[{', '.join(map(yaml_value, plain))}]"
    if isinstance(plain, dict):
        return (
            "{" + ", ".join(f"{yaml_value(key)}: {yaml_value(value)}" for key, value in plain.items()) + "}"
        )
    if isinstance(plain, float):
        if not math.isfinite(plain):
            return repr(plain).replace("inf", ".inf").replace("nan", ".nan")
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(plain))  # YAML 1.1 takes 1e-05 for text
    if not isinstance(plain, str):
        return json.dumps(plain)
    is_word = re.fullmatch(r"[A-Za-z_][\w./-]*", plain, re.ASCII)
    if is_word and plain.lower() not in ("null", *TRUE_WORDS, *FALSE_WORDS):
        return plain
    if plain.isprintable():
        return "'" + plain.replace("'", "''") + "'"
    return '"' + plain.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def _yaml(row: Row) -> object:
    _refuse_code_in_file(row)
    return _data(row, lambda data: data)


def _json(row: Row) -> object:
    return _data(row, lambda data: json.loads(json.dumps(data)))


def _data(row: Row, as_loaded: Callable[[object], object]) -> object:
    """The value as a config file holds it."""
    flag = row.definition
    whole = as_loaded(escaped(flag.plain(row.value, masks=False)))
    if not _loads_back(row, [node_of(whole, DEFAULT, Style.QUOTED)], Action.MERGE):
        if any(node.content == "???" for node in node_of(whole, DEFAULT).walk()):
            raise _Unwritable("there, ??? means that a value is missing")
        raise _Unwritable(_why_not(row))
    return escaped(flag.plain(row.value))


def _flagfile(row: Row) -> list[str]:
    _refuse_code_in_file(row)
    flag = row.definition
    name = flag.key if flag.name != flag.key and "name" not in flag.options and "_" in flag.key else flag.name
    if flag.repeated and isinstance(flag.type, List) and not flag.hides(row.value):
        if not row.value:
            raise _Unwritable("each line adds an item, so none can empty it. Use yaml")
        texts = [_texts(part, value, masks=True)[0] for part, value in flag.parts(row.value)]
    else:
        texts = [_text(row)]
    if any(re.search(r"[\r\n]", text) for text in texts):
        raise _Unwritable("a line cannot hold a line break. Use yaml")
    return [f"--{name}={text}" for text in texts]


def _env(row: Row, naming: Naming) -> list[str]:
    flag = row.definition
    variable = naming.variable(flag.name)
    # A masked secret must not replace the real one in the shell that reads this.
    text = f'"${{{variable}:-{MASK}}}"' if flag.hides(row.value) else shlex.quote(_text(row))
    return [f"export {variable}={text}"]


def _text(row: Row) -> str:
    flag = row.definition
    if flag.hides(row.value):
        return MASK
    candidates = zip(_texts(flag, row.value, masks=False), _texts(flag, row.value, masks=True), strict=False)
    for text, masked in candidates:
        if _loads_back(row, [TreeNode(text, Style.TEXT, DEFAULT)], Action.FORCE):
            return masked
    lack = "null" if row.value is None else "this value"
    raise _Unwritable(
        _why_not(row) if isinstance(row.value, dict) else f"plain text cannot say {lack}. Use yaml"
    )


def _texts(flag: Definition, value: object, *, masks: bool) -> list[str]:
    """The ways in which a value could be written without quotes, the plainest first."""
    if value is None:
        return ["null"] if flag.type is OPEN else [""]
    kind = flag.type.choice_for(value)
    if isinstance(kind, Scalar):
        return [kind.text(value)]
    as_json = json.dumps(flag.plain(value, masks=masks), ensure_ascii=False)
    if isinstance(kind, List) and isinstance(kind.item, Scalar) and isinstance(value, list | tuple):
        text = ",".join("" if item is None else kind.item.text(item) for item in value)
        return [text, as_json] if text.isprintable() else [as_json]
    return [as_json]


def _loads_back(row: Row, nodes: list[TreeNode], action: Action) -> bool:
    if row.definition.secret or not row.definition.path:
        return True
    registry, problems = Registry(), Problems()
    registry.add(row.definition._replace(path=("flag",), key="flag", default=row.default, options={}))
    givens = (Given("flag", node, action) for node in nodes)
    loaded = Snapshot.of_defaults(registry).updated(givens, problems, runs_checks=False)
    return not problems.messages and is_same(loaded.values["flag"], row.value)


def _why_not(row: Row) -> str:
    return "it would load back as another value, as when a key of its default was removed"


def _refuse_code_in_file(row: Row) -> None:
    if any(_names_code(row.definition, row.value)):
        raise _Unwritable("it names code to load, which no file may set. Use env")


def _names_code(flag: Definition, value: object) -> Iterator[bool]:
    yield bool(flag.options.get("runs_code")) and value != flag.default
    if flag.type is not OPEN:
        for part, member in flag.parts(value):
            yield from _names_code(part, member)


_WRITERS: dict[str, Callable[[Row], Any]] = {"yaml": _yaml, "json": _json, "flagfile": _flagfile}
