"""The file that `debug.dump_compilation_log` asks for: which nodes each pass made and erased."""

import json
from typing import Any, BinaryIO

from glowcfg.engine import ir

VERSION = "v1.0.0"


class CompilationLog:
    def __init__(self, function: ir.Function) -> None:
        self._function, self._logged_version = function, function.version
        self._names = {node: node.name for node in function}
        self._initial = [_described(node) for node in function.in_order()]
        self._passes: list[dict[str, Any]] = []

    def record(self, run: dict[str, Any]) -> None:
        """Add a pass's run, with all that has changed since the last one."""
        created, deleted = [], []
        if self._logged_version != self._function.version:
            created = [_described(node) for node in self._function if node not in self._names]
            deleted = [name for node, name in self._names.items() if node not in self._function]
            self._names = {node: node.name for node in self._function}
            self._logged_version = self._function.version
        self._passes.append({**run, "created": created, "deleted": deleted})

    def write(self, stream: BinaryIO) -> None:
        document = {
            "log": "Glow Compilation Log",
            "version": VERSION,
            "function": self._function.name,
            "nodes": self._initial,
            "passes": self._passes,
        }
        stream.write(json.dumps(document, indent=1).encode() + b"\n")


def _described(node: ir.Node) -> dict[str, Any]:
    return {
        "name": node.name,
        "kind": node.kind,
        "type": str(node.type),
        "inputs": [operand.name for operand in node.operands],
        "origins": node.origins,
    }
