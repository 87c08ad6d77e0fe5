"""The values of a Hydra program's interpolations, as OmegaConf and the program's own resolvers give them."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from omegaconf import OmegaConf, errors

from glowcfg.composition.templates import Lack, Unresolvable, Unresolved, unresolved_in
from glowcfg.limits import MAX_DEPTH
from glowcfg.phrases import abridge
from glowcfg.schema.node import MISSING

_LACKS: dict[type, Lack] = {
    errors.InterpolationKeyError: "key",
    errors.InterpolationValidationError: "sense",
    errors.InterpolationToMissingValueError: "value",
    RecursionError: "end",
}


class Evaluation:
    """Resolves each leaf by itself, so that one that fails leaves the others their values.

    `written` is a part of `config` as plain data. `ours` is what we made of it without the program's code,
    which knows better why a value is lacking.
    """

    def __init__(self, *, asks_hydra_for_job: bool) -> None:
        #: Before a job runs, Hydra answers None for such keys as `hydra.runtime.output_dir`.
        self.asks_hydra_for_job = asks_hydra_for_job
        #: Why each of those answers is not what a job would get.
        self.premature: dict[str, None] = {}

    def members(self, config: Any, written: Any, ours: object, depth: int = 0) -> Any:
        if isinstance(written, list):
            items = dict(enumerate(ours)) if isinstance(ours, list | tuple) else {}
            return [self._member(config, at, it, items.get(at), depth) for at, it in enumerate(written)]
        by_key = ours if isinstance(ours, Mapping) else {}
        return {key: self._member(config, key, it, by_key.get(key), depth) for key, it in written.items()}

    def _member(self, config: Any, key: Any, written: object, ours: object, depth: int) -> object:
        if written == MISSING:
            return Unresolved.because(MISSING, Unresolvable("it has to be given a value.", "value"))
        if isinstance(written, dict | list):
            return self.members(config[key], written, ours, depth + 1)
        if not (isinstance(written, str) and "${" in written):
            return written
        cause = ours.cause if isinstance(ours, Unresolved) else None
        if cause and cause.lack == "job" and self.asks_hydra_for_job:
            self.premature[str(cause)] = None
        elif cause and cause.lack in ("job", "variable"):  # a variable may be a secret that is not shown
            return ours
        try:
            return self._plain(config[key], ours, depth)
        except (errors.OmegaConfBaseException, RecursionError) as error:
            return Unresolved.because(written, _cause_of(error, ours))

    def _plain(self, value: object, ours: object, depth: int) -> object:
        """What an interpolation gave, as JSON can hold it."""
        if depth > 2 * MAX_DEPTH:
            raise RecursionError("the interpolations form a cycle")
        if OmegaConf.is_config(value):
            written = self._plain(OmegaConf.to_container(value, enum_to_str=True), None, depth)
            return (
                self.members(value, written, ours, depth + 1) if isinstance(written, dict | list) else written
            )
        if isinstance(value, Mapping):
            return {key: self._plain(member, None, depth + 1) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item, None, depth + 1) for item in value]
        if isinstance(value, Enum):
            return value.name
        return value if isinstance(value, str | int | float | None) else str(value)


def _cause_of(error: Exception, ours: object) -> Unresolvable:
    reason = abridge(str(error).partition("\n")[0], 300)
    if isinstance(error, errors.UnsupportedInterpolationType):
        name = reason.rpartition(" ")[2]
        return Unresolvable(f"the program registers no resolver {name} before it calls main.", "resolver")
    if unresolved := next(unresolved_in(ours), None):
        return unresolved.cause
    return Unresolvable(f"{reason}.", _LACKS.get(type(error), "resolver"))
