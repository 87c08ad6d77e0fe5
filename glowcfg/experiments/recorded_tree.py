"""The record of a Hydra program, beside what that program composes today."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from glowcfg.composition.config import snapshot_of
from glowcfg.composition.tree import Version
from glowcfg.errors import SettingsError
from glowcfg.experiments.changes import Change, Steps, changes_between, dotted, origins_in, with_changes
from glowcfg.experiments.json_tree import as_stored, restored
from glowcfg.experiments.masking import masked_tree
from glowcfg.experiments.records.record_file import RunRecord
from glowcfg.experiments.references import names_of_code, texts_in
from glowcfg.experiments.trials.programs import App
from glowcfg.phrases import abridge
from glowcfg.schema.definition import MASK
from glowcfg.schema.node import key_text
from glowcfg.sources.command_line import Request, Word, read_command_line

#: The calls that run no code of a record's choosing. `oc.decode` reads its text again, so that must be known.
_HARMLESS = r"(?:oc\.(?:env|select|dict\.\w+)|now|hydra)\s*:|oc\.decode:\s*\$\{oc\.env:\w+(?:,[\w .+-]*)?\}\}"
#: A call of any other resolver, such as a program's `eval`, or of one whose name is computed.
_OWN_RESOLVER = re.compile(rf"\$\{{\s*+(?!{_HARMLESS})(?:[^:{{}}]|\$\{{[^{{}}]*\}})*:")


def tree_of(root: Version | None) -> dict[Any, Any]:
    tree: Any = root.written() if root else {}
    return dict(tree)


def masked_leaves(values: Mapping[Any, Any], tree: Mapping[Any, Any]) -> list[Change]:
    """From each recorded value that has a secret masked in it, to what `tree` has there."""
    changes = changes_between(tree, values, by_leaf=True)
    return [Change(it.steps, it.after, it.before) for it in changes if MASK in repr(it.after)]


class RecordedTree:
    def __init__(self, app: App, request: Request, record: RunRecord, path: Path) -> None:
        self._app, self._record, self._path = app, record, path
        is_named = any(option.startswith(("--config-name=", "-cn=")) for option in app.search)
        self.config_name = app.config_name(request) if is_named else record.config_name
        if not is_named and re.match(r"/|.*\.\.", self.config_name or ""):
            raise SettingsError(f"{path}: config_name leads out of the program's config folder.")
        self._request = request._replace(config_name=self.config_name)

    def composed(self, more: Sequence[Word] = ()) -> tuple[list[Word], Version]:
        """With the recorded options that are still there, for their dataclasses and Hydra settings."""
        typed = {word.name for word in more}
        options = [word for word in self._options() if word.name not in typed]
        if not self._app.can_compose(self._request.with_words(options)):
            options = self._still_there(options)
        words = [*options, *more]
        return words, snapshot_of(self._app.compose(self._request.with_words(words)).config).root

    def values_like(self, tree: Mapping[Any, Any]) -> dict[Any, Any]:
        """The recorded values, which must be those of the program that has composed `tree`."""
        if tree and self._record.config and not {*map(key_text, tree)} & self._record.config.keys():
            raise SettingsError(
                f"{self._path} was left by {self._record.program}, whose keys are not this program's."
            )
        values: dict[Any, Any] = restored(self._record.config, self._record.not_text)
        return values

    def with_secrets(self, values: Mapping[Any, Any], root: Version) -> dict[Any, Any]:
        """A masked value is taken from the file that had it, if that still agrees with the record."""
        withheld, origins = masked_leaves(values, tree_of(root)), origins_in(root)
        lacking = [
            change.key
            for change in withheld
            if as_stored(masked_tree(change.after, change.key)) != as_stored(change.before)
            or _file_in(str(origins.get(change.steps))) != _file_in(self._record.origins.get(change.key, ""))
        ]
        if lacking:
            settings = " ".join(f"++{key}=VALUE" for key in lacking)
            raise SettingsError(
                f"{self._path} cannot be run by itself: it masks what looks like a secret in "
                f"{', '.join(lacking)}. To go on, give {settings} on the command line yourself."
            )
        return with_changes(values, withheld)

    def refuse_code(self, values: Mapping[Any, Any], tree: Mapping[Any, Any]) -> None:
        """Records travel, so the values may name only code that `tree` or the recorded options name too."""
        named = {text for _, text in _code_in(tree)}
        strange = [(steps, text) for steps, text in _code_in(values) if text not in named]
        if strange:
            with suppress(SettingsError):
                named |= {text for _, text in _code_in(tree_of(self.composed()[1]))}
        for steps, text in (it for it in strange if it[1] not in named):
            key = dotted(steps)
            raise SettingsError(
                f"{self._path} cannot be run by itself: {key} names code, {abridge(text)}, that the "
                f"program's files do not. To go on, give ++{key}=VALUE on the command line yourself."
            )

    def _options(self) -> Iterator[Word]:
        """Of Hydra's own settings, only one changes what a job does and cannot name code."""
        composer = self._app.composer
        search = composer.search_path(self._request)
        for word in read_command_line(self._record.arguments, composer.registry).words:
            is_plain = re.fullmatch(r"[\w\[\],./-]*", word.value or "") and ".." not in word.typed[0]
            is_option = composer.is_choice(word, search) and not word.name.startswith("hydra/")
            if is_plain and (is_option or word.name == "hydra.job.chdir"):
                yield word

    def _still_there(self, options: Sequence[Word]) -> list[Word]:
        kept: list[Word] = []
        for word in options:
            if self._app.can_compose(self._request.with_words([*kept, word])):
                kept.append(word)
        return kept


def _file_in(origin: str) -> str:
    """Without its folder and line, which may have moved."""
    return re.sub(r"[^\s(]*/|:\d+", "", origin)


def _code_in(tree: Mapping[Any, Any]) -> list[tuple[Steps, str]]:
    names = names_of_code(tree)
    return [
        (steps, text) for steps, text in texts_in(tree) if steps[-1] in names or _OWN_RESOLVER.search(text)
    ]
