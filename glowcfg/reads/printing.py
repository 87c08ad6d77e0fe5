"""Whether the text of a configuration is only printed, or may be parsed, hashed or made into a name.

Text cannot be watched as a configuration can, so it is followed through the source of the code that asks for
it. Whatever is not known to print counts as a use.
"""

import ast
import functools
import inspect
import linecache
import re
import sys
import warnings
from enum import IntEnum
from types import FrameType

#: The packages that make the text for their caller.
_GO_BETWEENS = ("glowcfg", "omegaconf", "logging", "pprint", "loguru", "rich")
_PRINTING = re.compile(
    r"[pc]?print|log|debug|info|warn|warning|error|critical|s?echo|Syntax|add_text|write_text"
)
#: These hand on the text that they are given, and so do the methods of the text itself.
_FORMATTING = ("str", "repr", "format", "join", "indent", "dedent", "pformat", "colored")
#: These keep text that they have made themselves, as in `names.extend(map(str, groups))`, and return nothing.
_KEEPING = ("extend", "extendleft", "update", "sort")
_HOLDING = (ast.JoinedStr, ast.FormattedValue, ast.BinOp, ast.keyword, ast.Starred, ast.List, ast.Tuple)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)

_Point = tuple[int, int]


class _Fate(IntEnum):
    """Of several, the greatest counts."""

    PRINTED = 0
    RETURNED = 1
    USED = 2


def is_only_printed() -> bool:
    """Whether the text that is being made goes nowhere but to a terminal, a log or a file."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "hydra":  # which writes the config into the run folder
            return True
        if package not in _GO_BETWEENS and (fate := _fate_in(frame)) is not _Fate.RETURNED:
            return fate is _Fate.PRINTED
        frame = frame.f_back
    return False


def _fate_in(frame: FrameType) -> _Fate:
    place = inspect.getframeinfo(frame, context=0).positions
    if not place or None in place:
        return _Fate.USED
    start = (place.lineno or 0, place.col_offset or 0)
    end = (place.end_lineno or 0, place.end_col_offset or 0)
    return _fate_at(frame.f_code.co_filename, start, end)


@functools.cache
def _fate_at(file: str, start: _Point, end: _Point) -> _Fate:
    """Python may put the start of a method's call at the method's name, so only the end is exact."""
    parents = _parents_in(file)
    around = [
        node
        for node in parents
        if isinstance(node, ast.expr)
        and (node.end_lineno, node.end_col_offset) == end
        and (node.lineno, node.col_offset) <= start
    ]
    if not around:
        return _Fate.USED
    asking = around[-1]
    if isinstance(asking, ast.Call):
        if _prints(asking) or _name_of(asking) == "save":
            return _Fate.PRINTED
        if _name_of(asking) in _KEEPING:
            return _Fate.USED
    return _Trail(parents, asking).fate_of(asking)


@functools.cache
def _parents_in(file: str) -> dict[ast.AST, ast.AST]:
    """Each node with the one that holds it, outer nodes first."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it compiled the file
            tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # it is being edited
        return {}
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


class _Trail:
    """Follows text within the function that asked for it."""

    def __init__(self, parents: dict[ast.AST, ast.AST], start: ast.AST) -> None:
        self._parents = parents
        self._scope = self._scope_of(start)
        self._followed: set[str] = set()

    def fate_of(self, text: ast.AST) -> _Fate:
        match holder := self._parents[text]:
            case ast.Expr():
                return _Fate.PRINTED
            case ast.Call(func=function) if function is text or _name_of(holder) in _FORMATTING:
                return self.fate_of(holder)
            case ast.Call() if _prints(holder):
                return _Fate.PRINTED
            case ast.Call() if any(map(_PRINTING.fullmatch, _name_of(holder).split("_"))):
                return self.fate_of(holder)  # `rank_zero_info` prints, but `make_log_dir` returns a name
            case ast.Attribute() | ast.ListComp() | ast.GeneratorExp():
                return self.fate_of(holder)
            case ast.IfExp(test=test) if test is not text:
                return self.fate_of(holder)
            case ast.comprehension(target=ast.Name(name), iter=lines) if lines is text:
                return self._fate_of_variable(name)
            case (
                ast.Assign(targets=[ast.Name(name)])
                | ast.AnnAssign(target=ast.Name(name))
                | ast.AugAssign(target=ast.Name(name))
                | ast.For(target=ast.Name(name))
            ):
                return self._fate_of_variable(name)
            case ast.Return() | ast.Lambda() if self._scope_of(text) is self._scope:
                return _Fate.RETURNED
        return self.fate_of(holder) if isinstance(holder, _HOLDING) else _Fate.USED

    def _fate_of_variable(self, name: str) -> _Fate:
        if name in self._followed:
            return _Fate.PRINTED
        self._followed.add(name)
        fates = [_Fate.PRINTED]
        for node in ast.walk(self._scope):
            match node:
                case ast.Global(names) | ast.Nonlocal(names) if name in names:
                    return _Fate.USED
                case ast.Name(read, ast.Load()) if read == name:
                    fates.append(self.fate_of(node))
        return max(fates)

    def _scope_of(self, node: ast.AST) -> ast.AST:
        holder = self._parents[node]
        return holder if isinstance(holder, _SCOPES) else self._scope_of(holder)


def _prints(call: ast.Call) -> bool:
    """A `write` with several arguments may take the text as a file's name, as `save` does."""
    name = _name_of(call)
    return len(call.args) == 1 if name == "write" else bool(_PRINTING.fullmatch(name))


def _name_of(call: ast.Call) -> str:
    match call.func:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
    return ""
