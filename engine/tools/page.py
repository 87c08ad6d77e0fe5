"""One HTML page about a model under a configuration."""

import os
from collections.abc import Mapping
from typing import Any

from glowcfg.engine.api import Source, or_current
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.precision.fp16 import FLOAT16_MAX
from glowcfg.engine.tools.accuracy import Criterion
from glowcfg.engine.tools.checker import Check, examine
from glowcfg.engine.tools.step_profile import StepProfile, profile_of
from glowcfg.engine.tools.typed_settings import shell_line
from glowcfg.engine.tools.workload import Inputs, Workload
from glowcfg.output.pages import render
from glowcfg.output.pages.charts import Bar, Point, Scatter, bars, scatter
from glowcfg.output.table import rows_of
from glowcfg.phrases import counted, size

_PROFILE_SECONDS = 0.3


def html_report(
    model: Source,
    config: GlowConfig | None = None,
    *,
    inputs: Inputs | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
) -> str:
    """The page that `--html` writes. It checks and profiles the model."""
    return page_after_run(Workload(model, inputs, dims, seed), or_current(config))


def page_after_run(
    workload: Workload,
    config: GlowConfig,
    report: Mapping[str, Any] | None = None,
    check: Check | None = None,
    profile: StepProfile | None = None,
) -> str:
    """What has not been measured yet is measured on a network of its own, which leaves no files."""
    with workload.trial(config) as network:
        if check is None:
            criterion = Criterion(workload)
            check = examine(criterion, config, criterion.judge(network, config), network.report, by_node=True)
        profile = profile or profile_of(workload, network, _PROFILE_SECONDS)
    return page(workload, config, report or profile.report, check, profile)


def page(
    workload: Workload,
    config: GlowConfig,
    report: Mapping[str, Any],
    check: Check | None = None,
    profile: StepProfile | None = None,
) -> str:
    source = workload.source
    fired = [each for each in report["passes"] if each["rewrites"]]
    return render(
        "network.html",
        os.fspath(source) if isinstance(source, str | os.PathLike) else workload.model.name,
        report=report,
        seeded=check and workload.is_seeded,
        flags=sorted(rows_of(config), key=lambda row: not row.is_changed),
        passes=bars([Bar(each["name"], each["rewrites"], _pass_text(each)) for each in fired]),
        memory=[bar for each in report["devices"] for bar in _memory(each)],
        check=check,
        fix=check and shell_line(check.fix),
        errors=check and _errors(check),
        ranges=check and _ranges(check),
        profile=profile,
        times=profile and _times(profile),
    )


def _pass_text(run: Mapping[str, Any]) -> str:
    return f"{counted(run['rewrites'], 'rewrite')}, nodes {run['nodes_added']:+,}, {run['ms']:.1f} ms"


def _memory(device: Mapping[str, Any]) -> list[tuple[Bar, float]]:
    used, capacity = device["used"], device["memory"]
    label = f"{device['backend']} {device['id']}"
    return bars([Bar(label, used, f"{size(used)} of {size(capacity)}")], capacity)


def _errors(check: Check) -> Scatter:
    points = [
        Point(place, relative, f"{node}: {relative:.2g}", node == check.first_bad_node)
        for place, (node, relative) in enumerate(check.errors_by_node, 1)
    ]
    return scatter(points, "the model's nodes, in order", "relative error", True, check.tolerance)


def _ranges(check: Check) -> Scatter:
    points = [
        Point(place, result, f"{node}: {result:.3g}", node == check.first_bad_node)
        for place, (node, result, _) in enumerate(check.ranges_by_node, 1)
    ]
    return scatter(points, "the model's nodes, in order", "largest magnitude", True, FLOAT16_MAX)


def _times(profile: StepProfile) -> list[tuple[Bar, float]]:
    """A node may take several steps."""
    spent: dict[str, float] = {}
    for step in profile.steps:
        spent[step.nodes[0]] = spent.get(step.nodes[0], 0) + step.ms
    slowest = sorted(spent.items(), key=lambda each: -each[1])
    return bars([Bar(node, ms, f"{ms:.3f} ms, {ms / profile.total_ms:.1%}") for node, ms in slowest])
