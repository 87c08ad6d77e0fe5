"""What the commands on one model share: compiling it, `--strict`, `--html`, and showing the result."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.output import note, show
from glowcfg.engine.commands.model_arguments import MODEL_ARGUMENTS, STRICT, recorder_of, workload_of
from glowcfg.engine.commands.model_views import progress, warn_about
from glowcfg.engine.flags import GlowConfig
from glowcfg.files import guarding, will_write

if TYPE_CHECKING:
    from rich.console import Console

    from glowcfg.engine.api import Network
    from glowcfg.engine.tools.workload import Workload


class ModelJob(NamedTuple):
    call: Invocation[GlowConfig]
    workload: "Workload"
    network: "Network"

    def report(self) -> dict[str, Any]:
        """The network's, once its work is done. Under --strict, a flag that did nothing is refused here."""
        from glowcfg.reads.verdict import refuse_inert

        report = self.network.report
        if self.call.options.strict:
            refuse_inert(report["inert"])
        return report


class JobOutcome(NamedTuple):
    document: Mapping[str, Any]  # the report, and the command's own keys
    draw: Callable[["Console"], object]
    page: Callable[[], str] | None = None  # for --html
    status: int = 0
    remarks: Sequence[str] = ()  # warnings


Work = Callable[[ModelJob], JobOutcome]


def model_command(name: str, summary: str, work: Work, *arguments: Argument) -> Command:
    return Command(name, summary, partial(carry_out, work), [*MODEL_ARGUMENTS, *arguments, STRICT])


@guarding()
def carry_out(work: Work, call: Invocation[GlowConfig]) -> int:
    options = call.options
    if options.out:
        from glowcfg.experiments.records.recording import will_record

        will_record(options.out)
    for name in ("outputs", "html"):
        if path := getattr(options, name, None):
            will_write(path, f"--{name}")
    with progress(f"Compiling {options.model}"):
        workload = workload_of(call)
        job = ModelJob(call, workload, workload.network(call.config, options.out or ".", options.strict))
    recorder = recorder_of(call, workload) if options.out else None
    outcome = work(job)
    record = recorder and recorder.keep(options.out, call.config, job.network, outcome.document)
    workload.observers.clear()
    show(call.wants_json, outcome.document, outcome.draw)
    warn_about(outcome.document, outcome.remarks)
    if record:
        note(f"Wrote {record}.")
    if outcome.page and options.html:
        from glowcfg.output.pages import write_page

        with progress("Making the page"):
            write_page(options.html, outcome.page())
        note(f"Wrote {options.html}.")
    return outcome.status
