"""Bisecting a program of either kind."""

from collections.abc import Sequence
from pathlib import Path

from glowcfg.composition.config import Config
from glowcfg.experiments.bisecting.declared import bisect_declared
from glowcfg.experiments.bisecting.inquiry import Findings, Inquiry
from glowcfg.experiments.bisecting.overrides import bisect_overrides, bisect_since_record
from glowcfg.experiments.bisecting.search import smallest
from glowcfg.experiments.records.record_file import RECORD, compose_recorded
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.trials.programs import App
from glowcfg.sources.command_line import Request


def bisect_app(app: App, good: Path | Sequence[str], inquiry: Inquiry, request: Request) -> Findings:
    """`good` is a record, or settings, with which the program works."""
    request = app.checked(request)
    if app.is_hydra and isinstance(good, Path):
        return bisect_since_record(inquiry, app, request, RECORD.read(good), good)
    if app.is_hydra and not isinstance(good, Path):
        known = _request_for(app, good)
        if good:
            app.compose(known)
        return bisect_overrides(inquiry, app, request, known.words)
    composition = app.compose(request)
    start = _good_config(app, request, good)
    arguments, is_recorded = app.arguments(request, composition), isinstance(good, Path)
    return bisect_declared(inquiry, app, start, composition.config, arguments, is_recorded=is_recorded)


def _request_for(app: App, settings: Sequence[str]) -> Request:
    """Every run has the launcher of the command line, whichever the good settings name."""
    return Launcher.taken_from(app.composer.request_for(settings), for_hydra=app.is_hydra)[1]


def _good_config(app: App, request: Request, good: Path | Sequence[str]) -> Config:
    bare = Request(folders=request.folders)
    if isinstance(good, Path):
        config: Config = compose_recorded(app.composer, bare, RECORD.read(good), good)
        return config
    if good:  # they work in this very environment, so its variables are no suspects
        known = _request_for(app, good)
        return app.compose(known._replace(folders=(*known.folders, *bare.folders)), complete=False).config
    # A group may have no default option.
    needed = smallest(range(len(request.words)), lambda kept: app.can_compose(_keeping(bare, request, kept)))
    return app.compose(_keeping(bare, request, needed), read_variables=False, complete=False).config


def _keeping(bare: Request, request: Request, positions: Sequence[int]) -> Request:
    return bare.with_words(request.words[position] for position in positions)
