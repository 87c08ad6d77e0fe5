"""The commands that compile and run a model. They import the engine only when they are called."""

from contextlib import nullcontext
from dataclasses import asdict
from functools import partial

from glowcfg.cli.command import Argument
from glowcfg.cli.output import note
from glowcfg.engine.commands import model_views as views
from glowcfg.engine.commands.model_arguments import HTML, note_seeding, positive_number
from glowcfg.engine.commands.model_job import JobOutcome, ModelJob, model_command
from glowcfg.files import user_path


def _compile(job: ModelJob) -> JobOutcome:
    def make_page() -> str:
        from glowcfg.engine.tools.page import page

        return page(job.workload, job.call.config, report)

    report = job.report()
    return JobOutcome(report, partial(views.draw_compilation, report=report), make_page)


def _run(job: ModelJob) -> JobOutcome:
    from glowcfg.engine.tools.output_files import writing_outputs

    def make_page() -> str:
        from glowcfg.engine.tools.page import page_after_run

        return page_after_run(job.workload, job.call.config, report)

    options, batches = job.call.options, job.workload.batches
    note_seeding(job.workload)
    summary = views.OutputSummary()
    writing = writing_outputs(options.outputs, batches) if options.outputs else nullcontext()
    with writing as write, views.progress("Running", len(batches)) as advance_to:
        for done, (name, _, outputs) in enumerate(job.workload.outputs(job.network), 1):
            summary.add(outputs)
            if done == len(batches):
                report = job.report()
            if write:
                write(name, outputs)
            advance_to(done)
    if options.outputs:
        note(f"Wrote the outputs to {options.outputs}.")
    return JobOutcome(report, summary.draw, make_page, remarks=summary.remarks)


def _bench(job: ModelJob) -> JobOutcome:
    from glowcfg.engine.tools.timing import bench

    note_seeding(job.workload)
    batches = list(job.workload.batches)
    with views.progress("Timing", 1) as advance_to:
        timing = bench(job.network, batches, job.call.options.seconds, advance_to)
    return JobOutcome(job.report() | asdict(timing), partial(views.draw_timing, timing=timing))


_OUTPUTS = Argument(
    "--outputs", type=user_path, metavar="FILE", help="a .npz file to write, or a folder if --inputs is one"
)
_SECONDS = Argument("--seconds", type=positive_number, default=2, metavar="S", help="how long to run for")

COMMANDS = [
    model_command("compile", "Compile a model, and show its tensors, passes and nodes.", _compile, HTML),
    model_command("run", "Compile a model and run it.", _run, _OUTPUTS, HTML),
    model_command("bench", "Measure a model's latency and throughput.", _bench, _SECONDS),
]
