"""Which keys of a Hydra program's tree go into which others, as far as the written values show.

A key is known by its last name alone, so a relative interpolation is followed too.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from glowcfg.experiments.changes import Steps

_NAME_READ = re.compile(r"(\w+)\s*\}")
_EVALUATING = re.compile(r"\$\{[\w. ]*(?:eval|exec)\w*\s*:")


def scalars_in(value: object, steps: Steps = ()) -> Iterator[tuple[Steps, object]]:
    if isinstance(value, Mapping | list):
        for key, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from scalars_in(member, (*steps, key))
    else:
        yield steps, value


def texts_in(tree: object) -> list[tuple[Steps, str]]:
    return [(steps, value) for steps, value in scalars_in(tree) if isinstance(value, str)]


def names_behind(texts: Iterable[str], tree: object) -> set[str]:
    """Those of the keys that the texts read, directly or through others."""
    names, waiting, known = set[str](), list(texts), texts_in(tree)
    while waiting:
        new = {*_NAME_READ.findall(waiting.pop())} - names
        names |= new
        waiting += [text for steps, text in known if steps[-1] in new] if new else []
    return names


def names_of_code(tree: object) -> set[str]:
    """A `_target_` names code, as does any text that goes into one, or into a resolver such as `eval`."""
    texts = (text for steps, text in texts_in(tree) if steps[-1] == "_target_" or _EVALUATING.search(text))
    return {"_target_", *names_behind(texts, tree)}
