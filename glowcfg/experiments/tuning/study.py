"""Optuna's sampler, as every tuning uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from glowcfg.errors import Error

if TYPE_CHECKING:
    from optuna import Study, Trial


def require_optuna() -> None:
    if find_spec("optuna") is None:
        raise Error("tune needs optuna, from the tune extra: pip install 'glowcfg[tune]'")


@contextmanager
def studying(opening: int, seed: int) -> "Iterator[Study]":
    """A quiet study that seeks a low cost. It learns from the trials once it has had `opening` of them."""
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna.create_study(
            sampler=optuna.samplers.TPESampler(n_startup_trials=opening, seed=seed % 2**32)
        )
    finally:
        optuna.logging.set_verbosity(level)


def give_up(study: "Study", trial: "Trial") -> None:
    """Ends a trial that is not to be run. The sampler learns nothing from it."""
    from optuna.trial import TrialState

    study.tell(trial, state=TrialState.FAIL)
