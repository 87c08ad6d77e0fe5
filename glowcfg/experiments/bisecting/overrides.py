"""Bisecting a Hydra program: first its overrides, and then the values that the guilty ones bring in."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glowcfg.composition.config import snapshot_of
from glowcfg.composition.tree import REMOVED, Version, last_write
from glowcfg.errors import SettingsError
from glowcfg.experiments.bisecting.inquiry import Attempt, Culprit, Findings, Inquiry
from glowcfg.experiments.bisecting.lines import LinePair, Swap, Term, settings_of, words_of
from glowcfg.experiments.bisecting.search import smallest
from glowcfg.experiments.changes import (
    Change,
    Edit,
    Steps,
    changes_between,
    dotted,
    leaves_in,
    reorderings,
    with_changes,
)
from glowcfg.experiments.masking import masked_tree, secrets_of_tree
from glowcfg.experiments.recorded_tree import RecordedTree, masked_leaves, tree_of
from glowcfg.experiments.records.record_file import RunRecord
from glowcfg.experiments.trials.programs import App, overrides_in
from glowcfg.output.export import yaml_value
from glowcfg.output.table import is_same
from glowcfg.phrases import abridge
from glowcfg.schema.node import MISSING
from glowcfg.sources.command_line import Request, Word, read_command_line


class _OverrideLines:
    """Composes and runs lines of overrides."""

    def __init__(self, app: App, request: Request) -> None:
        self._app, self._request = app, request
        self.whole = overrides_in(request.words)
        self._roots: dict[tuple[str, ...], Version | None] = {}
        self._roots[tuple(self.whole)] = snapshot_of(app.compose(request).config).root

    def root(self, line: Sequence[str]) -> Version | None:
        """None if Hydra would not accept the line."""
        if tuple(line) not in self._roots:
            request = self._request.with_words(read_command_line(line, self._app.composer.registry).words)
            try:
                self._roots[tuple(line)] = snapshot_of(self._app.compose(request).config).root
            except SettingsError:
                self._roots[tuple(line)] = None
        return self._roots[tuple(line)]

    def is_whole(self, line: Sequence[str]) -> bool:
        """Whether Hydra accepts it, and it leaves no `???` that an override of the whole line fills."""
        root, typed = self.root(line), {word.name for word in self._request.words}
        changes = changes_between(tree_of(root), tree_of(self.root(self.whole)))
        return bool(root) and not any(it.before == MISSING and it.key in typed for it in changes)

    def is_option(self, swap: Swap) -> bool:
        composer = self._app.composer
        [word] = read_command_line(swap.term.words, composer.registry).words
        return composer.is_choice(word, composer.search_path(self._request))

    def attempt(self, line: Sequence[str], settings: Sequence[str], edits: Sequence[Edit] = ()) -> Attempt:
        app, secrets = self._app, secrets_of_tree([tree_of(self.root(it)) for it in (line, self.whole)])
        return Attempt(settings, lambda folder: app.hydra_order(app.numbered(line, 0), secrets, edits))


class _ChangedValues:
    """The values in which a line differs from a good tree. A trial runs the line, and undoes some of them.

    Another `_target_` takes other keys. Those come and go with it, as their first file wrote them, and any
    other change beside it brings it along. The order of a mapping's keys counts as a value.
    """

    def __init__(self, lines: _OverrideLines, line: Sequence[str], good: dict[Any, Any]) -> None:
        root = lines.root(line)
        assert root
        self._lines, self._line, self._bad, self._leaves = lines, line, tree_of(root), dict(leaves_in(root))
        changes = list(changes_between(good, self._bad, by_leaf=True))
        self._good = with_changes(good, (it for it in changes if it.before == MISSING))
        #: By the mapping that holds it: the change of a target, with those of its keys.
        self._targets: dict[Steps, list[Change]] = {
            it.steps[:-1]: [it] for it in changes if it.steps[-1] == "_target_" and it.before is not REMOVED
        }
        self._changes: dict[str, Change] = {}
        for change in (it for it in changes if it.before != MISSING):
            holders = self._holders_of(change)
            if holders and REMOVED in (change.before, change.after):
                leaf = self._leaves.get(change.steps)
                first = change._replace(after=leaf.lineage()[0].written()) if leaf else change
                self._targets[holders[-1]].append(first)
                if is_same(first.after, change.after) and change.steps[-1] != "_target_":
                    continue
            self._changes[change.key] = change
        self._reorderings = {
            f"{dotted(tuple(edit.path))} (order)".lstrip(): edit
            for edit in reorderings(self._bad, _shared(good, self._bad))
        }
        self.keys = [*self._changes, *self._reorderings]

    def attempt(self, keys: Sequence[str], line: Sequence[str] | None = None) -> Attempt:
        """With a `line`, the values are put into what that composes."""
        line = self._line if line is None else line
        chosen = [self._changes[key] for key in keys if key in self._changes]
        holders = dict.fromkeys(holder for change in chosen for holder in self._holders_of(change))
        wanted = with_changes(
            self._good, [*(it for holder in holders for it in self._targets[holder]), *chosen]
        )
        edits = [change.edit for change in changes_between(tree_of(self._lines.root(line)), wanted)]
        kept = [self._reorderings[key].path for key in keys if key in self._reorderings]
        edits += [edit for edit in reorderings(self._bad, self._good) if edit.path not in kept]
        return self._lines.attempt(line, [self.culprit(key).setting for key in keys], edits)

    def culprit(self, key: str) -> Culprit:
        if edit := self._reorderings.get(key):
            name = dotted(tuple(edit.path))
            was = abridge(", ".join(edit.order))
            return Culprit([name], f"the order of the keys in {name or 'the config'}", f"it was {was}")
        change = self._changes[key]
        if change.after is REMOVED:
            return Culprit([key], f"~{key}", "these settings lack the key")
        leaf = self._leaves.get(change.steps) or next(
            leaf for steps, leaf in self._leaves.items() if steps[: len(change.steps)] == change.steps
        )
        shown = abridge(yaml_value(masked_tree(change.after, key)))
        return Culprit([key], f"{key}={shown}", str(last_write(leaf).origin))

    def _holders_of(self, change: Change) -> list[Steps]:
        """The mappings around it whose target has changed, the outermost first."""
        return [
            change.steps[:count]
            for count in range(len(change.steps))
            if change.steps[:count] in self._targets
        ]


def _shared(tree: Any, other: Any) -> Any:
    """Without the keys that the other lacks."""
    if isinstance(tree, dict) and isinstance(other, dict):
        return {key: _shared(member, other[key]) for key, member in tree.items() if key in other}
    return tree


def bisect_overrides(inquiry: Inquiry, app: App, request: Request, good: Sequence[Word]) -> Findings:
    lines = _OverrideLines(app, request)
    pair = LinePair(_terms(good), _terms(request.words))

    def line_of(swaps: Sequence[Swap]) -> list[str]:
        own, more = pair.terms(swaps)
        return words_of([*more, *own])

    required = smallest(pair.swaps, lambda swaps: lines.is_whole(line_of(swaps)))
    suspects = [swap for swap in pair.swaps if swap not in required]
    options = [swap for swap in suspects if lines.is_option(swap)]
    if required:
        needed = " ".join(settings_of(required))
        inquiry.remarks.append(f"Every run had the required {needed}. --good can give other values.")

    def attempt(swaps: Sequence[Swap]) -> Attempt | None:
        line = line_of([*required, *swaps])
        return lines.attempt(line, settings_of(swaps)) if lines.root(line) else None

    def search() -> list[Culprit]:
        inquiry.begin(lines.attempt(lines.whole, settings_of(suspects)), attempt([]))
        found = inquiry.narrow(suspects, attempt, likeliest=options)
        values = _ChangedValues(lines, line_of([*required, *found]), tree_of(lines.root(line_of(required))))
        holds_others = bool({*values.keys} - {swap.term.name for swap in found})
        # The fault may lie in what is no value: in Hydra's own settings, or in a dataclass.
        if not holds_others or inquiry.shows_fault(values.attempt([]), exactly=True):
            return [*map(_as_culprit, found)]
        keys = inquiry.narrow(values.keys, values.attempt, is_particular=True)
        beside = [it for it in found if it.term.name.startswith(("hydra.", "hydra/"))]
        chosen = [it for it in found if it in options and it not in beside]
        if chosen and inquiry.passes(values.attempt(keys, line_of([*required, *beside]))):
            beside += chosen
            inquiry.remarks.append(
                f"It also takes something of {' '.join(settings_of(chosen))} that is no value of the config, "
                "such as one of Hydra's own settings."
            )
        return [*map(_as_culprit, beside), *map(values.culprit, keys)]

    return inquiry.conduct(search)


def bisect_since_record(
    inquiry: Inquiry, app: App, request: Request, record: RunRecord, path: Path
) -> Findings:
    """The files may have changed since the record, so it is the values that are compared."""
    lines, recorded = _OverrideLines(app, request), RecordedTree(app, request, record, path)
    now = tree_of(lines.root(lines.whole))
    good = recorded.values_like(now)
    withheld = masked_leaves(good, now)
    good = with_changes(good, withheld)
    if withheld:
        keys = ", ".join(change.key for change in withheld)
        inquiry.remarks.append(f"The record masks {keys}, so every run had today's value.")
    recorded.refuse_code(good, now)
    values = _ChangedValues(lines, lines.whole, good)

    def search() -> list[Culprit]:
        inquiry.begin(values.attempt(values.keys), values.attempt([]))
        return [
            values.culprit(key) for key in inquiry.narrow(values.keys, values.attempt, is_particular=True)
        ]

    return inquiry.conduct(search)


def _as_culprit(swap: Swap) -> Culprit:
    return Culprit([swap.term.name], swap.culprit.setting, swap.culprit.origin)


def _terms(words: Sequence[Word]) -> list[Term]:
    return [Term(word.name, word.typed) for word in words if word.style == "hydra"]
