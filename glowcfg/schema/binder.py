"""Converts nodes by their definitions, and reports every mistake with its full path."""

import re
from collections.abc import Iterator

from glowcfg.errors import did_you_mean
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, located, warn
from glowcfg.schema.containers import OPEN, Dict, List, Listing, Record, Tuple, Union
from glowcfg.schema.definition import REQUIRED, Definition, FlagType, Scalar
from glowcfg.schema.frozen import FrozenDict
from glowcfg.schema.node import Style, TreeNode
from glowcfg.schema.scalars import String
from glowcfg.schema.secrecy import masked

#: Config files travel, so only these may name code to load.
_TRUSTED_KINDS = ("default", "application", "argument", "environment", "python")


class Binder:
    """`bind` gives REQUIRED, which is no value, for a node whose mistakes it has reported."""

    def __init__(self, problems: Problems, *, runs_checks: bool = True) -> None:
        self.problems, self.runs_checks = problems, runs_checks

    def bind(self, flag: Definition, node: TreeNode) -> object:
        try:
            value = self._converted(flag, flag.type, node)
        except ValueError as error:
            return self.refuse(flag, node, str(error))
        return self.checked(flag, node, value) if flag.options and value is not REQUIRED else value

    def checked(self, flag: Definition, node: TreeNode, value: object) -> object:
        """The value, if its source may give it and its flag's own functions accept it."""
        if not self.runs_checks:
            return value
        if flag.options.get("runs_code") and value != flag.default and (untrusted := _untrusted(node)):
            # This comes before the validator, which may well load what the value names.
            self.problems.add(
                untrusted,
                f"{flag.label} names code to load, so no file may set it. Give it on the command line "
                "itself, in the environment or from Python.",
            )
            return REQUIRED
        if value is not None and (reason := _objection(flag, value)):
            return self.refuse(flag, node, reason)
        return value

    def refuse(self, flag: Definition, node: TreeNode, reason: str) -> object:
        self.problems.add(node.origin, flag.complaint(as_text(node), reason))
        return REQUIRED

    def _converted(self, flag: Definition, kind: FlagType, node: TreeNode) -> object:
        if node.content is None:
            if not kind.nullable:
                raise kind.error(_instead_of_null(kind))
            return None
        if node.content == "" and kind.nullable and empty_means_null(kind):
            return None
        if isinstance(kind, Scalar):
            if node.is_container and not kind.reads_containers:
                is_text = isinstance(kind, String) and node.style is Style.YAML
                raise kind.error(" Brackets make a list or a mapping, unless quoted." if is_text else "")
            return kind.read(node)
        node = kind.unpack(node)
        if isinstance(kind, Union):
            return self._chosen(flag, kind, node)
        if isinstance(kind, Listing) and type(node.content) is list:
            return self._items(flag, kind, node)
        if isinstance(kind, Dict) and type(node.content) is dict:
            return self._mapping(flag, kind, node)
        if isinstance(kind, Record) and type(node.content) is dict:
            return self._record(flag, kind, node)
        raise kind.error()

    def _items(self, flag: Definition, kind: Listing, node: TreeNode) -> object:
        if isinstance(kind, Tuple) and len(node.content) != len(kind.items):
            raise kind.error()
        items = [
            self.bind(flag.inner(position, kind.item_at(position) or kind), item)
            for position, item in enumerate(node.content)
        ]
        return REQUIRED if any(item is REQUIRED for item in items) else kind.build(items)

    def _mapping(self, flag: Definition, kind: Dict, node: TreeNode) -> object:
        members: dict[object, object] = {}
        for name, child in node.children():
            try:
                key = kind.keys.read(child.key) if child.key else kind.keys.convert(name)
            except ValueError as error:
                self.problems.add(child.origin, f"{flag.label} cannot have the key {abridge(name)}: {error}")
                members[name] = REQUIRED
            else:
                member = flag.inner(name, kind.values)
                if key in members and kind is not OPEN.dict:  # there the later wins, as in Hydra
                    self.problems.add(child.origin, f"{member.label} is given twice, in two spellings.")
                members[key] = self.bind(member, child)
        return REQUIRED if any(member is REQUIRED for member in members.values()) else FrozenDict(members)

    def _record(self, flag: Definition, kind: Record, node: TreeNode) -> object:
        before, given = self.problems.count, dict(self._given_fields(flag, kind, node))
        strangers = [key for key, child in node.children() if child not in given.values()][:100]
        values = {}
        for name, stated in kind.fields.items():
            field = flag.inner(name, stated.type, stated)
            if name in given or name in kind.groups:
                values[name] = self.bind(field, given.get(name) or node.holding({}))
            elif field.default is REQUIRED:
                is_misspelt = any(did_you_mean(other[:100], [name]) for other in strangers)
                if not is_misspelt:
                    self.problems.add(
                        node.origin, f"{field.label} is required: expected {field.type.expected}."
                    )
            else:
                values[name] = field.default
        if self.problems.count > before or any(value is REQUIRED for value in values.values()):
            return REQUIRED
        try:
            made = kind.build(values)
            reasons = list(broken_rules(made, kind)) if self.runs_checks else []
        except ValueError as error:
            made, reasons = REQUIRED, [str(error)]
        for reason in reasons:
            secrets = [it for name, value in values.items() for it in kind.fields[name].secrets(value)]
            shown = "a rule refuses it." if flag.secret else masked(reason, secrets)
            self.problems.add(node.origin, f"{flag.label}: {shown}" if flag.path else shown)
        return REQUIRED if reasons else made

    def _given_fields(self, flag: Definition, kind: Record, node: TreeNode) -> Iterator[tuple[str, TreeNode]]:
        seen: set[str] = set()
        for name, child in node.children():
            field = self.field_named(flag, kind, name, child)
            if field is None:
                self.problems.add(child.origin, unknown_member(flag, name, kind.fields, self.problems))
            elif field in seen:
                self.problems.add(child.origin, f"{flag.inner(field, kind).label} is given twice.")
            else:
                seen.add(field)
                yield field, child

    def field_named(self, flag: Definition, kind: Record, name: str, node: TreeNode) -> str | None:
        if field := kind.member(flag, name):
            return field.attribute
        field = next((it for it in kind.fields.values() if name in (*it.aliases, *it.former_names)), None)
        if field and name not in field.aliases:
            warn(located(node.origin, f"{flag.inner(name, kind).label} is now called {field.attribute}."))
        return field.attribute if field else None

    def _chosen(self, flag: Definition, kind: Union, node: TreeNode) -> object:
        candidates = kind.candidates(node)
        if len(candidates) == 1 and (node.is_container or kind.nullable):
            return None if node.content is None else self._converted(flag, candidates[0], node)
        problems, objections = self.problems, []
        try:
            for candidate in candidates:
                self.problems = Problems()
                try:
                    value = self._converted(flag, candidate, node)
                except ValueError:
                    continue
                if value is not REQUIRED:
                    return value
                if node.is_container and self.problems.messages:
                    name = candidate.kind.__name__ if isinstance(candidate, Record) and candidate.kind else ""
                    objections.append(f" As {name or candidate.name}: {self.problems.messages[0]}")
        finally:
            self.problems = problems
        raise kind.error("".join(objections) or did_you_mean(str(node.content)[:100], kind.choices))


def as_text(node: TreeNode) -> object:
    """Plain data in which each single value is still as its source gave it."""
    if type(node.content) is list:
        return [as_text(item) for item in node.content]
    if type(node.content) is dict:
        return {name: as_text(child) for name, child in node.children()}
    return node.content


def unknown_member(owner: Definition, name: str, known: dict[str, Definition], problems: Problems) -> str:
    if owner.secret:
        return f"{owner.label} has a key that it cannot have. Its keys are {', '.join(known)}."
    shown = abridge(re.split(r"[:=\s]", name)[0])  # what follows may be a secret
    hint = did_you_mean(shown, known, f"{owner.label}." if owner.path else "") if problems.are_few else ""
    label = owner.inner(shown, owner.type).label
    return f"there is no key {label}.{hint or ' The keys are ' + ', '.join(known) + '.'}"


def empty_means_null(kind: FlagType) -> bool:
    """Flagfiles and variables have no null, so they write it as nothing where that is no other value."""
    if isinstance(kind, Union):
        return all(map(empty_means_null, kind.options))
    return not (isinstance(kind, List) or kind.fits(""))


def broken_rules(holder: object, kind: Record, *, is_complete: bool = True) -> Iterator[str]:
    for name in kind.rules:
        try:
            if getattr(holder, name)() is False:
                yield f"the rule {type(holder).__name__}.{name} does not hold."
        except AttributeError:
            if is_complete:  # otherwise the rule read a flag that has no value to judge
                raise
        except ValueError as error:
            yield str(error)
        except Exception as error:
            if not (kind.has_secrets or isinstance(error, AssertionError)):  # a traceback may show a secret
                raise
            yield f"the rule {type(holder).__name__}.{name} raised {type(error).__name__}: {error}"


def _objection(flag: Definition, value: object) -> str | None:
    """Why the flag's parser or validator refuses a value, if one does."""
    parser, validate = flag.options.get("parser"), flag.options.get("validate")
    try:
        if parser:
            parser(value)
        if validate and not validate(value):
            name = getattr(validate, "__name__", "")
            return f"its validator {name + ' ' if name.isidentifier() else ''}did not return true."
    except Exception as error:
        if flag.holds_secrets:  # any exception's words, and its traceback, may quote the value
            return f"its validator refuses it, with a {type(error).__name__}."
        if not isinstance(error, ValueError):
            raise
        return str(error)
    return None


def _untrusted(node: TreeNode) -> Origin | None:
    return next((each.origin for each in node.walk() if each.source.kind not in _TRUSTED_KINDS), None)


def _instead_of_null(kind: FlagType) -> str:
    if type(kind) is String:
        return " Write '' for no text; None and 'null' are words."
    return " Write [] for no items." if isinstance(kind, List) else ""
