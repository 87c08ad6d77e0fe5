"""Settings in variables: `FLAGS_name`, or in capitals under a prefix of the program's own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from glowcfg.errors import near_misses
from glowcfg.origin import Origin
from glowcfg.problems import Problems, located, warn
from glowcfg.schema.binder import Binder
from glowcfg.schema.definition import Definition, Scalar
from glowcfg.schema.node import Style, TreeNode
from glowcfg.schema.registry import GFLAGS_PREFIX, Registry
from glowcfg.schema.words import is_bracketed
from glowcfg.sources.given import Action, Given, GroupChoice
from glowcfg.sources.overrides import group_choice


class Variable(NamedTuple):
    name: str
    text: str
    origin: Origin


def has_prefix(variable: str, registry: Registry) -> bool:
    return variable.upper().startswith(registry.naming.variable(""))


def variables_in(environ: Mapping[str, str], registry: Registry) -> list[Variable]:
    names = sorted(name for name in environ if has_prefix(name, registry))
    return [Variable(name, environ[name], Origin("environment", name)) for name in names]


def flags_by_capitals(registry: Registry) -> dict[str, list[str]]:
    """For each name as a variable spells it after the prefix, one name of each flag that it could mean."""
    if registry.by_capitals is None:
        found: dict[str, dict[str, str]] = {}
        for name, flag in registry.names():
            found.setdefault(name.upper().replace(".", "_"), {}).setdefault(flag.key, name)
        for field in registry.fields.values():
            found.setdefault(field.name.upper(), {field.key: field.key})
        registry.by_capitals = {capitals: list(names.values()) for capitals, names in found.items()}
    return registry.by_capitals


def _names_for(variable: str, registry: Registry) -> list[str]:
    """A name of each flag that a variable could mean."""
    prefix = registry.naming.env_prefix
    if prefix is None:
        return (
            [variable] if variable.startswith(GFLAGS_PREFIX) and registry.find_with_fields(variable) else []
        )
    if not has_prefix(variable, registry):
        return []
    return flags_by_capitals(registry).get(variable[len(prefix) :].upper(), [])


def _spelt(variable: str, registry: Registry) -> str:
    """Under a program's own prefix, letter case does not count."""
    return variable if registry.naming.env_prefix is None else variable.upper()


def flag_of(variable: str, registry: Registry) -> Definition | None:
    """The flag or the group that a variable sets."""
    if names := _names_for(variable, registry):
        return registry.find_with_fields(names[0])
    groups = (group for group in registry.groups.values() if group.path)
    return next((it for it in groups if registry.variable_of(it) == _spelt(variable, registry)), None)


def from_variables(
    variables: Sequence[Variable],
    registry: Registry,
    problems: Problems,
    groups: Callable[[], Iterable[str]],
    *,
    judges_names: bool,
) -> tuple[list[GroupChoice], list[Given]]:
    """The options that variables choose among `groups`, and the values that they give."""
    if not variables:
        return [], []
    by_variable = {registry.naming.variable(group.replace("/", "_")): group for group in groups()}
    choices, givens, strangers = [], [], []
    for variable in variables:
        _, text, origin = variable
        names, group = _names_for(variable.name, registry), by_variable.get(_spelt(variable.name, registry))
        flag = registry.find_with_fields(names[0]) if names else None
        if group and not text.lstrip().startswith("{") and not (flag and _takes(flag, text)):
            choices += [group_choice(group, text.strip(), "", origin)] if text.strip() else []
        elif len(names) > 1:
            problems.add(origin, f"it could mean {' or '.join(names)}. Set that flag in another way.")
        elif ambiguity := flag and registry.ambiguity(names[0]):
            problems.add(origin, ambiguity)
        elif flag or group:
            key = names[0] if flag else str(group).replace("/", ".")
            givens.append(Given(key, TreeNode(text, Style.TEXT, origin), Action.FORCE))
        else:
            strangers.append(variable)
    refuse_disagreements(givens, registry, problems)
    if strangers and judges_names:
        _judge_strangers(strangers, registry, list(by_variable), problems)
    return choices, givens


def _takes(flag: Definition, text: str) -> bool:
    """Whether the text is a value for a flag that has a folder of options too."""
    return isinstance(flag.type, Scalar) or is_bracketed(text)


def refuse_disagreements(givens: list[Given], registry: Registry, problems: Problems) -> None:
    """Variables have no order, and nor have a folder's files, so two for one flag must agree."""
    binder, firsts = Binder(Problems(), runs_checks=False), dict[str, Given]()
    for given in givens:
        flag = registry.find_with_fields(given.key)
        first = firsts.setdefault(flag.key, given) if flag else given
        if flag and first is not given and binder.bind(flag, first.node) != binder.bind(flag, given.node):
            problems.add(
                given.node.origin,
                f"{first.node.origin.source} gives {flag.key} another value. Unset one of them.",
            )


def _judge_strangers(
    strangers: list[Variable], registry: Registry, of_groups: list[str], problems: Problems
) -> None:
    """A variable that names no flag may be another program's, so only a near miss is worth a word.

    Many programs share `FLAGS_`, so there it is a warning. Without any prefix, nothing can be said.
    """
    prefix, is_own = registry.naming.variable(""), registry.naming.env_prefix is not None
    if not prefix:
        return
    flags = {
        registry.variable_of(flag): flag for flag in (*registry.flags.values(), *registry.fields.values())
    }
    known = [name.removeprefix(prefix) for name in (*flags, *of_groups)]
    by_name = {variable.name[len(prefix) :]: variable for variable in strangers}
    nearest = near_misses(by_name, known)
    containers = [name for name, flag in flags.items() if not isinstance(flag.type, Scalar)]
    for name, (variable, _, origin) in by_name.items():
        where = origin.source if origin.kind == "file" else None
        near = nearest.get(name) or (is_own and _near_short_name(name.upper(), known))
        outer = next((it for it in containers if variable.upper().startswith(f"{it}_")), None)
        own = registry.naming.command and registry.find(name.lower())
        if own and is_own:  # only a warning, since Kubernetes sets such names as SHOP_PORT
            near = registry.variable_of(own).removeprefix(prefix)
        if near and (own or not is_own):
            hint = f"Did you mean {prefix}{near}?"
            warn(located(where, f"the variable {variable} names no flag, and is ignored. {hint}"))
        elif near:
            problems.add(where, f"the variable {variable} names no flag. Did you mean {prefix}{near}?")
        elif is_own and outer:
            problems.add(where, f"the variable {variable} names no flag. Give all of {outer}, as JSON.")


def _near_short_name(name: str, known: list[str]) -> str | None:
    """As PROT is to PORT: the two are the same once each loses a letter at most."""

    def shortened(word: str) -> set[str]:
        return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}

    slips = shortened(name) if len(name) < 7 else set()
    return next((it for it in known if 3 < len(it) < 7 and slips & shortened(it)), None)
