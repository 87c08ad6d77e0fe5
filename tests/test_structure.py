"""Rules for the source that the import contracts cannot state."""

import ast
import graphlib
import re
from collections import defaultdict, namedtuple
from functools import cache

from tests.conftest import ROOT


@cache
def modules():
    """Each module's syntax tree, by its installed name."""
    trees = {}
    for folder, package in (("glowcfg", "glowcfg"), ("engine", "glowcfg.engine")):
        for path in (ROOT / folder).rglob("*.py"):
            steps = path.relative_to(ROOT / folder).with_suffix("").parts
            trees[".".join([package, *steps]).removesuffix(".__init__")] = ast.parse(path.read_bytes())
    return trees


def nodes(module, kind):
    return [node for node in ast.walk(modules()[module]) if isinstance(node, kind)]


def is_private(name):
    """A named tuple has public methods that start with an underscore."""
    return name.startswith("_") and not name.endswith("__") and not hasattr(namedtuple("Any", ""), name)


def imports_of(module):
    """Late imports and those for type checkers count too."""
    names = {alias.name for node in nodes(module, ast.Import) for alias in node.names}
    for node in nodes(module, ast.ImportFrom):
        for alias in node.names:
            member = f"{node.module}.{alias.name}"
            names.add(member if member in modules() else node.module)
    return names & modules().keys()


def test_imports_form_no_cycle():
    """The engine takes the framework's names from the top level, which offers the engine's on first use."""
    graph = {module: imports_of(module) - {"glowcfg"} for module in modules()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_the_files_and_subfolders_of_a_folder_form_no_cycle():
    graph = defaultdict(set)
    for module in modules():
        for other in imports_of(module):
            folder = ""
            for ours, theirs in zip(module.split("."), other.split("."), strict=False):
                if ours != theirs:
                    graph[folder + ours].add(folder + theirs)
                    break
                folder += f"{ours}."
    assert graph.keys() <= set(graphlib.TopologicalSorter(graph).static_order())


def private_names_from_elsewhere(module):
    for node in nodes(module, ast.ImportFrom):
        if node.module.startswith("glowcfg") and node.module != "glowcfg":
            yield from (alias.name for alias in node.names if is_private(alias.name))
    theirs = set().union(*map(names_bound_in, imports_of(module))) - names_bound_in(module)
    for node in nodes(module, ast.Attribute):
        if is_private(node.attr) and node.attr in theirs:
            yield node.attr


@cache
def names_bound_in(module):
    names = {node.name for node in nodes(module, ast.FunctionDef | ast.ClassDef)}
    names |= {node.id for node in nodes(module, ast.Name) if isinstance(node.ctx, ast.Store)}
    stored = (node for node in nodes(module, ast.Attribute) if isinstance(node.ctx, ast.Store))
    return names | {node.attr for node in stored if ast.unparse(node.value) in ("self", "cls")}


def test_no_module_reads_anothers_private_names():
    found = {module: sorted(set(private_names_from_elsewhere(module))) for module in modules()}
    assert {module: names for module, names in found.items() if names} == {}


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for module, tree in modules().items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(module)
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_the_makefile_names_only_benchmarks_and_tests_that_exist():
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", " ")
    [benchmarks] = re.findall(r"for name in (.+); do", makefile)
    paths = [f"benchmarks/{name}.py" for name in benchmarks.split()]
    paths += re.findall(r"(?<= )tests/[\w/.]+(?=\s)", makefile)
    for prefix, names in re.findall(r"\$\(addprefix (tests/\S*),(.+?)\)", makefile):
        paths += [prefix + name for name in names.split()]
    assert [path for path in paths if not (ROOT / path).exists()] == []
