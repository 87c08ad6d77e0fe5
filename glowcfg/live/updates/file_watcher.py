"""Reloading whenever one of a program's files has changed, and is whole."""

import logging
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from glowcfg.errors import SettingsError
from glowcfg.live.flags import LiveFlags
from glowcfg.live.sourcing import Recipe
from glowcfg.live.updates.reloading import reload_flags
from glowcfg.live.updates.writers import Writers
from glowcfg.sources.text_file import Stamp, Uses, stamp_of

#: In seconds: how often the files are looked at, and how long they must have stayed as they are.
INTERVAL, QUIET = 0.2, 0.5
_LOG = logging.getLogger("glowcfg")


class FileWatcher:
    """It polls, which also works behind symbolic links and on network file systems.

    It ends by itself when the program parses again.
    """

    def __init__(self, flags: LiveFlags[Any], recipe: Recipe) -> None:
        self._flags, self._request = flags, recipe.request
        #: The files as they were when they were last applied, or found to be bad.
        self._judged = dict(recipe.uses.stamps)
        self._seen, self._seen_since = self._judged, time.monotonic()
        self._writers, self._is_over = Writers(), threading.Event()
        self._writers.follow(self._judged)
        threading.Thread(target=self._watch, name="glowcfg file watcher", daemon=True).start()

    def stop(self) -> None:
        self._is_over.set()

    def _watch(self) -> None:
        while not self._is_over.wait(INTERVAL):
            recipe = self._flags.recipe
            if recipe is None or recipe.request is not self._request:
                break
            self._look(recipe)
        self._writers.close()

    def _look(self, recipe: Recipe) -> None:
        stamps = _stamps({*self._judged, *recipe.uses.stamps})
        if stamps != self._seen:
            self._seen, self._seen_since = stamps, time.monotonic()
            self._writers.follow(stamps)
        is_quiet = time.monotonic() - self._seen_since >= QUIET
        if not self._writers.are_writing(stamps) and is_quiet and stamps != self._judged:
            self._reload()

    def _reload(self) -> None:
        uses = Uses()

        def is_whole() -> bool:
            """A file that is new to the program has to be seen at rest as well."""
            is_as_seen = uses.stamps.items() <= self._seen.items() and _stamps(uses.stamps) == uses.stamps
            return is_as_seen and not self._writers.are_writing(uses.stamps)

        changed, failure = [], None
        try:
            changed = reload_flags(self._flags, uses, is_whole)
        except Exception as error:  # a validator may raise anything, and the next edit may mend it
            failure = error
        if failure is None and self._flags.recipe and self._flags.recipe.uses is uses:
            self._judged = self._seen = dict(uses.stamps)
            _LOG.info("reloaded the settings. Changed: %s.", ", ".join(changed) or "nothing")
        elif failure and is_whole():
            self._judged = self._seen
            trace = None if isinstance(failure, SettingsError) else failure
            _LOG.error("the settings were not reloaded, and stay as they were: %s", failure, exc_info=trace)
        else:
            self._judged = dict.fromkeys([*self._judged, *uses.stamps], (0,))


def _stamps(paths: Iterable[Path]) -> dict[Path, Stamp]:
    return {path: stamp_of(path) for path in paths}
