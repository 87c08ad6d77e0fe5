"""The functions that `${name:...}` may call: Hydra's usual ones, and those that the program hands over."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Protocol

from glowcfg.composition.templates import Unresolvable
from glowcfg.errors import did_you_mean, near_misses
from glowcfg.origin import DEFAULT
from glowcfg.problems import warn
from glowcfg.schema import words
from glowcfg.schema.binder import as_text
from glowcfg.schema.node import Style, TreeNode

Resolvers = Mapping[str, Callable[..., object]]

_BUILT_IN = (
    "oc.env",
    "oc.select",
    "oc.decode",
    "oc.create",
    "oc.deprecated",
    "oc.dict.keys",
    "oc.dict.values",
    "now",
)


class Outside:
    """What interpolations learn from outside the tree. Each answer is kept, so a variation gets the same."""

    #: Whether there is a program with resolvers that we were not given.
    lacks_resolvers = False
    #: Says from its name and value whether a variable is not to be shown.
    withholds: Callable[[str, str], bool] | None = None

    def __init__(self, environ: Mapping[str, str], resolvers: Resolvers) -> None:
        self.environ, self.resolvers, self.now = environ, resolvers, datetime.now().astimezone()
        self.variables: dict[str, str | None] = {}
        self.answers: dict[str, object] = {}

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds only the variables that were read."""
        return vars(self) | {"environ": {}, "resolvers": {}}

    def fresh(self) -> "Outside":
        """One for another tree: the same moment and variables, but no answers yet."""
        other = type(self).__new__(type(self))
        vars(other).update(vars(self), answers={})
        return other

    def variable(self, name: str) -> str | None:
        if self.withholds and name in self.environ and self.withholds(name, self.environ[name]):
            raise Unresolvable(
                f"it reads the environment variable {name}, which only --resolve shows.", "variable"
            )
        return self.variables.setdefault(name, self.environ.get(name))


class Caller(Protocol):
    """The value whose interpolation makes the call."""

    outside: Outside
    is_secret: bool
    #: Whether numbers keep their text, for a declared type to convert.
    keeps_text: bool

    def variable(self, name: str) -> str | None: ...
    def select(self, key: str, default: object) -> object: ...
    def reference(self, name: str) -> object: ...
    def plain(self, result: object) -> object: ...
    def expand(self, text: str, is_element: bool = False) -> object: ...


def call_resolver(name: str, arguments: list[Any], texts: tuple[str, ...], caller: Caller) -> object:
    question = repr((name, arguments))
    if question in caller.outside.answers:
        return caller.outside.answers[question]
    if name in caller.outside.resolvers:
        return caller.outside.answers.setdefault(question, _programs_own(name, arguments, caller))
    if name not in _BUILT_IN:
        known = [*_BUILT_IN, *caller.outside.resolvers]
        which = "its resolver" if caller.is_secret else f"the resolver {name}"
        if caller.outside.lacks_resolvers and not (name.startswith("oc.") and near_misses([name], _BUILT_IN)):
            raise Unresolvable(f"it needs {which}, which only the program has.", "resolver")
        raise Unresolvable(
            f"{which} is not known.{'' if caller.is_secret else did_you_mean(name, known)} An interpolation "
            f"names a key, as ${{group.flag}} does, or calls one of {', '.join(known)}."
        )
    if caller.keeps_text and name != "oc.create":  # OmegaConf has typed these, which turns 1.10 into 1.1
        arguments = [
            text if isinstance(it, int | float) and "$" not in text else it
            for it, text in zip(arguments, texts, strict=True)
        ]
    return _built_in(name, arguments, caller)


def _built_in(name: str, arguments: list[Any], caller: Caller) -> object:
    match name, arguments:
        case "oc.env", [str(variable), *default] if len(default) < 2:
            if (text := caller.variable(variable)) is not None:
                return text
            if not default:
                raise Unresolvable(f"the environment variable {variable} is not set.", "variable")
            return None if default[0] is None else str(default[0])
        case "oc.select", [str(key), *default] if len(default) < 2:
            return caller.select(key, default[0] if default else None)
        case "oc.decode", [None] | [str()]:
            return arguments[0] and _decoded(arguments[0], caller)
        case "oc.create", [dict() | list()]:
            return arguments[0]
        case "oc.deprecated", [str(key), *message] if len(message) < 2:
            warn(f"a key that stands for {key} is deprecated. Use {key}.")
            return caller.reference(key)
        case "oc.dict.keys" | "oc.dict.values", [str(key)]:
            if isinstance(mapping := caller.plain(caller.reference(key)), dict):
                return list(mapping if name.endswith("keys") else mapping.values())
        case "now", [str(pattern)] if pattern.isprintable():
            return caller.outside.now.strftime(pattern)
    raise Unresolvable(f"{name} cannot take these arguments.")


def _decoded(text: str, caller: Caller) -> object:
    if not caller.keeps_text or "${" in text:
        return caller.expand(text, is_element=True)
    if not (words.is_bracketed(text) or words.is_quoted(text.strip())):
        return None if text.strip().lower() == "null" else text
    try:
        return as_text(words.parse(TreeNode(text, Style.TEXT, DEFAULT)))
    except ValueError as error:
        raise Unresolvable(f"oc.decode {error}") from None


def _programs_own(name: str, arguments: list[Any], caller: Caller) -> object:
    try:
        return caller.outside.resolvers[name](*arguments)
    except Unresolvable:
        raise
    except Exception as error:  # it is the file's arguments that it refuses
        cause = "" if caller.is_secret else f": {error}"
        raise Unresolvable(f"the resolver {name} raised a {type(error).__name__}{cause}.") from None
