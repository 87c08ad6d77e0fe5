"""The overrides of one `with` block and of those around it."""

from typing import Generic

from glowcfg.composition.config import C, checked_config, snapshot_of
from glowcfg.problems import Problems
from glowcfg.sources.given import Given


class Scope(Generic[C]):
    def __init__(self, givens: dict[str, Given]) -> None:
        #: By the keys that they set.
        self.givens = givens
        self.cached: tuple[C, C] | None = None

    def over(self, base: C, problems: Problems | None = None) -> C:
        cached = self.cached
        if cached is None or cached[0] is not base:
            problems = problems or Problems()
            snapshot = snapshot_of(base).updated(self.givens.values(), problems)
            cached = self.cached = (base, checked_config(type(base), snapshot, problems, complete=False))
        return cached[1]


def put_last(givens: dict[str, Given], newer: dict[str, Given]) -> None:
    """Keeps settings in the order of their last use, without those that a newer one replaces."""
    for key, given in newer.items():
        givens.pop(key, None)
        if given.node.is_container or given.node.content is None:
            for part in [it for it in givens if it.startswith(f"{key}.")]:
                del givens[part]
        givens[key] = given
