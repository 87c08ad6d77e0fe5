"""The entries of a file's defaults list, read without importing Hydra."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from glowcfg.problems import Problems
from glowcfg.schema.node import TreeNode

SELF = "_self_"
_GROUP = re.compile(r"((?:(?:optional|override) +)*)([\w./-]+)(?:@([\w./-]*))?")
_VARIABLE = re.compile(r"""\$\{oc\.env:\s*(\w+)\s*(?:,\s*(['"]?)([\w./-]*)\2\s*)?\}""")
#: Hydra hands these to OmegaConf, which would call any resolver that the surrounding program has registered.
_OTHER_CHOICE = re.compile(r"\$\{[\w/@.-]+\}")


class DefaultsEntry(NamedTuple):
    """`- group: option`, or with no group, `- file`."""

    group: str | None
    value: str | list[str] | None
    package: str | None = None
    optional: bool = False
    override: bool = False
    #: The file and line that state it.
    place: str | None = None

    @property
    def options(self) -> list[str]:
        return [self.value] if isinstance(self.value, str) else self.value or []

    def __str__(self) -> str:
        package = "" if self.package is None else f"@{self.package}"
        if self.group is None:
            return f"{self.value}{package}"
        keywords = ("override " if self.override else "") + ("optional " if self.optional else "")
        value = f"[{', '.join(self.value)}]" if isinstance(self.value, list) else self.value or "null"
        return f"{keywords}{self.group}{package}: {value}"


def entries_of(
    listed: TreeNode | None, environ: Mapping[str, str], problems: Problems, *, as_hydra: bool = False
) -> list[DefaultsEntry]:
    """With `as_hydra`, an option's name may call any resolver that OmegaConf has, but has to be text."""
    if listed is None or listed.content is None:
        return []
    if type(listed.content) is not list:
        problems.add(listed.origin, "`defaults` is a list, with items such as `- group: option`.")
        return []
    return [
        entry for node in listed.content if (entry := entry_of(node, environ, problems, as_hydra=as_hydra))
    ]


def entry_of(
    node: TreeNode, environ: Mapping[str, str], problems: Problems, *, as_hydra: bool = False
) -> DefaultsEntry | None:
    entry = _parsed(node, environ)
    if entry is None:
        problems.add(node.origin, "expected `- name`, `- group: option` or `- override /group: option`.")
    elif any(
        len(text) > 255 or (not as_hydra and "${" in _OTHER_CHOICE.sub("", text)) for text in entry.options
    ):
        problems.add(node.origin, "an option is a short name, which may hold ${group} or ${oc.env:NAME}.")
    elif as_hydra and entry.group and (name := _typed_name_in(node)):
        problems.add(node.origin, f'Hydra takes only text as an option\'s name. Write "{name}" in quotes.')
    else:
        return entry
    return None


def _typed_name_in(node: TreeNode) -> str | None:
    """An option's name that YAML reads as a number or a boolean, such as 50 or `no`."""
    values = (value for key, value in node.children() if key != "optional")
    names = (it for value in values for it in value.walk() if isinstance(it.content, str))
    return next((it.content for it in names if isinstance(it.natural, int | float)), None)


def _parsed(node: TreeNode, environ: Mapping[str, str]) -> DefaultsEntry | None:
    place = str(node.origin)
    if isinstance(node.content, str):
        name, at, package = _with_variables(node.content, environ).partition("@")
        if not name or "$" in package or (name == SELF and at):
            return None
        return DefaultsEntry(None, name, package if at else None, place=place)
    members = dict(node.content) if type(node.content) is dict else {}
    # Hydra 1.0 wrote `optional: true` beside the choice, and 1.3 still reads that.
    is_optional = len(members) == 2 and "optional" in members and members.pop("optional").natural is True
    if len(members) != 1:
        return None
    [(key, value)] = members.items()
    match = _GROUP.fullmatch(key)
    if match is None:
        return None
    keywords, group, package = match.groups()
    entry = DefaultsEntry(
        group, None, package, is_optional or "optional" in keywords, "override" in keywords, place
    )
    if value.content is None:
        return entry
    items = value.content if type(value.content) is list else [value]
    if not all(isinstance(item.content, str) for item in items):
        return None
    names = [_with_variables(item.content, environ) for item in items]
    return entry._replace(value=names if type(value.content) is list else names[0])


def _with_variables(text: str, environ: Mapping[str, str]) -> str:
    """Hydra would read the process's own environment. An entry that is overridden needs no variable."""

    def value(found: re.Match[str]) -> str:
        name, _, default = found.groups()
        return environ.get(name, f"(the variable {name} is not set)" if default is None else default)

    return _VARIABLE.sub(value, text)
