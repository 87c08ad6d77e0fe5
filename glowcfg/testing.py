"""A pytest plugin. Its fixture undoes what a test does to the flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from glowcfg.live.flags import PROGRAMS, LiveFlags
from glowcfg.live.process import LIBRARIES
from glowcfg.live.updates.subscriptions import SUBSCRIPTIONS, changing


@pytest.fixture
def restore_flags() -> Iterator[None]:
    """Lets the test read and set flags without parsing, and undoes set_flags, parse, reload and on_change."""
    with _restoring():
        yield


@contextmanager
def _restoring() -> Iterator[None]:
    saved = {flags: _Saved(flags) for flags in list(PROGRAMS.values())}
    subscriptions = list(SUBSCRIPTIONS)
    for flags in saved:
        flags.parses_itself = True
    try:
        yield
    finally:
        with changing() as has_changed:
            SUBSCRIPTIONS[:] = [it for it in SUBSCRIPTIONS if it in subscriptions]
            for flags in (it for it in LIBRARIES.values() if it not in saved):
                flags.set_by_python = {}
                flags.install(None)
            for flags, state in saved.items():
                left = flags.process_wide() if flags.is_parsed else None
                state.restore()
                if left and flags.is_parsed:
                    has_changed(flags, left)


class _Saved:
    """Flags that the test defined stay, since their modules stay imported."""

    def __init__(self, flags: LiveFlags[Any]) -> None:
        self.config = flags.process_wide() if flags.is_parsed else None
        self.flags, self.kind, self.set_by_python = flags, flags.kind, dict(flags.set_by_python)
        self.sources = flags.sourcing, flags.recipe, flags.arguments, flags.parses_itself

    def restore(self) -> None:
        flags = self.flags
        if self.config is not None or self.kind.__record__.fields:
            flags.adopt(self.kind)
        flags.sourcing, flags.recipe, flags.arguments, flags.parses_itself = self.sources
        flags.set_by_python = self.set_by_python
        flags.install(self.config)
