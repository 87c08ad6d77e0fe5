"""JSON as nodes, from the standard library's own scanner."""

import bisect
import json
import json.decoder
import json.scanner
import re
from collections.abc import Callable
from typing import Any

from glowcfg.errors import SettingsError
from glowcfg.limits import MAX_DEPTH, MAX_VALUES
from glowcfg.origin import Origin
from glowcfg.schema.node import Style, TreeNode
from glowcfg.schema.words import JsonNumber

Scan = Callable[[str, int], tuple[Any, int]]


def parse_json(text: str, source: Origin) -> tuple[TreeNode, int]:
    """The root, and how many values there are."""
    decoder = _Decoder(text, source)
    try:
        return decoder.decode(text), decoder.count
    except json.JSONDecodeError as error:
        hint = " JSON has no comments and no trailing commas; a .yaml file may have both."
        is_lax = text[error.pos : error.pos + 1] in ("#", "/", "}", "]")
        raise SettingsError(
            f"{source.at(error.lineno)}: not valid JSON: {error.msg}.{hint if is_lax else ''}"
        ) from None


class _Decoder(json.JSONDecoder):
    """The scanner hands each container a function that scans one value. Ours also notes where it starts."""

    def __init__(self, text: str, source: Origin) -> None:
        super().__init__(parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=JsonNumber)
        self.source, self.count, self.depth = source, 0, 0
        self.line_ends = [found.start() for found in re.finditer("\n", text)]
        standard: Any = json.decoder
        self.parse_array = lambda start, scan: standard.JSONArray(start, self._placing(scan))
        self.parse_object = lambda start, strict, scan, *_: standard.JSONObject(
            start, strict, self._placing(scan), None, self._mapping
        )
        scanners: Any = json.scanner
        self.scan_once = self._placing(scanners.py_make_scanner(self))

    def _placing(self, scan: Scan) -> Scan:
        def scan_node(text: str, position: int) -> tuple[TreeNode, int]:
            line = bisect.bisect_left(self.line_ends, position) + 1
            self.count, self.depth = self.count + 1, self.depth + 1
            if self.count > MAX_VALUES:
                raise SettingsError(f"{self.source.at(line)}: over the limit of {MAX_VALUES:,} values.")
            if self.depth > MAX_DEPTH + 1:
                raise SettingsError(
                    f"{self.source.at(line)}: over the limit of {MAX_DEPTH} levels of nesting."
                )
            value, end = scan(text, position)
            self.depth -= 1
            if isinstance(value, JsonNumber):
                return TreeNode(str(value), Style.WORD, self.source, line), end
            if isinstance(value, bool):
                return TreeNode(str(value).lower(), Style.WORD, self.source, line), end
            return TreeNode(value, Style.QUOTED, self.source, line), end

        return scan_node

    def _mapping(self, pairs: list[tuple[str, TreeNode]]) -> dict[str, TreeNode]:
        members: dict[str, TreeNode] = {}
        for key, node in pairs:
            if (first := members.setdefault(key, node)) is not node:
                raise SettingsError(f"{node.origin}: duplicate key {key}; it is also on line {first.line}.")
        return members
