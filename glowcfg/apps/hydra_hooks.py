"""Where we step into a program's `@hydra.main`. Hydra still does all the work, and calls `main` itself."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.utils import JobReturn
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from glowcfg.composition.hydra_private import running_classes


class Halt(BaseException):
    """Ends a program over an error of ours. It is no Exception, so Hydra and the program let it pass."""


class MainObserver(Callback):
    """Is told of each stage of `@hydra.main`, in this order, and is also the first of Hydra's callbacks.

    A launcher may pickle it, and go on with the copy in each job's process.
    """

    def entered(self) -> None:
        """The command line is about to be read."""

    def found_configs(self, loader: ConfigLoader, config_name: str | None) -> None:
        """The search path is known, and nothing is composed yet."""

    def composed_sweep(self, config: DictConfig) -> None:
        """This config holds what the jobs of a sweep have in common."""

    def composed_job(self, config: DictConfig) -> None:
        """No callback has seen the config yet, and the job has no folder. A sweeper may just check it."""

    def composed_by_program(self, overrides: Sequence[str]) -> None:
        """The program has called `hydra.compose`, which it may do at any stage."""

    def on_job_start(self, config: DictConfig, **details: Any) -> None:
        """The job's folder is made."""

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **details: Any) -> None:
        """The program's own callbacks are done with the job."""

    def failed(self) -> None:
        """The run or the sweep ends with an exception, or exits with a failure."""


_OBSERVERS: list[MainObserver] = []


def is_observed() -> bool:
    return bool(_OBSERVERS)


class _SweepLoading:
    """Stands in for a loader's `load_sweep_config`, and goes with the loader wherever a launcher sends it."""

    def __init__(self, loader: ConfigLoader, observer: MainObserver) -> None:
        self.loader, self.observer = loader, observer

    def __call__(self, *arguments: Any, **named: Any) -> DictConfig:
        config = type(self.loader).load_sweep_config(self.loader, *arguments, **named)
        self.observer.composed_job(config)
        return config


@contextmanager
def observing_main(observer: MainObserver) -> Iterator[None]:
    hydra_class, callbacks_class = running_classes()
    #: What is told of the next composition. Any later one is the program's own `hydra.compose`.
    waiting: list[Callable[[DictConfig], None]] = []

    def on_parser(usual: Any) -> Any:
        observer.entered()
        return usual()

    def on_mode(usual: Any, hydra: Any, config_name: str | None, *more: Any, **named: Any) -> Any:
        observer.entered()  # some wrappers of Hydra bring their own parser
        observer.found_configs(hydra.config_loader, config_name)
        return usual(hydra, config_name, *more, **named)

    def on_run(usual: Any, *arguments: Any, **named: Any) -> Any:
        waiting[:] = [observer.composed_job]
        with _noticing_failure(observer):
            return usual(*arguments, **named)

    def on_multirun(usual: Any, hydra: Any, *arguments: Any, **named: Any) -> Any:
        waiting[:] = [observer.composed_sweep]
        hydra.config_loader.load_sweep_config = _SweepLoading(hydra.config_loader, observer)
        with _noticing_failure(observer):
            return usual(hydra, *arguments, **named)

    def on_compose(usual: Any, *arguments: Any, **named: Any) -> Any:
        tell = waiting.pop() if waiting else None
        config = usual(*arguments, **named)
        if tell:
            tell(config)
        elif named.get("from_shell") is False:
            observer.composed_by_program(named.get("overrides") or ())
        return config

    def on_start(usual: Any, callbacks: Any, *arguments: Any, **named: Any) -> None:
        callbacks.callbacks.insert(0, observer)
        usual(callbacks, *arguments, **named)

    hooks: list[tuple[object, str, Callable[..., Any]]] = [
        (sys.modules["hydra.main"], "get_args_parser", on_parser),
        (hydra_class, "get_mode", on_mode),
        (hydra_class, "run", on_run),
        (hydra_class, "multirun", on_multirun),
        (hydra_class, "compose_config", on_compose),
        (callbacks_class, "on_run_start", on_start),
        (callbacks_class, "on_multirun_start", on_start),
    ]
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in hooks]
    for owner, name, hook in hooks:
        setattr(owner, name, _through(hook, getattr(owner, name)))
    _OBSERVERS.append(observer)
    try:
        yield
    finally:
        _OBSERVERS.remove(observer)
        for owner, name, usual in originals:
            setattr(owner, name, usual)


@contextmanager
def _noticing_failure(observer: MainObserver) -> Iterator[None]:
    try:
        yield
    except BaseException as ending:
        if not isinstance(ending, SystemExit) or ending.code:
            observer.failed()
        raise


def _through(hook: Callable[..., Any], usual: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **named: hook(usual, *arguments, **named)
