"""The one statement of a flag, from which its parsing, help, schema and C variable all derive."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from enum import Enum
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack, overload

from glowcfg.phrases import abridge
from glowcfg.schema.needs import Needs
from glowcfg.schema.node import TreeNode
from glowcfg.schema.words import spell

T = TypeVar("T")

MASK = "********"


class Required(Enum):
    """The default of a flag that the user must set."""

    REQUIRED = "???"

    def __repr__(self) -> str:
        return self.name


REQUIRED = Required.REQUIRED


class FlagOptions(TypedDict, total=False):
    """What `flag` and `define` take beside a default and a doc."""

    #: The name in `--name` and `FLAGS_name`. By default it is the key, with `_` for each dot.
    name: str
    #: More names that the flag answers to.
    aliases: Sequence[str]
    #: Former names, which work with a warning.
    renamed_from: Sequence[str]
    #: Why the flag is gone. It is then accepted with a warning, and has no value.
    retired: str
    #: False makes the flag start-up only: `set_flags` refuses it.
    writable: bool
    #: Masks the value wherever glowcfg shows it.
    secret: bool
    #: For a value that names code to load. Only the command line, the environment or Python may set it.
    runs_code: bool
    #: For a list: each use on the command line adds one item.
    repeated: bool
    minimum: float | timedelta
    maximum: float | timedelta
    choices: Sequence[str]
    #: What an integer counts, such as "KiB". The flag then takes sizes such as 16GiB too.
    unit: str
    #: Returns whether a value is good, or raises a ValueError that says why it is not.
    validate: Callable[[Any], object]
    #: Reads a value that has a grammar of its own, or raises a ValueError. `explain` shows the result.
    parser: Callable[[Any], object]
    #: Without which the flag does nothing. A user who sets it all the same is told before the program starts.
    needs: Needs
    #: Anything else that the program wants to state with the flag. glowcfg only keeps these.
    marks: Sequence[object]


class Place(NamedTuple):
    """A line of the program's source."""

    file: str
    line: int
    module: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def caller(depth: int = 1) -> Place:
    """Where the function that asks was called, or `depth` calls further out."""
    frame = sys._getframe(depth + 1)
    return Place(frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", ""))


class Statement(NamedTuple):
    """A call of `flag`, waiting for its class to give it a key and a type."""

    default: object
    doc: str
    options: FlagOptions
    place: Place

    def __set_name__(self, owner: type, name: str) -> None:
        """In a dataclass it becomes an ordinary field, so that the program can make instances too."""
        if hasattr(owner, "__record__"):
            return
        import copy
        import dataclasses  # late, since it is slow to import

        keywords: dict[str, Any] = {"metadata": {Statement: self}, "repr": not self.options.get("secret")}
        if type(self.default).__hash__ is None:
            keywords["default_factory"] = lambda: copy.deepcopy(self.default)
        else:
            keywords["default"] = self.default
        setattr(owner, name, dataclasses.field(**keywords))


@overload
def flag(default: Required, doc: str, **options: Unpack[FlagOptions]) -> Any: ...
@overload
def flag(default: T, doc: str, **options: Unpack[FlagOptions]) -> T: ...
def flag(default: object, doc: str, **options: Unpack[FlagOptions]) -> object:
    """States a flag in a Group or a Config: `port: int = flag(8080, "Where to listen.", minimum=1)`."""
    return Statement(default, doc, options, caller())


class Written(NamedTuple):
    """A value in a history that was replaced before any type converted it, such as an interpolation."""

    text: object


class FlagType:
    name: str
    #: The words to offer for this type, if it has few values.
    choices: tuple[str, ...] = ()
    nullable = False
    #: Whether a record somewhere within it has a secret field.
    has_secrets = False

    @property
    def expected(self) -> str:
        """What the type takes, in words."""
        raise NotImplementedError

    def error(self, hint: str = "") -> ValueError:
        return ValueError(f"expected {self.expected}.{hint}")

    def fits(self, value: object) -> bool:
        """Whether a converted value is of this type."""
        raise NotImplementedError

    def choice_for(self, value: object) -> "FlagType":
        """The type itself, or the choice of a union that a converted value belongs to."""
        return self

    def unpack(self, node: TreeNode) -> TreeNode:
        """The list or mapping that a node's text spells for this type, or else the node."""
        return node

    def member(self, owner: "Definition", name: str) -> "Definition | None":
        """What `owner`, which is of this type, may hold under a key or a position."""
        return None

    def members(self, value: Any) -> Iterable[tuple[str, object]]:
        """What a converted value holds, by key or by position."""
        return ()

    def plain_of(self, value: Any, members: list[object]) -> object:
        """A value as JSON holds it, given its members in that form."""
        raise NotImplementedError


class Scalar(FlagType):
    """A type of single values."""

    holds: type
    #: Whether `read` is also given a list or a mapping, to make one value of it.
    reads_containers = False

    def read(self, node: TreeNode) -> object:
        return self.convert(node.content)

    def convert(self, value: object) -> object:
        """The value that some text or Python object stands for."""
        raise NotImplementedError

    def plain(self, value: object) -> object:
        """The value as JSON holds it."""
        return value

    def text(self, value: object) -> str:
        """The value as a user types it."""
        return str(self.plain(value))

    def fits(self, value: object) -> bool:
        return isinstance(value, self.holds) and isinstance(value, bool) == (self.holds is bool)

    def plain_of(self, value: object, members: list[object]) -> object:
        return self.plain(value)


class Definition(NamedTuple):
    """A flag, a group, or anything within a flag's value. All are found by their path from the root."""

    path: tuple[str | int, ...]
    key: str
    type: FlagType
    default: object
    doc: str
    options: FlagOptions
    place: Place

    @property
    def name(self) -> str:
        return self.options.get("name") or self.key.replace(".", "_")

    @property
    def label(self) -> str:
        """The key as messages give it, such as `db.replicas[1].weight`."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    @property
    def group(self) -> str:
        return self.key.removesuffix(self.attribute).removesuffix(".")

    @property
    def attribute(self) -> str:
        return str(self.path[-1]) if self.path else ""

    @property
    def writable(self) -> bool:
        return self.options.get("writable", True)

    @property
    def secret(self) -> bool:
        return self.options.get("secret", False)

    @property
    def holds_secrets(self) -> bool:
        return self.secret or self.type.has_secrets

    @property
    def repeated(self) -> bool:
        return self.options.get("repeated", False)

    @property
    def aliases(self) -> Sequence[str]:
        return self.options.get("aliases", ())

    @property
    def former_names(self) -> list[str]:
        """Each former name in the spellings that the present one has."""
        names = []
        for former in self.options.get("renamed_from", ()):
            key = f"{self.group}.{former}" if self.group and "." not in former else former
            names += [key, former if "name" in self.options else key.replace(".", "_")]
        return list(dict.fromkeys(names))

    def member(self, name: str) -> "Definition | None":
        return self.type.member(self, name)

    def inner(self, step: str | int, kind: FlagType, field: "Definition | None" = None) -> "Definition":
        """The definition of a member, which is as secret and as writable as its owner."""
        options: FlagOptions = field.options if field else {}
        if self.secret:
            options = {**options, "secret": True}
        if not self.writable:
            options = {**options, "writable": False}
        key = f"{self.key}.{step}" if self.path else str(step)
        if field:
            return Definition((*self.path, step), key, kind, field.default, field.doc, options, field.place)
        return Definition((*self.path, step), key, kind, REQUIRED, "", options, self.place)

    def parts(self, value: object) -> Iterator[tuple["Definition", object]]:
        """The members of a converted value, each with its definition."""
        if value is None or value is REQUIRED or isinstance(value, Written):
            return
        kind = self.type.choice_for(value)
        for name, member in kind.members(value):
            if definition := kind.member(self, name):
                yield definition, member

    def meaning(self, value: object) -> object:
        """What two values must share to mean the same: their parser's result, if the flag has one."""
        parser = self.options.get("parser")
        return parser(value) if parser and value is not None and value is not REQUIRED else value

    def complaint(self, given: object, reason: str) -> str:
        """The message for a value that the flag cannot take."""
        if not self.path:
            return reason
        if self.secret or (self.type.has_secrets and given is not None):
            return f"{self.label} cannot be {MASK}: {reason.partition(' Did you mean')[0]}"
        if isinstance(given, dict) and isinstance(self.type, Scalar):  # it may be a secret, indented too far
            return f"{self.label} cannot be a mapping: {reason}"
        return f"{self.label} cannot be {'null' if given is None else abridge(repr(given))}: {reason}"

    def hides(self, value: object) -> bool:
        return self.secret and value not in (None, "", (), [], {}, REQUIRED)

    def secrets(self, value: object) -> Iterator[object]:
        """Each single value within a value that must not be shown."""
        if not self.holds_secrets:
            return
        if self.hides(value) and isinstance(self.type.choice_for(value), Scalar):
            yield value
        for definition, member in self.parts(value):
            yield from definition.secrets(member)

    def masked(self, value: object) -> object:
        """The value itself if that may be shown, and otherwise as `plain` gives it."""
        is_secret = not isinstance(value, Written) and (self.hides(value) or list(self.secrets(value)))
        return self.plain(value) if is_secret or isinstance(value, Written) else value

    def plain(self, value: object, *, masks: bool = True) -> object:
        """The value as JSON holds it."""
        if value is None or value is REQUIRED:
            return None
        if isinstance(value, Written):
            return value.text
        if masks and self.hides(value):
            return MASK
        members = [definition.plain(member, masks=masks) for definition, member in self.parts(value)]
        return self.type.choice_for(value).plain_of(value, members)

    def show(self, value: object) -> str:
        """The value for a person to read, with secrets masked."""
        if value is None or value is REQUIRED:
            return "null" if value is None else "(required)"
        if isinstance(value, Written):
            return value.text if isinstance(value.text, str) else spell(value.text)
        if self.hides(value):
            return MASK
        kind = self.type.choice_for(value)
        if not isinstance(kind, Scalar):
            return spell(self.plain(value))
        text = kind.text(value)
        return text if text and text == text.strip() else f"'{text}'"
