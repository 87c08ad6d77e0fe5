"""One job of a Hydra program: where its values came from, and which of them it reads."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from glowcfg.apps.answers import Answers
from glowcfg.apps.nodes import content_of, members_of, name_of
from glowcfg.apps.run_record import RunResult
from glowcfg.apps.slips import added_keys, slips_in, slips_of_experiments
from glowcfg.apps.tags import Tag, tag_as_whole
from glowcfg.apps.tracing import as_written, trace_of_job
from glowcfg.apps.tracking import keep_answers, track, untracked
from glowcfg.errors import SettingsError
from glowcfg.experiments.changes import dotted, origins_in
from glowcfg.experiments.trials.jobs import Edit
from glowcfg.files import replacing
from glowcfg.reads.ledger import ReadLedger
from glowcfg.reads.verdict import Verdict, judge

ORIGINS_FILE = "origins.yaml"
_ADDED_BY_HYDRA = ("hydra.mode=RUN", "hydra.mode=MULTIRUN")


class HydraJob:
    def __init__(self, config: DictConfig) -> None:
        self.overrides = overrides_of(config)
        self.config_name: str | None = config.hydra.job.config_name
        self.root = trace_of_job(config, self.overrides)
        self.origins = {dotted(steps): origin for steps, origin in origins_in(self.root).items()}
        #: The leaves that the command line set. What an option brings is the project's, unless it is a slip.
        self.given = {key: origin for key, origin in self.origins.items() if origin.kind == "argument"}
        misspelt = slips_of_experiments(self.root, self.overrides)
        self.given |= {key: self.origins[key] for key in misspelt}
        self.added = {*added_keys(self.root), *misspelt}
        self.ledger: ReadLedger | None = None
        #: Those of the leaves that the program can still get at.
        self.tags: Iterable[Tag] = ()
        self.returned: object = None
        self.answers = Answers({})

    def slips(self, config: DictConfig) -> list[str]:
        groups = [key.partition("@")[0].replace("/", ".") for key in config.hydra.runtime.choices]
        return list(slips_in(self.root, groups)) if self.added else []

    def watch(self, config: DictConfig, recorded_answers: Mapping[str, Sequence[object]]) -> None:
        self.ledger, self.answers = ReadLedger(), Answers(recorded_answers)
        keep_answers(self.answers)
        self.tags = track(config, self.ledger, self.added)
        OmegaConf.to_container(config.hydra.hydra_logging, resolve=True)  # Hydra has read these already

    def watch_overrides(self) -> None:
        """A program that looks at its overrides may hand them on, to a subprocess or to `hydra.compose`."""
        if self.ledger:
            tag_as_whole(HydraConfig.get().overrides.task, self.ledger)

    def verdict(self) -> Verdict | None:
        return judge(self.given, self.ledger, {}) if self.ledger else None

    def result(self, status: int, verdict: Verdict | None) -> RunResult:
        config, answers = as_written(self.root), self.answers.to_record()
        return RunResult(config, self.overrides, self.config_name, status, self.returned, verdict, answers)

    def write_origins(self, config: DictConfig) -> None:
        """Beside Hydra's config.yaml, unless the project has turned those files off."""
        if config.hydra.output_subdir is None:
            return
        lines = (f"{_quoted(key)}: {_quoted(origin)}\n" for key, origin in self.origins.items())
        with replacing(
            Path(config.hydra.runtime.output_dir, config.hydra.output_subdir, ORIGINS_FILE)
        ) as stream:
            stream.write(("".join(lines) or "{}\n").encode())


def _quoted(text: object) -> str:
    """JSON's strings are YAML's too, and far quicker to write."""
    return json.dumps(str(text))


def overrides_of(config: DictConfig) -> list[str]:
    """As they were typed, with their interpolations."""
    with untracked():
        typed: Any = OmegaConf.to_container(config.hydra.overrides)
    return [it for it in (*typed["hydra"], *typed["task"]) if it not in _ADDED_BY_HYDRA]


def apply_edits(config: DictConfig, edits: Sequence[Edit]) -> None:
    """By force, though a dataclass still converts and checks a field's value."""
    for edit in edits:
        try:
            _apply(config, edit.path, edit)
        except (OmegaConfBaseException, LookupError, TypeError) as error:
            key, reason = ".".join(map(str, edit.path)), str(error).partition("\n")[0]
            raise SettingsError(f"the program's config cannot take {key}: {reason}") from None


def _apply(holder: Any, path: Sequence[str | int], edit: Edit) -> None:
    step, member = path[0], members_of(holder).get(name_of(path[0]))
    with flag_override(holder, ["struct", "readonly"], False):
        if len(path) == 1 and not edit.removes:
            holder[step] = edit.value
        elif len(path) == 1 and member is not None:
            del holder[step]
        elif member is not None and isinstance(content_of(member), dict | list):
            _apply(member, path[1:], edit)
        elif not edit.removes:
            if isinstance(member, DictConfig):  # a dataclass's field that is null, and gets its defaults
                holder.merge_with({step: {}})
            else:
                holder[step] = {}
            _apply(holder[step], path[1:], edit)
