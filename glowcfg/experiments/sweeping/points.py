"""The points of a sweep, each composed and checked before any runs."""

import re
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any, Generic, NamedTuple

from glowcfg.composition.composer import Composer, Composition
from glowcfg.composition.config import C, Config, snapshot_of
from glowcfg.composition.tree import node_at
from glowcfg.errors import Error, SettingsError
from glowcfg.experiments.json_tree import as_stored
from glowcfg.experiments.masking import masked_tree, secret_texts
from glowcfg.experiments.sweeping.syntax import Values, swept_values
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, SettingsWarning, warn
from glowcfg.schema.containers import Listing
from glowcfg.schema.definition import MASK, Definition, Scalar
from glowcfg.schema.node import typed_as_word
from glowcfg.schema.registry import split_key
from glowcfg.schema.scalars import String
from glowcfg.schema.words import is_bracketed, unquote
from glowcfg.sources.command_line import Request, Word, hydra_word
from glowcfg.sources.overrides import shown_words

MAX_POINTS = 10_000
_MAX_MISTAKES = 10
#: The start of values for a group that are no options of it.
_MAPPINGS = re.compile(r"(?:\w+\()*\s*\{")

#: Is told how many points have been found sound, and how many there are.
Checked = Callable[[int, int], None]


class SweepPoint(NamedTuple, Generic[C]):
    #: What the sweep varies: a flag's value or a group's option, as JSON holds it.
    settings: dict[str, Any]
    request: Request
    composition: Composition[C]

    @property
    def config(self) -> C:
        return self.composition.config


class SweptSetting(NamedTuple):
    position: int  # among the line's words
    name: str
    definition: Definition | None  # None for a group
    values: Values


def points_of(
    composer: Composer[C],
    request: Request,
    *,
    check: Callable[[C], object] = lambda config: None,
    known_only: bool = False,
    options: Sequence[str] = (),
    checked: Checked = lambda done, total: None,
) -> list[SweepPoint[C]]:
    """Every combination, with the last setting varying fastest. `check` may refuse a configuration."""
    axes = list(axes_of(composer, request))
    if (count := prod(axis.values.size for axis in axes)) > MAX_POINTS:
        sizes = " x ".join(f"{axis.values.size} of {axis.name}" for axis in axes)
        raise SettingsError(f"the sweep has {count} points ({sizes}), over the limit of {MAX_POINTS:,}.")
    problems, points, labels = Problems(), [], []
    compose = partial(composer.compose, known_only=known_only, options=options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SettingsWarning)
        for texts in product(*(axis.values.texts for axis in axes)):
            try:
                point = point_at(request, axes, texts, compose)
                check(point.config)
            except Error as error:
                problems.add(None, error)
                if len(problems.messages) >= _MAX_MISTAKES:
                    break
                continue
            points.append(point)
            labels.append(" ".join(_shown(composer, point.request.words[it.position]) for it in axes))
            checked(len(points), count)
    problems.refuse()
    _refuse_twins(points, labels)
    for message in dict.fromkeys(str(each.message) for each in caught):
        warn(message)
    return points


def point_at(
    request: Request,
    axes: Sequence[SweptSetting],
    texts: Sequence[str],
    compose: Callable[[Request], Composition[C]],
) -> SweepPoint[C]:
    """That with one value for each axis."""
    words, chosen = list(request.words), list(zip(axes, texts, strict=True))
    for axis, text in chosen:
        if axis.definition is None and _looks_like_no_name(text):
            text = f"'{text}'"
        words[axis.position] = hydra_word(words[axis.position].name, text, words[axis.position].prefix)
    composition = compose(request.with_words(words))
    settings = {axis.name: _plain(axis, text, composition.config) for axis, text in chosen}
    return SweepPoint(settings, request.with_words(words), composition)


def _looks_like_no_name(option: str) -> bool:
    """Hydra would take the option `50` for a number, unless it has quotes."""
    return isinstance(typed_as_word(option), int | float)


def would_sweep(composer: Composer[Any], request: Request) -> bool:
    """Whether a line that was refused gives several values to something that takes one."""
    try:
        axes = axes_of(composer, request)
        return any(
            it.values.size > 1 and not (it.definition and type(it.definition.type) is String) for it in axes
        )
    except SettingsError:
        return False


def axes_of(composer: Composer[Any], request: Request) -> Iterator[SweptSetting]:
    search, seen = composer.search_path(request), set()
    for position, word in enumerate(request.words):
        group = word.name.partition("@")[0]
        is_group = not _MAPPINGS.match(word.value or "") and (
            composer.is_choice(word, search)
            or (word.style == "hydra" and word.name in search.standing_groups)
        )
        definition = None if is_group else composer.registry.definition_at(word.name)
        if word.value is None or word.prefix == "~" or not (definition or is_group):
            continue
        if definition and _is_one_secret(definition, word.value):
            continue
        name = definition.key if definition else word.name
        options = None if definition else search.options(group)
        try:
            is_list, is_hydras = _holds_list(definition, word.value), composer.registry.is_open
            values = swept_values(word.value, is_list, options, keeps_escapes=is_hydras)
            if values and not values.size:
                raise SettingsError("that is no value at all.")
        except SettingsError as error:
            given = MASK if definition and definition.holds_secrets else abridge(repr(word.value))
            cause = "it is not in Hydra's sweep syntax." if given == MASK else error
            raise SettingsError(f"cannot sweep {name} over {given}: {cause}") from None
        if values and name in seen:
            raise SettingsError(f"{name} is swept twice. List all of its values in one setting.")
        if values:
            seen.add(name)
            yield SweptSetting(position, name, definition, values)


def _is_one_secret(definition: Definition, text: str) -> bool:
    """A password may well have a comma. One between two lists or mappings is no part of it."""
    is_container = is_bracketed(text) and not isinstance(definition.type, Scalar)
    return definition.holds_secrets and not (is_container or text.startswith("choice("))


def _holds_list(definition: Definition | None, text: str) -> bool:
    """A flag with a grammar of its own, such as `a=1,b=2`, needs its commas too. `[a,b],[c]` is two lists."""
    if definition is None or is_bracketed(text):
        return False
    return isinstance(definition.type, Listing) or "parser" in definition.options


def _plain(axis: SweptSetting, text: str, config: Config) -> object:
    if axis.definition is None:
        return unquote(text)
    snapshot = snapshot_of(config)
    if snapshot.registry.is_open:  # as it is written, like the point's record
        node = node_at(snapshot.root, split_key(axis.name))
        return masked_tree(as_stored(node.written()) if node else unquote(text), axis.name)
    definition, value = snapshot.lookup(axis.name)
    return definition.plain(value)


def _shown(composer: Composer[Any], word: Word) -> str:
    return abridge(shown_words(word, composer.registry)[0])


def _refuse_twins(points: Sequence[SweepPoint[Any]], labels: Sequence[str]) -> None:
    firsts: dict[Hashable, int] = {}
    for number, point in enumerate(points):
        if (first := firsts.setdefault(_identity(point), number)) != number:
            raise SettingsError(
                f"the points `{labels[first]}` and `{labels[number]}` are identical: "
                + _why_identical(points[first].config, point.config)
            )


def _identity(point: SweepPoint[Any]) -> Hashable:
    snapshot = snapshot_of(point.config)
    if snapshot.registry.is_open:  # such a program can also see Hydra's settings, and which options it got
        return repr([point.settings, secret_texts(point.config)])
    flags = snapshot.registry.flags
    return frozenset((key, _meaning(flags[key], value)) for key, value in snapshot.changed().items())


def _meaning(definition: Definition, value: object) -> Hashable:
    return repr(definition.meaning(value)) if "parser" in definition.options else value


def _why_identical(first: Config, second: Config) -> str:
    registry = snapshot_of(first).registry
    declared = {} if registry.is_open else registry.flags
    for key, definition in declared.items():
        histories = first.history(key), second.history(key)
        winner = histories[0][-1]
        if histories[0] != histories[1] and winner == histories[1][-1]:
            return (
                f"{winner.origin} is stronger, and makes {key} {definition.show(first[key])} in both. "
                "Remove it, or sweep that flag itself at the end of the line."
            )
    return "they give every flag the same value. Leave one out, or remove the later setting that undoes them."
