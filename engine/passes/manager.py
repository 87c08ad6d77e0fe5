"""Running pipelines on a function, under the `pipeline` flags."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from glowcfg.engine import ir
from glowcfg.engine.flags import FlagKey, flag_key
from glowcfg.engine.journal import file_stem
from glowcfg.engine.passes.compilation_log import CompilationLog
from glowcfg.engine.passes.driver import MAX_ROUNDS, PASSES, Context
from glowcfg.engine.passes.names import DCE, LOWER
from glowcfg.engine.passes.pipeline import Convergence, Entry, Pipeline
from glowcfg.engine.passes.settings import DUMP, LOG, VERIFY, Settings

_DUMP_COMPILATION_LOG = flag_key("debug.dump_compilation_log")
_DISABLE_LAYOUT_VERIFYING = flag_key("generic.disable_layout_verifying")

_logger = logging.getLogger("glowcfg.passes")


class PassRun(NamedTuple):
    """One run of one pass. An entry that repeats until a fixed point has one for each round."""

    name: str
    stage: str
    entry: int  # its place among the entries of all stages, which is what `pipeline.stop_after` counts
    fired: Mapping[str, int]  # how often each of its rules changed the graph
    nodes_before: int
    nodes_after: int
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class PassManager:
    def __init__(self, context: Context, settings: Settings, entries_before: int = 0) -> None:
        self._context, self._function, self._settings = context, context.function, settings
        self._entry, self._stage = entries_before, ""
        self._runs: list[PassRun] = []
        self._idle_at: dict[str, int] = {}  # the function's version when each pass last found nothing to do
        self._verified_runs = 0  # how many runs the last verification vouches for
        self._size = self._function.count_kinds().total()
        self._log = CompilationLog(self._function) if context.config.debug.dump_compilation_log else None

    def run(self, stage: str, pipeline: Pipeline) -> None:
        self._stage = stage
        for entry in pipeline:
            self._entry += 1
            if key := self._settings.omission(entry, self._entry):
                self._note_omission(entry, key)
            else:
                self._converge(entry)

    def skip(self, pipeline: Pipeline) -> None:
        """Count its entries, so that each later one has the same number in every compilation."""
        self._entry += len(pipeline)

    def settle_precision(self, step: Callable[[], bool]) -> bool:
        """Take a step that is no pass, and report it like one if it changes the graph."""
        self._stage, version, started = "precision", self._function.version, time.perf_counter()
        answer = step()
        if self._function.version != version:
            self._record("SettlePrecision", {"settle_precision": 1}, version, started)
        return answer

    def finish(self, log_name: str) -> list[PassRun]:
        """Verify what the passes have left, write the log if one is kept, and give every run."""
        if any(run.fired for run in self._runs[self._verified_runs :]):
            try:
                ir.verify(self._function)
            except ir.GraphError as error:
                raise self._blame(error) from error
        if self._log:
            name = f"{file_stem(self._function.name)}_{log_name}.json"
            with self._context.journal.writing(name) as stream:
                self._log.write(stream)
            self._context.journal.acted(_DUMP_COMPILATION_LOG, "wrote what each pass did to the graph")
        return self._runs

    def verify(self) -> None:
        ir.verify(self._function)
        try:
            ir.verify_layouts(self._function)
        except ir.LayoutError as error:
            key = _DISABLE_LAYOUT_VERIFYING
            if not self._context.config.generic.disable_layout_verifying:
                raise ir.LayoutError(f"{error}. Correct the layout, or set {key}=true.") from None
            self._context.journal.acted(key, f"let pass that {error}")
        self._verified_runs = len(self._runs)

    def _converge(self, entry: Entry) -> None:
        for _ in range(MAX_ROUNDS):
            if self._settings.runs_dce_before(entry) and self._function.unused():
                self._run_once(DCE)
            if not self._run_once(entry.name) or entry.convergence is Convergence.ONE_PASS:
                return
        raise ir.GraphError(
            f"the pass {entry.name} still changes the graph after {MAX_ROUNDS:,} rounds, which is the limit. "
            f"Leave it out with pipeline.disable={entry.name}."
        )

    def _run_once(self, name: str) -> bool:
        function = self._function
        if logs := self._asks(LOG, name, "logged the passes that it lists"):
            _logger.info("%d. %s starts on %d nodes (%s)", self._entry, name, self._size, self._stage)
        self._inspect(name, "before")
        version, started = function.version, time.perf_counter()
        try:
            fired = Counter[str]() if self._idle_at.get(name) == version else PASSES[name].run(self._context)
        except ir.GraphError as error:
            raise _broken_by(name, error) from error
        if function.version == version:
            self._idle_at[name] = version
        run = self._record(name, fired, version, started)
        if logs:
            outcome = ", ".join(f"{rule} x{count}" for rule, count in fired.items()) or "no change"
            _logger.info(
                "%d. %s leaves %d nodes after %.1f ms: %s",
                run.entry,
                name,
                self._size,
                run.seconds * 1e3,
                outcome,
            )
        self._inspect(name, "after")
        return bool(fired)

    def _record(self, name: str, fired: Mapping[str, int], version: int, started: float) -> PassRun:
        seconds, size = time.perf_counter() - started, self._size
        if self._function.version != version:
            self._size = self._function.count_kinds().total()
        run = PassRun(name, self._stage, self._entry, dict(fired), size, self._size, seconds)
        self._runs.append(run)
        if self._log:
            self._log.record(run.to_dict())
        return run

    def _inspect(self, name: str, when: str) -> None:
        if self._asks(DUMP[when], name, f"drew the graph {when} the passes that it lists"):
            side = "PrePass" if when == "before" else "PostPass"
            stem = f"{file_stem(self._function.name)}_{side}_{name}_n{self._entry}"
            earlier_rounds = sum(run.entry == self._entry and run.name == name for run in self._runs)
            number = earlier_rounds - 1 if when == "after" else earlier_rounds
            with self._context.journal.writing(f"{stem}_{number}.dot") as stream:
                stream.write(ir.to_dot(self._function).encode())
        if self._asks(VERIFY[when], name, f"verified the graph {when} the passes that it lists"):
            try:
                self.verify()
            except ir.GraphError as error:
                raise self._blame(error) from error

    def _asks(self, key: FlagKey, name: str, effect: str) -> bool:
        """Whether the flag lists this pass. If so, it is about to have the effect."""
        if asks := name in self._settings.listed[key]:
            self._context.journal.acted(key, effect)
        return asks

    def _note_omission(self, entry: Entry, key: FlagKey) -> None:
        """Leaving a pass out is an effect only if it had something to do."""
        journal, version = self._context.journal, self._function.version
        if key in journal.effects or self._idle_at.get(entry.name) == version:
            return
        if PASSES[entry.name].may_fire(self._context):
            journal.acted(key, f"left out passes, first {entry.name} (entry {self._entry})")
        else:
            self._idle_at[entry.name] = version

    def _blame(self, error: ir.GraphError) -> ir.GraphError:
        """Name the pass that broke the graph, or else those that may have."""
        if not (recent := self._runs[self._verified_runs :]):
            return error
        suspects = list(dict.fromkeys(run.name for run in recent if run.fired)) or [recent[-1].name]
        if len(suspects) == 1:
            return _broken_by(suspects[0], error)
        return ir.GraphError(
            f"one of the passes {', '.join(suspects)} broke the graph: {error}. "
            "Set pipeline.verify_after=all to learn which."
        )


def _broken_by(name: str, error: ir.GraphError) -> ir.GraphError:
    can_go = name in PASSES and name != LOWER
    advice = f". To go without it, set pipeline.disable={name}." if can_go else ""
    return ir.GraphError(f"the pass {name} broke the graph: {error}{advice}")
