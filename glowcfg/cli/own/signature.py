"""The positional arguments that an application's main function takes after its configuration."""

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any, get_type_hints

from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.annotations import build_definition
from glowcfg.schema.binder import Binder
from glowcfg.schema.definition import REQUIRED, Definition, Place, Statement
from glowcfg.schema.node import Style, TreeNode

if TYPE_CHECKING:
    import inspect

#: The bit of a code object's flags for `*arguments`.
_TAKES_ANY_NUMBER = 4


class _Parameter:
    """Its annotation converts it, as a flag's does. A default from `flag` adds a doc and limits."""

    def __init__(self, parameter: "inspect.Parameter", function: Callable[..., object]) -> None:
        self.name, self.takes_rest = parameter.name.upper(), parameter.kind is parameter.VAR_POSITIONAL
        stated = parameter.default if isinstance(parameter.default, Statement) else None
        self.is_stated = stated is not None
        self.default = stated.default if stated else parameter.default
        self.is_required = self.default is parameter.empty or self.default is REQUIRED
        self.definition: Definition | None = None
        hint, key = _annotation_of(parameter, function), self.name.strip("_")
        if stated:
            self.definition = build_definition(key, hint, stated)
            self.default = self.definition.default
        elif hint not in (None, str, object, Any):
            try:
                self.definition = build_definition(key, hint, Statement(REQUIRED, "", {}, Place("", 0, "")))
            except SettingsError:  # no flag could have this type, so the function gets the text
                self.definition = None

    def converted(self, text: str, problems: Problems) -> object:
        if self.definition is None:
            return text
        node = TreeNode(text, Style.TEXT, Origin("argument", self.name))
        return Binder(problems).bind(self.definition, node)


def _annotation_of(parameter: "inspect.Parameter", function: Callable[..., object]) -> object:
    """Each is read by itself, since another may name what only a type checker imports."""
    import inspect

    if parameter.annotation is parameter.empty:
        return None
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        names = getattr(inspect.unwrap(function), "__globals__", {})
        return get_type_hints(holder, names, include_extras=True)["it"]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return None


def _parameters_of(function: Callable[..., object]) -> list[_Parameter]:
    """Those that take positional arguments. Most functions have none, and need not import inspect."""
    code = function.__code__ if isinstance(function, FunctionType) and not vars(function) else None
    if code and code.co_argcount == 1 and not code.co_flags & _TAKES_ANY_NUMBER:
        return []
    import inspect

    parameters = inspect.signature(function).parameters.values()
    positional = [it for it in parameters if it.kind not in (it.KEYWORD_ONLY, it.VAR_KEYWORD)]
    if not positional:
        raise TypeError(f"{function.__name__} must take the configuration as its first parameter")
    first = 0 if positional[0].kind is inspect.Parameter.VAR_POSITIONAL else 1
    return [_Parameter(parameter, function) for parameter in positional[first:]]


class Positionals:
    """Those of a function. For a subcommand, its word comes first."""

    def __init__(self, function: Callable[..., object], word: str = "") -> None:
        parameters = _parameters_of(function)
        self._rest = [it for it in parameters if it.takes_rest]
        self._named = [it for it in parameters if not it.takes_rest]
        self._skipped = 1 if word else 0
        self.word, self.description = word, function.__doc__ or ""

    @property
    def usage(self) -> str:
        words = [it.name if it.is_required else f"[{it.name}]" for it in self._named]
        return " ".join([*words, *(f"[{it.name}...]" for it in self._rest)])

    @property
    def meanings(self) -> dict[str, str]:
        """For help: what each argument is, if more is known than its name."""
        typed = [(it.name, it.definition) for it in (*self._named, *self._rest) if it.definition]
        return {name: f"{it.doc} ({it.type.expected})" if it.doc else it.type.expected for name, it in typed}

    @property
    def first_choices(self) -> Sequence[str]:
        """The words that the first argument's type lists."""
        first = next(iter([*self._named, *self._rest]), None)
        return list(first.definition.type.choices) if first and first.definition else []

    def lacking(self, arguments: list[str]) -> list[str]:
        """The mistakes in the arguments, but for any surplus."""
        problems = Problems()
        self._converted(arguments, problems)
        return problems.messages

    def surplus(self, arguments: list[str]) -> list[str]:
        return [] if self._rest else arguments[self._skipped + len(self._named) :]

    def values(self, arguments: Sequence[str]) -> list[object]:
        problems = Problems()
        values = self._converted(arguments, problems)
        problems.refuse()
        return values

    def _converted(self, arguments: Sequence[str], problems: Problems) -> list[object]:
        texts, count = arguments[self._skipped :], len(self._named)
        values = [it.converted(text, problems) for it, text in zip(self._named, texts, strict=False)]
        for unfilled in self._named[len(texts) :]:
            if unfilled.is_required:
                problems.add(None, f"the argument {unfilled.name} is missing.")
            if any(it.is_stated for it in self._named):  # Python would pass the call of `flag` itself
                values.append(unfilled.default)
        return values + [rest.converted(text, problems) for rest in self._rest for text in texts[count:]]


class CommandChoice(Positionals):
    """Those of a program with subcommands, on a line that names none."""

    def __init__(self, main: Callable[..., object], subcommands: Mapping[str, Callable[..., object]]) -> None:
        super().__init__(main)
        if self._named or self._rest:
            raise TypeError(f"{main.__name__} has subcommands, so it takes only the configuration")
        self.summaries = {
            word: (function.__doc__ or "").strip().partition("\n")[0]
            for word, function in subcommands.items()
        }

    def lacking(self, arguments: list[str]) -> list[str]:
        listed = f"The commands are {', '.join(self.summaries)}."
        if not arguments:
            return [f"the command is missing. {listed}"]
        if arguments[0] in self.summaries:
            return [f"the command {arguments[0]} must come before its own flags, and before any --."]
        if hint := did_you_mean(arguments[0][:100], self.summaries):
            return [f"there is no command {abridge(arguments[0])}.{hint} {listed}"]
        return [f"the first argument is no command. {listed}"]  # it may be a misspelt secret's value

    def surplus(self, arguments: list[str]) -> list[str]:
        return []
