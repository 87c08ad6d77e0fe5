"""Settings in `FLAGS_*` variables."""

from collections.abc import Callable, Iterable, Mapping

from glowcfg.errors import near_misses
from glowcfg.origin import Origin
from glowcfg.problems import Problems, warn
from glowcfg.schema.binder import Binder
from glowcfg.schema.definition import Definition, Scalar
from glowcfg.schema.node import Node, Style
from glowcfg.schema.registry import Registry
from glowcfg.schema.words import is_bracketed
from glowcfg.sources.given import Action, Given, GroupChoice
from glowcfg.sources.overrides import group_choice

PREFIX = "FLAGS_"


def flag_of(variable: str, registry: Registry) -> Definition | None:
    """The flag or the group that a variable sets."""
    if not variable.startswith(PREFIX):
        return None
    name = variable.removeprefix(PREFIX)
    groups = (group for group in registry.groups.values() if group.path and group.name == name)
    return registry.find(name) or next(groups, None)


def variables_of(flag: Definition, environ: Mapping[str, str]) -> list[Given]:
    """What variables give one flag, under any of its names."""
    variables = dict.fromkeys(
        PREFIX + name.replace("-", "_") for name in (*flag.former_names, *flag.aliases, flag.name)
    )
    return [
        Given(flag.key, Node(environ[variable], Style.TEXT, Origin("environment", variable)), Action.FORCE)
        for variable in variables
        if variable in environ
    ]


def from_environment(
    environ: Mapping[str, str], registry: Registry, problems: Problems, groups: Callable[[], Iterable[str]]
) -> tuple[list[GroupChoice], list[Given]]:
    """The options that variables choose among `groups`, and the values that they give."""
    variables = sorted(name for name in environ if name.upper().startswith(PREFIX))
    if not variables:
        return [], []
    by_variable = {PREFIX + group.replace("/", "_"): group for group in groups()}
    choices, givens, strangers = [], [], []
    for variable in variables:
        origin, text = Origin("environment", variable), environ[variable]
        flag = registry.find(variable) if variable.startswith(PREFIX) else None
        group = by_variable.get(variable)
        if group and not text.lstrip().startswith("{") and not (flag and _takes(flag, text)):
            choices += [group_choice(group, text.strip(), "", origin)] if text.strip() else []
        elif ambiguity := flag and registry.ambiguity(variable):
            problems.add(origin, ambiguity)
        elif flag or group:
            key = variable if flag else str(group).replace("/", ".")
            givens.append(Given(key, Node(text, Style.TEXT, origin), Action.FORCE))
        else:
            strangers.append(variable)
    _refuse_disagreements(givens, registry, problems)
    _warn_of_near_misses(strangers, [*(flag.name for flag in registry.flags.values()), *by_variable])
    return choices, givens


def _takes(flag: Definition, text: str) -> bool:
    """Whether the text is a value for a flag that has a folder of options too."""
    return isinstance(flag.type, Scalar) or is_bracketed(text)


def _refuse_disagreements(givens: list[Given], registry: Registry, problems: Problems) -> None:
    binder, firsts = Binder(Problems(), runs_checks=False), dict[str, Given]()
    for given in givens:
        flag = registry.find(given.key)
        first = firsts.setdefault(flag.key, given) if flag else given
        if flag and first is not given and binder.bind(flag, first.node) != binder.bind(flag, given.node):
            problems.add(given.node.origin, f"{first.key} gives {flag.key} another value. Unset one of them.")


def _warn_of_near_misses(variables: list[str], names: list[str]) -> None:
    """A variable that names no flag may be another program's, so only a near miss is worth a word."""
    by_name = {variable[len(PREFIX) :]: variable for variable in variables}
    known = (name.removeprefix(PREFIX) for name in names)
    for name, nearest in near_misses(by_name, known).items() if variables else ():
        warn(f"the variable {by_name[name]} names no flag, and is ignored. Did you mean {PREFIX}{nearest}?")
