"""One job of a Hydra program: where its values came from, and which of them it reads."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, Node, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from glowcfg.apps.answers import Answers
from glowcfg.apps.nodes import content_of, members_of, name_of, reorder
from glowcfg.apps.run_record import RunResult
from glowcfg.apps.tags import Tag, tag_as_copy
from glowcfg.apps.tracing import as_written, trace_of_job
from glowcfg.apps.tracking import keep_answers, track, untracked
from glowcfg.composition.tree import Version
from glowcfg.errors import SettingsError
from glowcfg.experiments.changes import Edit, dotted, origins_in
from glowcfg.experiments.json_tree import restored
from glowcfg.experiments.references import names_behind, texts_in
from glowcfg.files import replacing
from glowcfg.origin import Origin
from glowcfg.reads.failure_signs import FailureSigns
from glowcfg.reads.handouts import Handouts, note_saved
from glowcfg.reads.ledger import ReadLedger
from glowcfg.reads.verdict import Verdict, judge
from glowcfg.trees.misspelt_keys import is_added, slips_in

ORIGINS_FILE = "origins.yaml"
_HYDRAS_FILES = ("config.yaml", "overrides.yaml", "hydra.yaml")
_EXPERIMENT_GROUP = r"(?i)(?:experiment|exp|preset)s?"
_ADDED_BY_HYDRA = ("hydra.mode=RUN", "hydra.mode=MULTIRUN")


class HydraJob:
    def __init__(self, config: DictConfig) -> None:
        self.overrides = overrides_of(config)
        self.config_name: str | None = config.hydra.job.config_name
        self.root = trace_of_job(config, self.overrides)
        self.origins = {dotted(steps): origin for steps, origin in origins_in(self.root).items()}
        self.typed = [key for key, origin in self.origins.items() if origin.kind == "argument"]
        #: The leaves that the user set. What an ordinary option brings is the project's.
        self.given = {
            key: origin
            for key, origin in self.origins.items()
            if origin.kind == "argument" or self._is_experiments(key, origin)
        }
        self.added = set(self._added_keys(self.root))
        self.ledger: ReadLedger | None = None
        #: Those of the leaves that the program can still get at.
        self.tags: Iterable[Tag] = ()
        self.returned: object = None
        self.answers = Answers({}, {}, ())
        self._watches: tuple[Handouts, FailureSigns] | None = None

    def _is_experiments(self, key: str, origin: Origin) -> bool:
        """Whether it is set by a file that stands for overrides, and that the user chose.

        That is an experiment, or any option that is added with `+` and reaches outside its own group.
        """
        group = re.split("[=@/]", origin.source)[0]
        is_appended = f"+{origin.source}" in self.overrides
        if re.fullmatch(_EXPERIMENT_GROUP, group):
            return is_appended or origin.source in self.overrides
        return is_appended and "@" not in origin.source and key.partition(".")[0] != group

    def _added_keys(self, mapping: Version, prefix: str = "") -> Iterator[str]:
        """Those that would not be there without the user's settings, or would be no mapping."""
        for name, child in mapping.members().items():
            first = child.lineage()[0]
            was_no_mapping = bool(child.members()) and not first.is_container
            if is_added(child) or was_no_mapping or self._is_experiments(prefix + name, first.source):
                yield prefix + name
            yield from self._added_keys(child, f"{prefix}{name}.")

    def slips(self, config: DictConfig) -> list[str]:
        return slips_in(self.root, config.hydra.runtime.choices) if self.added else []

    def watch(
        self, config: DictConfig, recorded_answers: Mapping[str, Sequence[object]], *, is_sweep: bool
    ) -> None:
        tree: Any = self.root.written()
        own: Any = OmegaConf.to_container(config.hydra)
        folder = [*own["sweep"].values()] if is_sweep else [own["run"]["dir"]]
        folder = [str(part) for part in folder]
        self.ledger, self.answers = ReadLedger(), Answers(recorded_answers, tree, folder)
        keep_answers(self.answers)
        self.tags = track(config, self.ledger, self.added)
        OmegaConf.to_container(config.hydra.hydra_logging, resolve=True)  # Hydra has read these already
        if _is_named_after_overrides(folder, {**tree, "hydra": own}):
            for key in self.typed:
                self.ledger.note_whole(key)

    def note_composed(self, overrides: Collection[str]) -> None:
        """The program has composed a config of its own, whose reads we do not see."""
        if self.ledger and any(it in overrides for it in self.overrides):
            self.ledger.note_whole("")

    def start(self, config: DictConfig) -> None:
        """The job has its folder, and the program may now hand on its overrides or Hydra's files."""
        if self.ledger:
            own: Any = HydraConfig.get()
            tag_as_copy(own.overrides.task, self.ledger, [""])
            tag_as_copy(members_of(own.job)["override_dirname"], self.ledger, self.typed)
            self._watches = Handouts(self.ledger, [""]), FailureSigns()
        if config.hydra.output_subdir is not None:
            folder = Path(config.hydra.runtime.output_dir, config.hydra.output_subdir)
            self._write_origins(folder / ORIGINS_FILE)
            if self.ledger:
                for name in _HYDRAS_FILES:
                    note_saved(folder / name, partial(self.ledger.note_whole, ""))

    def end(self) -> Verdict | None:
        """Its last verdict, unless it was cut short. What the process does from now on is not the job's."""
        if self._watches:
            (handouts, failure_signs), self._watches = self._watches, None
            handouts.stop()
            if failure_signs.stop():
                return None
        return self.verdict()

    def verdict(self) -> Verdict | None:
        return judge(self.given, self.ledger, {}) if self.ledger else None

    def result(self, status: int, verdict: Verdict | None) -> RunResult:
        config, answers = as_written(self.root), self.answers.to_record()
        return RunResult(config, self.overrides, self.config_name, status, self.returned, verdict, answers)

    def _write_origins(self, path: Path) -> None:
        lines = (f"{_quoted(key)}: {_quoted(origin)}\n" for key, origin in self.origins.items())
        with replacing(path) as stream:
            stream.write(("".join(lines) or "{}\n").encode())


def _is_named_after_overrides(folder: Sequence[str], tree: object) -> bool:
    names = names_behind(folder, tree)
    texts = [*folder, *(text for steps, text in texts_in(tree) if steps[-1] in names)]
    return any(re.search(r"\$\{[^}]*(?:override_dirname|overrides\.task)", text) for text in texts)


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
        if edit.order:
            _reorder(config, edit.path, edit.order)
            continue
        try:
            _apply(config, edit.path, edit)
        except (OmegaConfBaseException, LookupError, TypeError) as error:
            key, reason = ".".join(map(str, edit.path)), str(error).partition("\n")[0]
            raise SettingsError(f"the program's config cannot take {key}: {reason}") from None


def _reorder(holder: Node, path: Sequence[str | int], order: Sequence[str]) -> None:
    if not path:
        reorder(holder, order)
    elif (member := members_of(holder).get(name_of(path[0]))) is not None:
        _reorder(member, path[1:], order)


def _apply(holder: Any, path: Sequence[str | int], edit: Edit) -> None:
    step, member = path[0], members_of(holder).get(name_of(path[0]))
    with flag_override(holder, ["struct", "readonly"], False):
        if len(path) == 1 and not edit.removes:
            holder[step] = restored(edit.value, edit.not_text or {})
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
