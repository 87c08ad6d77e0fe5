"""What `${now:...}` and a program's own resolvers give, such as a random seed. A replay gets it again."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

from glowcfg.apps.nodes import is_programs_own, looks_at_config
from glowcfg.experiments.masking import secrets_of_tree, variables_read_by
from glowcfg.experiments.references import names_behind, names_of_code, texts_in
from glowcfg.schema.definition import MASK
from glowcfg.schema.secrecy import masked, may_be_secret, secrets_in

#: A resolver without a cache is called at each read, and so perhaps at every step of a training.
_MAX_ANSWERS = 100
_MAX_CALLS = 1000
_MAX_LENGTH = 1000
#: The names of keys that say where a run writes.
_OUTPUT = re.compile(
    r"(?i)(?:.*_)?(?:(?:out|save|log|result|run|exp|work|root|tmp)\w*(?:dir|folder|path|file)"
    r"|(?:ckpt|checkpoint)s?_?dir|dirpath|out|output)"
)
#: The names of resolvers that fetch from where secrets are kept.
_FETCHING = re.compile(r"(?i)(?<![a-z])(?:vault|keyring|ssm|decrypt|(?:get|dot)?env|file|read)(?![a-z])")


class Answers:
    def __init__(self, recorded: Mapping[str, Sequence[object]], tree: object, folder: Sequence[str]) -> None:
        """`tree` is the config, and `folder` the parts of the run folder's path, both as they are written."""
        self._recorded, self._tree, self._folder = recorded, tree, folder
        self._given: dict[str, list[object]] = {}

    def answer(self, key: str, name: str, arguments: Sequence[object], fresh: object) -> object:
        """What the program gets for a key, where its resolver has just given `fresh`."""
        if not (_is_kept(name) and _is_plain(fresh) and all(map(_is_plain, arguments))):
            return fresh
        last, is_text = key.rpartition(".")[2], isinstance(fresh, str)
        if key.startswith("hydra.") or (is_text and last in self._names_of_output):
            return fresh  # or a replay would overwrite what the recorded run wrote
        call = f"{name}:{','.join(map(str, arguments))}"
        if self._may_be_secret(key, name, arguments, fresh) or (is_text and last in self._names_of_code):
            self._given[f"{name}:{MASK}"] = [MASK]
            return fresh
        if call not in self._given and len(self._given) >= _MAX_CALLS:
            return fresh
        given = self._given.setdefault(call, [])
        recorded = self._recorded.get(call, ())
        if len(recorded) == 1:
            answer = recorded[0]
        else:
            answer = recorded[len(given)] if len(given) < len(recorded) else fresh
        if not _is_plain(answer) or isinstance(answer, str) != is_text:  # a record must not bring in code
            answer = fresh
        if len(given) <= _MAX_ANSWERS:
            given.append(answer)
        return answer

    def to_record(self) -> dict[str, list[Any]]:
        """The answers to each call, in order. A single one stands for all."""
        return {
            call: given[:1] if len(set(given)) == 1 else given[:_MAX_ANSWERS]
            for call, given in self._given.items()
        }

    def _may_be_secret(self, key: str, name: str, arguments: Sequence[object], fresh: object) -> bool:
        text, words = str(fresh), " ".join(map(str, [*arguments, fresh]))
        names = [name, *(it.replace("/", ".") for it in arguments if isinstance(it, str))]
        if isinstance(fresh, str) and (_FETCHING.search(name) or fresh in self._values_of_variables):
            return True
        return (
            any(secrets_in(key, text))
            or any(may_be_secret(it, text) for it in names)
            or masked(words, self._unrecorded) != words
        )

    @functools.cached_property
    def _names_of_output(self) -> set[str]:
        own = [(steps[-1], text) for steps, text in texts_in(self._tree) if _OUTPUT.fullmatch(str(steps[-1]))]
        texts = [*self._folder, *(text for _, text in own)]
        return names_behind(texts, self._tree) | {name for name, _ in own}

    @functools.cached_property
    def _names_of_code(self) -> set[str]:
        return names_of_code(self._tree)

    @functools.cached_property
    def _values_of_variables(self) -> set[str]:
        return set(os.environ.values())

    @functools.cached_property
    def _unrecorded(self) -> list[str]:
        """The texts that the record masks elsewhere."""
        variables = [name for name, value in variables_read_by(self._tree).items() if value == MASK]
        return [*secrets_of_tree(self._tree), *(os.environ[name] for name in variables)]


@functools.cache
def _is_kept(name: str) -> bool:
    """One that looks at the config has to follow the settings that a replay changes."""
    return name == "now" or (is_programs_own(name) and not looks_at_config(name))


def _is_plain(value: object) -> bool:
    if type(value) is str:
        return len(value) <= _MAX_LENGTH
    return type(value) in (bool, int) or (type(value) is float and isfinite(value))
