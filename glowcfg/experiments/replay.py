"""Running a program again, with the values that a record holds."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from glowcfg.composition.tree import REMOVED
from glowcfg.errors import SettingsError
from glowcfg.experiments.changes import Change, changes_between, origins_in, reorderings, with_changes
from glowcfg.experiments.json_tree import as_stored, not_text_in
from glowcfg.experiments.masking import VARIABLE_READ, masked_tree, secrets_of_tree, variables_read_by
from glowcfg.experiments.metrics import flattened
from glowcfg.experiments.recorded_tree import RecordedTree, tree_of
from glowcfg.experiments.records.record_file import RECORD, RECORD_FILE, RunRecord, compose_recorded
from glowcfg.experiments.records.recording import report_of, set_records_aside, will_record
from glowcfg.experiments.trials.jobs import take_outcome
from glowcfg.experiments.trials.process import ending_on_signals
from glowcfg.experiments.trials.programs import App, TrialOrder, overrides_in
from glowcfg.problems import warn
from glowcfg.schema.definition import MASK
from glowcfg.sources.command_line import Request

#: The program gets a recorded variable under another name, so that a record can set none that matters.
_RECORDED = "GLOWCFG_RECORDED_"


@dataclass(frozen=True)
class Rerun:
    status: int
    metrics: dict[str, Any]
    #: How its status and metrics are unlike the record's.
    differences: list[str]
    #: What was not as it had been, and so may explain a difference.
    changes: list[str]

    def to_json(self) -> dict[str, Any]:
        return {"identical": not self.differences, **vars(self)}


class _Replica(NamedTuple):
    order: TrialOrder
    record: RunRecord
    variables: Mapping[str, str]


def replay_program(app: App, request: Request, path: Path, out: Path | None, output: int | None) -> Rerun:
    """The request's settings beat the record. The program's standard output goes to `output`, or to ours."""
    then = RECORD.read(path)
    if then.command == "multirun":
        raise SettingsError(
            f"{path} only holds what the jobs of a sweep have in common. Name the record of one job, such as "
            f"{path.parent / '0'}."
        )
    if out:
        will_record(out)
    replica = (_of_hydra if app.is_hydra else _of_declared)(app, request, then, path)
    with ExitStack() as stack:
        stack.enter_context(ending_on_signals())
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="glowcfg-")))
        if out:
            out.mkdir(parents=True, exist_ok=True)
        folder = out or scratch
        process = replica.order.process(folder)
        ending = process._replace(
            has_logs=False, output=output, environ={**os.environ, **replica.variables}
        ).run()
        outcome = take_outcome(folder)
    status = 128 - ending.status if ending.status < 0 else ending.status
    result = {"status": status, "metrics": outcome.metrics or {}, "replay_of": str(path.absolute())}
    report = (not status and outcome.report) or report_of(None)
    now = replace(replica.record, report=report, result=result, answers=outcome.more.get("answers", {}))
    if out:
        set_records_aside(out)
        RECORD.write(out / RECORD_FILE, now)
    differences = _unlike(_results(then), _results(now), only_shared=False)
    return Rerun(
        status, outcome.metrics or {}, differences, _unlike(_facts(then), _facts(now), only_shared=True)
    )


def _of_declared(app: App, request: Request, record: RunRecord, path: Path) -> _Replica:
    """Arguments on the line replace the recorded ones."""
    theirs = app.compose(request, complete=False).rest if app.known_only else request.positionals
    arguments = list(theirs or record.arguments)
    if app.subcommand and app.subcommand not in arguments[:1]:
        arguments.insert(0, app.subcommand)
    request = request.with_mistakes(app.wanted.lacking(arguments) if app.wanted else ())
    request = request.with_mistakes(
        app.composer.strays(request, app.wanted.surplus(arguments) if app.wanted else ())
    )
    config = compose_recorded(app.composer, request, record, path, to_run=True, known_only=app.known_only)
    return _Replica(app.order(config, arguments), app.record("replay", config, arguments, request), {})


def _of_hydra(app: App, request: Request, record: RunRecord, path: Path) -> _Replica:
    request = app.checked(request)
    recorded = RecordedTree(app, request, record, path)
    words, root = recorded.composed(request.words)
    composed = tree_of(root)
    # The line's own settings stand, also where they only say what the files do.
    own = list(changes_between(tree_of(recorded.composed()[1]), composed)) if request.words else []
    chosen = {override.lstrip("+") for override in overrides_in(request.words)}
    for steps, origin in origins_in(root).items():
        if origin.kind == "argument" or origin.source in chosen:
            own.append(Change(steps, REMOVED, _at(composed, steps)))
    values = recorded.with_secrets(with_changes(recorded.values_like(composed), own), root)
    recorded.refuse_code(values, composed)

    known = {name: value for name, value in record.environment.items() if _is_usable(name, value)}
    for name in variables_read_by(as_stored(values)).keys() - known.keys():
        if name in record.environment:
            warn(
                f"the record does not hold the variable {name}, which may be a secret. It has today's value."
            )
    for call in (call for call, answers in record.answers.items() if answers == [MASK]):
        warn(
            f"the record does not hold what the resolver {call.partition(':')[0]} gave, which may be a "
            "secret or name code. It gives today's value."
        )
    edits = [change.edit for change in changes_between(composed, _reading_recorded(values, known))]
    edits += reorderings(composed, values)
    naming = [f"--config-name={recorded.config_name}"] if recorded.config_name else []
    again = app.record("replay", app.composer.defaults(), overrides_in(words), request)
    origins = record.origins | {".".join(map(str, it.steps)): "the replay's command line" for it in own}
    again = replace(
        again,
        config=masked_tree(as_stored(values)),
        not_text=not_text_in(values),
        origins=origins,
        config_name=recorded.config_name,
        environment=variables_read_by(as_stored(values)) | known,
    )
    variables = {_RECORDED + name: value for name, value in known.items() if value is not None}
    order = app.hydra_order(
        [*naming, *overrides_in(words)], secrets_of_tree(values), edits, answers=record.answers
    )
    return _Replica(order, again, variables)


def _is_usable(name: str, value: str | None) -> bool:
    return name.isidentifier() and value != MASK and (value or "").isprintable() and "${" not in (value or "")


def _at(tree: Any, steps: tuple[Any, ...]) -> object:
    for step in steps:
        tree = tree[step]
    return tree


def _reading_recorded(value: Any, names: Mapping[str, object]) -> Any:
    if isinstance(value, dict):
        return {key: _reading_recorded(member, names) for key, member in value.items()}
    if isinstance(value, list):
        return [_reading_recorded(item, names) for item in value]
    if isinstance(value, str):
        return VARIABLE_READ.sub(lambda it: f"oc.env:{_RECORDED}{it[1]}" if it[1] in names else it[0], value)
    return value


def _results(record: RunRecord) -> dict[str, object]:
    """A sweep's point says only whether it went well."""
    result = record.result or {}
    metrics = result.get("metrics")
    has_failed = bool(result["status"]) if "status" in result else not result.get("ok")
    if (record.report or {}).get("inert_flags"):  # the program ended well, and only --strict failed the run
        has_failed = False
    ending = {"the run": "a failure" if has_failed else "a success"}
    return {**ending, **dict(flattened(metrics if isinstance(metrics, Mapping) else {}))}


def _facts(record: RunRecord) -> dict[str, object]:
    git = record.git and f"{record.git.commit[:12]}{' with changes' if record.git.dirty else ''}"
    return {
        **({"the code": git} if git else {}),
        **{f"the version of {name}": version for name, version in record.versions.items()},
        **{f"the processor's {name}": fact for name, fact in record.processor.items()},
    }


def _unlike(then: Mapping[str, object], now: Mapping[str, object], *, only_shared: bool) -> list[str]:
    names = [name for name in {**then, **now} if not only_shared or (name in then and name in now)]
    pairs = {name: (then.get(name, "absent"), now.get(name, "absent")) for name in names}
    return [
        f"{name} was {before}, and is {after}" for name, (before, after) in pairs.items() if before != after
    ]
