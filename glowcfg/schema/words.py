"""Values in Hydra's spelling, such as `[a,{b:1}]`: reading them, and writing them so that they read back.

Hydra's own parser would turn `1.10` into a number before a declared type could see it. This one keeps each
word's text, and also takes JSON.
"""

import json
import re
from contextlib import suppress

from glowcfg.limits import MAX_DEPTH
from glowcfg.schema.node import Style, TreeNode, typed_as_word

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_ESCAPE = re.compile(r"\\([\\()\[\]{}:=, \t])")
_SPACE = re.compile(r"\s*")
_TOKEN = re.compile(rf"{_ESCAPE.pattern}|\$\{{|.", re.DOTALL)
_BARE = re.compile(r"[\w./@%+-][\w./@%+:-]*", re.ASCII)
_FORMS = "expected a list such as [a,b] or a mapping such as {a:1}, with quotes around text that has a comma."


def is_quoted(text: str) -> bool:
    return bool(_QUOTED.fullmatch(text))


def is_bracketed(text: str) -> bool:
    return text.strip()[:1] + text.strip()[-1:] in ("[]", "{}")


def unquote(text: str) -> str:
    """As in Hydra, a backslash only escapes where it leads up to a quote."""
    if not is_quoted(text):
        return text
    return re.sub(rf"\\++(?={text[0]})", lambda run: "\\" * (len(run[0]) // 2), text[1:])[:-1]


def parse(node: TreeNode) -> TreeNode:
    """The value that a node's text spells. It raises a ValueError that does not quote the text."""
    if node.style not in (Style.ARGUMENT, Style.WORD):
        with suppress(json.JSONDecodeError, RecursionError):
            return _from_json(json.loads(node.content, parse_int=JsonNumber, parse_float=JsonNumber), node, 0)
    reader = _WordReader(node)
    value = reader.value(0)
    if reader.position < len(node.content):
        raise ValueError(_FORMS)
    return value


def escape_interpolations(text: str) -> str:
    """Text in which `${` stands for itself."""
    return re.sub(r"(\\*+)(\$\{)?", lambda found: f"{found[1] * 2}\\${{" if found[2] else found[0], text)


def quote(text: str) -> str:
    escaped = re.sub(r"(\\*+)('|\Z)?", _escaped_quote, escape_interpolations(text))
    return f"'{escaped}'"


def _escaped_quote(found: re.Match[str]) -> str:
    backslashes, after = found.groups()
    return backslashes if after is None else backslashes * 2 + after.replace("'", "\\'")


def spell(plain: object) -> str:
    """Plain data as it is typed after `key=`."""
    if isinstance(plain, list | tuple):
        return f"[{','.join(map(spell, plain))}]"
    if isinstance(plain, dict):
        return "{" + ",".join(f"{_spelt_key(key)}:{spell(value)}" for key, value in plain.items()) + "}"
    if not isinstance(plain, str):
        return repr(plain) if isinstance(plain, float) else json.dumps(plain)
    is_bare = _BARE.fullmatch(plain) and plain.lower() != "null" and typed_as_word(plain) is plain
    return plain if is_bare else quote(plain)


def _spelt_key(key: object) -> str:
    return quote(key) if isinstance(key, str) and ":" in key else spell(key)


class JsonNumber(str):
    """A number with its text kept, so that a string flag gets 1.10 and not 1.1."""


def _from_json(data: object, place: TreeNode, depth: int) -> TreeNode:
    _refuse_depth(depth)
    if isinstance(data, list):
        data = [_from_json(item, place, depth + 1) for item in data]
    elif isinstance(data, dict):
        data = {key: _from_json(member, place, depth + 1) for key, member in data.items()}
    elif isinstance(data, JsonNumber | bool):
        return TreeNode(str(data).lower(), Style.TEXT_WORD, place.source, place.line)
    return TreeNode(data, Style.VALUE, place.source, place.line)


def _refuse_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is over the limit of {MAX_DEPTH} levels of nesting.")


class _WordReader:
    def __init__(self, place: TreeNode) -> None:
        self.place, self.text, self.position = place, place.content, 0
        interpolates = place.style in (Style.ARGUMENT, Style.WORD)
        self.word_style = Style.WORD if interpolates else Style.TEXT_WORD
        self.quoted_style = Style.QUOTED if interpolates else Style.VALUE

    def value(self, depth: int, stops: str = ",[]{}") -> TreeNode:
        _refuse_depth(depth)
        if self.takes("["):
            return self.node(self.items(depth), Style.VALUE)
        if self.takes("{"):
            return self.node(self.members(depth), Style.VALUE)
        if quoted := _QUOTED.match(self.text, self.position):
            self.position = quoted.end()
            self.skip_spaces()
            return self.node(unquote(quoted[0]), self.quoted_style)
        return self.word(stops if depth else ",", may_be_empty=not depth)

    def items(self, depth: int) -> list[TreeNode]:
        items: list[TreeNode] = []
        while not self.takes("]"):
            if items and not self.takes(","):
                raise ValueError(_FORMS)
            items.append(self.value(depth + 1))
        return items

    def members(self, depth: int) -> dict[str, TreeNode]:
        members: dict[str, TreeNode] = {}
        while not self.takes("}"):
            if members and not self.takes(","):
                raise ValueError(_FORMS)
            key = self.value(depth + 1, ",:[]{}")
            if type(key.content) is not str or not self.takes(":"):
                raise ValueError(_FORMS)
            members[key.content] = self.value(depth + 1)
            members[key.content].key = key
        return members

    def word(self, stops: str, may_be_empty: bool) -> TreeNode:
        text, end, open_interpolations = "", 0, 0
        for token in _TOKEN.finditer(self.text, self.position):
            if open_interpolations or token[0] == "${":
                open_interpolations += {"{": 1, "}": -1}.get(token[0][-1], 0)
                text += token[0]
            elif token[0] in stops:
                break
            else:
                text += token[1] or token[0]
            self.position = token.end()
            end = end if token[0].isspace() else len(text)
        if not (text := text[:end]) and not may_be_empty:
            raise ValueError(_FORMS)
        return self.node(None, Style.VALUE) if text.lower() == "null" else self.node(text, self.word_style)

    def takes(self, symbol: str) -> bool:
        """Passes over the symbol and the spaces around it, if it comes next."""
        self.skip_spaces()
        if not self.text.startswith(symbol, self.position):
            return False
        self.position += len(symbol)
        self.skip_spaces()
        return True

    def skip_spaces(self) -> None:
        if spaces := _SPACE.match(self.text, self.position):
            self.position = spaces.end()

    def node(self, content: object, style: Style) -> TreeNode:
        return TreeNode(content, style, self.place.source, self.place.line)
