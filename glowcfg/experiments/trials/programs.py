"""A program of either kind, as the subject of experiments: how one of its trials is started."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from glowcfg.composition.composer import Composer, Composition
from glowcfg.composition.config import Config
from glowcfg.errors import SettingsError
from glowcfg.experiments.changes import Edit
from glowcfg.experiments.code import imported_files
from glowcfg.experiments.masking import secret_texts
from glowcfg.experiments.records.record_file import RunRecord
from glowcfg.experiments.records.recording import new_record
from glowcfg.experiments.trials.handover import secret_keys, values_of
from glowcfg.experiments.trials.jobs import FOLDER_VARIABLE, TrialJob
from glowcfg.experiments.trials.process import Process
from glowcfg.sources.command_line import Request, Word


class Wanted(Protocol):
    """Judges the positional arguments of a main function."""

    def lacking(self, arguments: list[str]) -> list[str]: ...
    def surplus(self, arguments: list[str]) -> list[str]: ...


@dataclass(frozen=True)
class TrialOrder:
    """All that it takes to run one trial, on any machine."""

    command: Sequence[str]
    #: None for an executable that knows nothing of glowcfg.
    job: TrialJob | None
    #: The keys of the job's values that must never be on a disk, and the texts that must not be shown.
    secret_keys: Sequence[str] = ()
    secrets: Sequence[str] = ()

    @classmethod
    def of(cls, command: Sequence[str], config: Config, **job: Any) -> "TrialOrder":
        return cls(command, TrialJob(values_of(config), **job), secret_keys(config), secret_texts(config))

    def process(self, folder: Path) -> Process:
        job = self.job.encoded(folder) if self.job else None
        return Process(self.command, folder, job, secrets=self.secrets)


@dataclass(frozen=True)
class App:
    name: str
    file: Path
    composer: Composer[Any]
    #: What starts it, without any setting.
    command: Sequence[str]
    #: Whether it shares its command line with another parser.
    known_only: bool = False
    wanted: Wanted | None = None
    #: The program's own command that is to run, which is then its first argument.
    subcommand: str | None = None
    #: The command's own options, to suggest in place of an unknown flag.
    options: Sequence[str] = ()
    #: The options that told a Hydra program where its configs are.
    search: Sequence[str] = ()
    #: Its files, as far as it has imported them before it parses.
    code: Sequence[str] = field(default_factory=imported_files)

    @property
    def is_hydra(self) -> bool:
        return self.composer.registry.is_open

    def checked(self, request: Request) -> Request:
        """The request, with whatever is wrong with its positional arguments."""
        arguments, composer = request.positionals, self.composer
        if self.wanted:
            surplus, lacking = self.wanted.surplus(arguments), self.wanted.lacking(arguments)
        else:
            surplus, lacking = arguments if self.is_hydra else [], []
        return request.with_mistakes([*lacking, *composer.strays(request, surplus)])

    def compose(self, request: Request, **how: Any) -> Composition[Config]:
        return self.composer.compose(request, known_only=self.known_only, options=self.options, **how)

    def can_compose(self, request: Request) -> bool:
        try:
            self.compose(request, read_variables=False, complete=False)
        except SettingsError:
            return False
        return True

    def arguments(self, request: Request, composition: Composition[Config]) -> list[str]:
        """What a Hydra program composes from, or what any other gets beside its configuration."""
        if self.is_hydra:
            return overrides_in(request.words)
        return composition.rest if self.known_only else request.positionals

    def order(self, config: Config, arguments: Sequence[str]) -> TrialOrder:
        if self.is_hydra:
            return self.hydra_order(arguments, secret_texts(config))
        return TrialOrder.of([*self.command, *arguments], config, arguments=arguments)

    def hydra_order(
        self, overrides: Sequence[str], secrets: Sequence[str], edits: Sequence[Edit] = (), **job: Any
    ) -> TrialOrder:
        """Such a program is not handed its configuration. It composes for itself, and makes the edits.

        They are also on its line where Hydra takes them, for a program that starts itself again on each GPU.
        """
        spelt = [override for edit in edits if (override := self._as_override(edit))]
        if spelt and self.can_compose(self.composer.request_for([*overrides, *spelt])):
            overrides = [*overrides, *spelt]
        return TrialOrder([*self.command, *overrides], TrialJob(edits=edits, **job), secrets=secrets)

    def _as_override(self, edit: Edit) -> str | None:
        """None for what an override cannot say, or for a key that Hydra would take for a group."""
        if edit.order or not all(isinstance(step, str) and step.isidentifier() for step in edit.path):
            return None
        key = ".".join(map(str, edit.path))
        if self.composer.search_path(Request()).has_group(key):
            return None
        return f"~{key}" if edit.removes else f"++{key}={_in_hydras_grammar(edit.value)}"

    def numbered(self, arguments: Sequence[str], number: int) -> list[str]:
        """Those of one run among many, which Hydra must keep apart even if they start in the same second."""
        own: Mapping[str, object] = {
            "hydra.mode": "RUN",
            "hydra.run.dir": f"${{oc.env:{FOLDER_VARIABLE}}}/run",
            "hydra.job.num": number,
            "hydra.job.id": number,
        }
        return [*arguments, *(f"{key}={value}" for key, value in own.items() if self.is_hydra)]

    def record(self, command: str, config: Config, arguments: Sequence[str], request: Request) -> RunRecord:
        return new_record(self.name, command, config, arguments, self.config_name(request), self.file)

    def config_name(self, request: Request) -> str | None:
        project = getattr(self.composer, "project", None)
        return request.config_name or project.config_name if project else None


def overrides_in(words: Iterable[Word]) -> list[str]:
    return [word.typed[0] for word in words if word.style == "hydra"]


def _in_hydras_grammar(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_in_hydras_grammar(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_in_hydras_grammar, value))}]"
    if isinstance(value, str):
        # Late, since Hydra is slow to import.
        from hydra.core.override_parser.types import Quote, QuotedString

        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value)
