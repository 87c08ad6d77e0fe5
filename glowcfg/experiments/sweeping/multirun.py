"""Hydra's multirun. Its config holds only the launcher and a point's number.

Hydra gets a loader and a state of our own, so a sweep also works inside a user's Hydra application.
"""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from glowcfg.composition.hydra_private import fresh_hydra
from glowcfg.errors import SettingsError
from glowcfg.schema.words import quote

_CONFIG = "glowcfg_sweep"
_OWN_SETTINGS = (
    "hydra/hydra_logging=none",
    "hydra/job_logging=none",
    "hydra.output_subdir=null",
    "hydra.job.name=glowcfg",
    "hydra.job.chdir=false",
    "hydra.sweep.subdir=${point}",
)


def launchers() -> list[str]:
    with _own_hydra() as context:
        return context.config_loader.get_group_options("hydra/launcher")


def check(settings: Sequence[str]) -> None:
    try:
        with _own_hydra() as context:
            overrides = [*_OWN_SETTINGS, *settings]
            config = context.config_loader.load_configuration(_CONFIG, overrides, RunMode.RUN)
            OmegaConf.to_container(config.hydra.launcher, resolve=True)
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        causes = (
            str(each).strip().partition("\n")[0].rstrip(".") for each in (error, error.__cause__) if each
        )
        raise SettingsError(f"the launcher refuses its settings. {': '.join(causes)}.") from None


def launch(
    settings: Sequence[str], task: Callable[[Any], None], numbers: Sequence[int], folder: Path
) -> None:
    overrides = [*_OWN_SETTINGS, *settings, f"hydra.sweep.dir={quote(str(folder))}"]
    with _own_hydra() as context, redirect_stdout(sys.stderr):  # submitit logs there
        config = context.config_loader.load_configuration(_CONFIG, overrides, RunMode.MULTIRUN)
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=task, config=config
        )
        # Every point has been checked, and Hydra would compose each again before it starts the first.
        vars(sweeper)["validate_batch_is_legal"] = lambda batch: None
        sweeper.sweep([f"point={','.join(map(str, numbers))}"])


@contextmanager
def _own_hydra() -> Iterator[HydraContext]:
    with fresh_hydra() as context, ExitStack() as stack:
        for logger in map(logging.getLogger, ("hydra", "hydra_plugins")):  # a program's log is its own
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        ConfigStore.instance().store(_CONFIG, {"point": 0})
        yield context
