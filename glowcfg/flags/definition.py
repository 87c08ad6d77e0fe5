"""The one statement of a flag, from which its parsing, help, schema and C variable all derive."""

import re
import sys
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack, overload

from glowcfg.errors import SettingsError
from glowcfg.flags.types import FlagType, List, String, flag_type, split_optional, type_of
from glowcfg.phrases import abridge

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

    #: The name in `--name` and `FLAGS_name`. By default it is the key, with `_` for the dot.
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
    minimum: float
    maximum: float
    choices: Sequence[str]
    #: What an integer counts, such as "KiB". The flag then takes sizes such as 16GiB too.
    unit: str
    #: Returns whether a value is good, or raises a ValueError that says why it is not.
    validate: Callable[[Any], object]
    #: Reads a value that has a grammar of its own, or raises a ValueError. `explain` shows the result.
    parser: Callable[[Any], object]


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


@overload
def flag(default: Required, doc: str, **options: Unpack[FlagOptions]) -> Any: ...
@overload
def flag(default: T, doc: str, **options: Unpack[FlagOptions]) -> T: ...
def flag(default: object, doc: str, **options: Unpack[FlagOptions]) -> object:
    """States a flag in a Group or a Config: `port: int = flag(8080, "Where to listen.", minimum=1)`."""
    return Statement(default, doc, options, caller())


class Definition(NamedTuple):
    key: str
    type: FlagType
    default: object
    optional: bool
    doc: str
    options: FlagOptions
    place: Place

    @property
    def name(self) -> str:
        return self.options.get("name") or self.key.replace(".", "_")

    @property
    def group(self) -> str:
        return self.key.rpartition(".")[0]

    @property
    def attribute(self) -> str:
        return self.key.rpartition(".")[2]

    @property
    def writable(self) -> bool:
        return self.options.get("writable", True)

    @property
    def secret(self) -> bool:
        return self.options.get("secret", False)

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

    @property
    def empty_means_null(self) -> bool:
        """Flagfiles and variables have no null, so they write it as nothing where that is no other value."""
        return not (type(self.type) in (String, List) or "" in self.type.choices)

    @property
    def ways_to_set(self) -> str:
        return f"{self.key}=VALUE, --{self.name}=VALUE, the variable FLAGS_{self.name} or a config file"

    def convert(self, given: object) -> object:
        """The checked value that some text or Python object stands for."""
        if self.optional and (given is None or (given == "" and self.empty_means_null)):
            return None
        try:
            value = self.type.convert(given)
        except ValueError as error:
            raise self.refusal(given, str(error)) from None
        if "validate" in self.options or "parser" in self.options:
            try:
                self._validate(value)
            except ValueError as error:
                # A validator's own words may quote the value.
                raise self.refusal(
                    given, "its validator refuses it." if self.secret else str(error)
                ) from None
        return value

    def meaning(self, value: object) -> object:
        """What two values must share to mean the same: their parser's result, if the flag has one."""
        parser = self.options.get("parser")
        return parser(value) if parser and value is not None and value is not REQUIRED else value

    def without_checks(self) -> "Definition":
        """The same flag, converted by its type alone."""
        return self._replace(options={"secret": self.secret})

    def _validate(self, value: object) -> None:
        if parser := self.options.get("parser"):
            parser(value)
        if (validate := self.options.get("validate")) and not validate(value):
            name = getattr(validate, "__name__", "")
            raise ValueError(f"its validator {name + ' ' if name.isidentifier() else ''}did not return true.")

    def refusal(self, given: object, reason: str) -> SettingsError:
        if self.secret:
            return SettingsError(f"{self.key} cannot be {MASK}: {reason.partition(' Did you mean')[0]}")
        return SettingsError(f"{self.key} cannot be {abridge(repr(given))}: {reason}")

    def hides(self, value: object) -> bool:
        return self.secret and value not in (None, "", (), REQUIRED)

    def plain(self, value: object) -> object:
        """The value as JSON holds it, masked if it is secret."""
        if value is None or value is REQUIRED:
            return None
        return MASK if self.hides(value) else self.type.plain(value)

    def show(self, value: object) -> str:
        """The value for a person to read, masked if it is secret."""
        if value is None or value is REQUIRED:
            return "null" if value is None else "(required)"
        if self.hides(value):
            return MASK
        text = self.type.text(value)
        if isinstance(self.type, List):
            return f"[{text}]"
        return text if text and text == text.strip() else f"'{text}'"


def build_definition(key: str, annotation: object, statement: Statement) -> Definition:
    """Checks a statement, default included. With no annotation, the default gives the type."""
    default, doc, options, place = statement
    try:
        _check_options(key, doc, options)
        if annotation is None and (default is None or default is REQUIRED):
            raise ValueError("its default does not tell its type, so state the type.")
        annotation, optional = split_optional(type_of(default) if annotation is None else annotation)
        limits = options.get("minimum"), options.get("maximum"), options.get("unit"), options.get("choices")
        kind = flag_type(annotation, *limits)
        if options.get("repeated") and not isinstance(kind, List):
            raise ValueError("a repeated flag is a list, so give it the type tuple[T, ...].")
    except ValueError as error:
        raise SettingsError(f"{place}: cannot define {key}: {error}") from None
    definition = Definition(key, kind, default, optional or default is None, doc, options, place)
    if default is REQUIRED:
        return definition
    try:
        checked = definition.convert(default)
    except SettingsError as error:
        raise SettingsError(f"{place}: bad default: {error}") from None
    return definition if checked is default else definition._replace(default=checked)


def _check_options(key: str, doc: object, options: FlagOptions) -> None:
    if not isinstance(doc, str):
        raise ValueError("its doc must be a string.")
    if key.count(".") > 1 or not all(part.isidentifier() and part[0] != "_" for part in key.split(".")):
        raise ValueError(
            "a key is `flag` or `group.flag`, in letters, digits and `_`, starting with a letter."
        )
    if unknown := options.keys() - FlagOptions.__optional_keys__:
        known = ", ".join(FlagOptions.__annotations__)
        raise ValueError(f"there is no option {min(unknown)}. The options are {known}.")
    name = options.get("name", key.replace(".", "_"))
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(
            f"its name {name!r} must be usable in C and in a shell: ASCII letters, digits and `_`."
        )
    for names in (options.get("aliases", ()), options.get("renamed_from", ())):
        if isinstance(names, str) or not all(re.fullmatch(r"\w[\w.-]*", other) for other in names):
            raise ValueError("aliases and renamed_from are lists of names.")
