"""Composes each primary config of a Hydra project with each option, one at a time."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from glowcfg.composition.config import snapshot_of
from glowcfg.composition.templates import Unresolvable, unresolved_in
from glowcfg.origin import Origin
from glowcfg.problems import Mistakes, Problems
from glowcfg.sources.command_line import Request, hydra_word
from glowcfg.trees.composer import Tree, TreeComposer

#: How a file is tried. A `nested` one lies in a folder within its group, and an `added` one needs a +.
Way = Literal["primary", "option", "nested", "added"]
_PLAINLY_TEXT = re.compile(r"(?i)(?!(?:null|true|false|inf|nan)$)[a-z_][a-z0-9_./-]*")


class Variant(NamedTuple):
    """One composition, made to try one file."""

    primary: str
    #: By the group's key, with a + before it where that is needed. The last one chooses the file.
    choices: Mapping[str, str]
    #: That of the file, such as `db/mysql`.
    name: str
    way: Way
    tree: Tree
    #: Why it cannot be composed.
    errors: list[str]
    #: The mistakes in its interpolations.
    failures: list[Unresolvable]
    #: The keys that interpolations read.
    read: frozenset[str]
    #: The composition that it differs from by its last choice.
    context: "Variant | None" = None

    @property
    def group(self) -> str:
        return list(self.choices)[-1] if self.way != "primary" else ""

    @property
    def line(self) -> str:
        """The arguments that compose it."""
        return " ".join([f"--config-name {self.primary}", *map("=".join, self.choices.items())])

    def has_file(self, name: str) -> bool:
        return any(config_name(it.name) == name for it in self.tree.order.inclusions)

    def includes(self, name: str) -> bool:
        """Whether it has a file because another file asks for it."""
        typed = (f"{key.lstrip('+').partition('@')[0]}/{option}" for key, option in self.choices.items())
        return self.has_file(name) and name not in map(config_name, typed)


def config_name(name: str) -> str:
    """A file's one name, however a defaults list spells it."""
    steps: list[str] = []
    for step in name.removesuffix(".yaml").split("/"):
        if step == ".." and steps:
            steps.pop()
        elif step not in ("", "."):
            steps.append(step)
    return "/".join(steps)


def place_of(origin: Origin) -> str:
    """The file and line alone, whichever option brought the file in."""
    return origin.detail or origin.source


class Survey:
    def __init__(self, composer: TreeComposer, request: Request) -> None:
        self.composer, self.request = composer, request
        self.outside = composer.outside()
        self.search = composer.search_path(request)
        self.variants: list[Variant] = []
        #: The groups that any defaults list names.
        self.groups: set[str] = set()
        #: The files that a defaults list or a choice reaches, with no +.
        self.reached: set[str] = set()
        self._names = self.search.names()
        project = composer.project
        named = request.config_name or (project.config_name if project.job_name else None)
        #: The composition of each primary config from which the others differ.
        self.bases = self._bases(named and config_name(named))
        #: Those that are judged. The others only show what an includer supplies, and what can be reached.
        self.primaries = [config_name(named)] if named else list(self.bases)
        for primary in sorted(self.bases, key=lambda primary: primary not in self.primaries):
            if primary in self.primaries or any("/" in it and it not in self.reached for it in self._names):
                self._explore(self.bases[primary])
            else:
                self.variants.append(self.bases[primary])
        self.variants = [it for it in self.variants if it.way != "nested" or not self._is_listed(it.name)]
        for name in self._names:
            self._try_adding(name)

    def _bases(self, named: str | None) -> dict[str, Variant]:
        """A file at the top that only works within another is a part of that one."""
        tops = [name for name in self._names if "/" not in name]
        bases = {name: self._completed(name) for name in [*tops, *([named] if named else ())] or ["config"]}
        parts = {
            name
            for name, base in bases.items()
            if name != named and any(_shortcomings(base))
            for other in bases.values()
            if other is not base and other.has_file(name) and not other.errors
        }
        return {name: base for name, base in bases.items() if name not in parts}

    def _completed(self, primary: str) -> Variant:
        """Each group that has to be chosen gets the option that works best."""
        base = self._composed(primary, {}, primary, "primary")
        while key := next((it for it in base.tree.unchosen if it not in base.choices), None):
            options = self._options(key)
            tried = (self._composed(primary, {**base.choices, key: it}, primary, "primary") for it in options)
            best = min(tried, key=_shortcomings, default=None)
            if best is None:
                break
            base = best
        return base

    def _explore(self, base: Variant) -> None:
        contexts: dict[str, Variant] = {}
        reached = self._follow(base, contexts)
        for name in sorted(self._names, key=lambda name: name.count("/")):
            keys = [key for key in contexts if name.startswith(f"{key.partition('@')[0]}/")]
            if keys and name not in reached and not self._is_listed(name):
                key = max(keys, key=lambda key: len(key.partition("@")[0]))
                option = name.removeprefix(f"{key.partition('@')[0]}/")
                reached |= self._follow(self._varied(contexts[key], key, option, "nested"), contexts)
        self.reached |= reached

    def _follow(self, first: Variant, contexts: dict[str, Variant]) -> set[str]:
        """Tries the options of each group, in the first composition that has it. Gives the files it met."""
        waiting, reached = [first], set()
        for variant in waiting:
            order = variant.tree.order
            reached |= {config_name(it.name) for it in order.inclusions}
            for key in [*order.chosen, *(it.key for it in order.inclusions if it.key)]:
                if key not in contexts:
                    contexts[key] = variant
                    self.groups.add(config_name(key.partition("@")[0]))
                    options = (it for it in self._options(key) if it != order.chosen.get(key))
                    waiting += [self._varied(variant, key, option, "option") for option in options]
        self.variants += waiting
        return reached

    def _try_adding(self, name: str) -> None:
        group, _, option = name.rpartition("/")
        if group and name not in self.reached:
            for base in self.bases.values():
                self.variants.append(variant := self._varied(base, f"+{group}", option, "added"))
                if not any(_shortcomings(variant)):
                    break

    def _is_listed(self, name: str) -> bool:
        return name.rpartition("/")[0] in self.groups

    def _options(self, key: str) -> list[str]:
        """Hydra's own need no check."""
        group = config_name(key.partition("@")[0])
        return [it for it in self.search.options(group) if not self.search.is_hydras(f"{group}/{it}")]

    def _varied(self, context: Variant, key: str, option: str, way: Way) -> Variant:
        choices = {other: chosen for other, chosen in context.choices.items() if other != key} | {key: option}
        name = config_name(f"{key.lstrip('+').partition('@')[0]}/{option}")
        return self._composed(context.primary, choices, name, way)._replace(context=context)

    def _composed(self, primary: str, choices: Mapping[str, str], name: str, way: Way) -> Variant:
        words = [word for word in self.request.words if word.name not in choices]
        for key, option in choices.items():
            words.append(hydra_word(key.lstrip("+"), _as_text(option), "+" if key.startswith("+") else ""))
        request, problems = self.request.with_words(words)._replace(config_name=primary), Problems()
        tree = self.composer.merge(request, problems, needs_choices=False)
        variant = Variant(primary, choices, name, way, tree, problems.messages, [], frozenset())
        try:
            return variant if variant.errors else self._resolved(variant)
        except Mistakes as error:  # it is over a limit
            return variant._replace(errors=error.mistakes)

    def _resolved(self, variant: Variant) -> Variant:
        tree = variant.tree
        snapshot = snapshot_of(self.composer.resolve(tree, self.outside, with_hydra=True))
        values = [snapshot.lookup("")[1]]
        # A job's settings cannot read Hydra's by `${hydra.key}`, though Hydra's own can.
        job = (node for key, top in tree.root.children() if key != "hydra" for node in top.walk())
        if any(node.is_template and "${hydra." in node.content for node in job):
            values.append(snapshot_of(self.composer.resolve(tree, self.outside)).lookup("")[1])
        read = frozenset(key for reading in snapshot.readings.values() for key in reading.keys)
        return variant._replace(failures=list(_mistakes_in(values, tree)), read=read)


def _as_text(option: str) -> str:
    """Unquoted, Hydra would take the name of `resnet/50.yaml` for a number, and refuse it."""
    return option if _PLAINLY_TEXT.fullmatch(option) else f'"{option}"'


def _mistakes_in(value: object, tree: Tree) -> Iterator[Unresolvable]:
    for cause in (it.cause for it in unresolved_in(value)):
        if cause.is_mistake and not any(map(tree.is_plugins, cause.keys)):
            yield cause


def _shortcomings(variant: Variant) -> tuple[int, int, int]:
    return len(variant.errors), len(variant.tree.unchosen), len(variant.failures)
