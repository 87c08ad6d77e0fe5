"""Which of Hydra's launchers runs a sweep, as the command line chooses and sets it."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import NamedTuple, Self

from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.experiments.sweeping.point_task import PointTask
from glowcfg.files import user_path
from glowcfg.host import usable_cores
from glowcfg.schema.words import unquote
from glowcfg.sources.command_line import Request

_FOLDER, _LAUNCHER, _BATCH = "hydra.sweep.dir", "hydra/launcher", "hydra.sweeper.max_batch_size"
_WORKERS = "hydra.launcher.n_jobs"
_ACCEPTED = re.compile(rf"{_LAUNCHER}|{_BATCH}|hydra\.launcher(\.[a-zA-Z][\w-]*)+")
#: The extra that brings each launcher, and its module.
_EXTRAS = {
    "joblib": ("joblib", "hydra_plugins.hydra_joblib_launcher"),
    "submitit_local": ("submitit", "hydra_plugins.hydra_submitit_launcher"),
    "submitit_slurm": ("submitit", "hydra_plugins.hydra_submitit_launcher"),
}
#: Slurm's default for the size of a job array.
_MAX_ARRAY = 1000


class Launcher(NamedTuple):
    name: str = "basic"
    overrides: tuple[str, ...] = ()
    #: Where hydra.sweep.dir says that the sweep goes.
    folder: Path | None = None

    @classmethod
    def taken_from(cls, request: Request, *, for_hydra: bool = False) -> tuple[Self, Request]:
        """The launcher that Hydra's own settings choose, and the request without those.

        A Hydra program keeps the ones that concern a single job.
        """
        ours = r"hydra[./](launcher|sweep)" if for_hydra else r"hydra[./]"
        words = [it for it in request.words if it.style == "hydra" and re.match(ours, it.name)]
        request = request.with_words(word for word in request.words if word not in words)
        values = {word.name: unquote(word.value or "") for word in words}
        words = [word for word in words if word.name != _FOLDER]
        for word in words:
            if not _ACCEPTED.fullmatch(word.name) or "_target_" in word.typed[0]:
                raise SettingsError(
                    f"{word.name} cannot be set. This command takes {_LAUNCHER}=NAME, "
                    f"hydra.launcher.KEY=VALUE, {_BATCH}=N and {_FOLDER}=DIR."
                )
        if not re.fullmatch(r"null|[1-9][0-9]*", values.get(_BATCH, "null")):
            raise SettingsError(f"{_BATCH} cannot be {values[_BATCH]!r}: expected an integer from 1.")
        folder = user_path(values[_FOLDER]) if values.get(_FOLDER) else None
        if "${" in str(folder):
            raise SettingsError(f"{_FOLDER} takes no interpolation, since a sweep resumes from that folder.")
        launcher = cls(values.get(_LAUNCHER, "basic"), tuple(word.typed[0] for word in words), folder)
        launcher._check()
        return launcher, request

    def launch(self, task: PointTask, numbers: Sequence[int], folder: Path) -> None:
        """Runs the task for each number, wherever the launcher runs things."""
        if not self.overrides:  # Hydra's own launcher is this loop, after half a second of imports
            for number in numbers:
                task.run(number)
            return
        from glowcfg.experiments.sweeping import multirun

        multirun.launch(self._all_overrides(), task, numbers, folder)

    def check_folder(self, folder: Path) -> None:
        if self.name.startswith("submitit") and "%" in str(folder.absolute()):
            raise SettingsError(
                f"{self.name} cannot work in {folder.absolute()}: it takes a % there for a job's number. "
                "Give --out a path without one. Each point gets a folder of its own within it."
            )

    @property
    def width(self) -> int:
        """How many points to give it at once, when the later ones depend on their results."""
        values = dict(override.lstrip("+").partition("=")[::2] for override in self.overrides)
        stated = [values.get(name, "") for name in (_BATCH, _WORKERS)]
        return next(
            (int(it) for it in stated if it.isdecimal()), 1 if self.name == "basic" else usable_cores()
        )

    def _all_overrides(self) -> list[str]:
        # submitit_local would start every point at once, and Slurm refuses a large array.
        limit = {"submitit_local": usable_cores(), "submitit_slurm": _MAX_ARRAY}.get(self.name, "null")
        workers = [f"{_WORKERS}={usable_cores()}"] if self.name == "joblib" else []
        return [f"{_BATCH}={limit}", *workers, *self.overrides]

    def _check(self) -> None:
        if not self.overrides:
            return
        if self.name in _EXTRAS and not _is_installed(_EXTRAS[self.name][1]):
            extra = _EXTRAS[self.name][0]
            raise SettingsError(
                f"{_LAUNCHER}={self.name} needs the {extra} extra: pip install 'glowcfg[{extra}]'"
            )
        from glowcfg.experiments.sweeping import multirun

        known = sorted({*multirun.launchers(), *_EXTRAS})
        if self.name not in known:
            hint = did_you_mean(self.name, known)
            raise SettingsError(f"there is no launcher {self.name}.{hint} They are {', '.join(known)}.")
        multirun.check(self._all_overrides())
        if self.name == "submitit_slurm" and not (which("sbatch") and which("srun")):
            raise SettingsError(
                f"{_LAUNCHER}={self.name} needs Slurm, but sbatch and srun are not on the PATH. "
                "Start the sweep from a node of the cluster, or try submitit_local."
            )


def _is_installed(module: str) -> bool:
    return bool(find_spec(module.partition(".")[0]) and find_spec(module))
