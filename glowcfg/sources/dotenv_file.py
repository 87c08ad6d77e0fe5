"""The variables of a dotenv file, as python-dotenv reads them. They never enter os.environ."""

import io
import re
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.registry import Registry
from glowcfg.sources.environment import Variable, flag_of, has_prefix
from glowcfg.sources.text_file import read_text


def _part_of_dotenv(name: str) -> ModuleType:
    """The package itself imports logging for what we do not use, which is a tenth of a program's start."""
    package = find_spec("dotenv")
    spec = package and PathFinder.find_spec(f"dotenv.{name}", package.submodule_search_locations)
    if not (spec and spec.loader):
        raise ModuleNotFoundError("reading a dotenv file needs python-dotenv", name="dotenv")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from dotenv import parser
    from dotenv import variables as expansion
else:
    parser, expansion = _part_of_dotenv("parser"), _part_of_dotenv("variables")


def from_dotenv(
    path: Path, environ: Mapping[str, str], registry: Registry, problems: Problems
) -> list[Variable]:
    """Those under the program's prefix. Of two lines for one variable, the later counts."""
    variables: dict[str, Variable] = {}
    earlier: dict[str, str] = {}
    #: The variables whose text holds a secret that they took from another.
    tainted: set[str] = set()

    def is_secret(name: str) -> bool:
        flag = flag_of(name, registry)
        return flag is not None and flag.holds_secrets

    for name, text, line in _assignments(path, registry, problems):
        origin, references = Origin("file", f"{path}:{line}", name), []
        if "${" in text:
            atoms, known = list(expansion.parse_variables(text)), {**earlier, **environ}
            references = [atom for atom in atoms if isinstance(atom, expansion.Variable)]
            text = "".join(atom.resolve(known) for atom in atoms)
        if any(is_secret(it.name) or it.name in tainted for it in references):
            tainted.add(name)
        unset = [it.name for it in references if it.default is None and it.name not in known]
        earlier[name] = text
        if not has_prefix(name, registry):
            continue
        is_ours = flag_of(name, registry) is not None
        if is_ours and unset:
            which = "a variable" if is_secret(name) else f"the variable {abridge(unset[0])}"
            problems.add(
                origin, f"it uses {which}, which is not set. Set it, or give a default: ${{NAME:-text}}."
            )
        elif is_ours and name in tainted and not is_secret(name):
            problems.add(origin, "it uses a secret's variable, so its flag must be a secret too.")
        else:
            variables[name] = Variable(name, text, origin)
    return list(variables.values())


def _assignments(path: Path, registry: Registry, problems: Problems) -> Iterator[tuple[str, str, int]]:
    """No message quotes a line, since it may hold a secret."""
    text = read_text(path).removeprefix("\ufeff")
    for binding in parser.parse_stream(io.StringIO(text, newline=None)):
        line = _line_of(binding)
        if binding.error or (binding.key and binding.value is None and has_prefix(binding.key, registry)):
            problems.add(f"{path}:{line}", "expected NAME=VALUE, with any quotes in pairs, or a # comment.")
        elif binding.key and binding.value is not None:
            is_curly = re.search("=\\s*[\u2018\u201c].*[\u2019\u201d]\\s*$", binding.original.string)
            if is_curly and has_prefix(binding.key, registry):
                problems.add(f"{path}:{line}", "the value is in curly quotes. Type straight ones.")
            else:
                yield binding.key, binding.value, line


def _line_of(binding: parser.Binding) -> int:
    """python-dotenv counts from the blank lines before it."""
    text = binding.original.string
    return binding.original.line + text.removesuffix(text.lstrip()).count("\n")
