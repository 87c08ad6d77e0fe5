"""Reading a running program's files again."""

from collections.abc import Callable
from typing import Any

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.live.changes import changed_keys, start_up_only_changes
from glowcfg.live.flags import LiveFlags
from glowcfg.live.sourcing import Recipe
from glowcfg.live.updates.subscriptions import changing
from glowcfg.problems import Problems
from glowcfg.sources.text_file import Uses, recording


def reload_flags(
    flags: LiveFlags[Any], uses: Uses | None = None, may_apply: Callable[[], bool] = lambda: True
) -> list[str]:
    """`uses` is told which files were read, even if they are bad. `may_apply` is asked after reading them."""
    with changing() as has_changed:
        while True:
            before, recipe = flags.process_wide("reload(): the configuration"), flags.recipe
            if recipe is None:  # no file had a say, or a sweep has fixed the values
                return []
            _refuse_emptied(recipe.uses)
            uses = uses or Uses()
            uses.piped = recipe.uses.piped
            with recording(uses):
                after = _composed(flags, recipe, before)
            if not may_apply():
                return []
            if flags.process_wide() is before:  # unless a signal's handler has changed the flags meanwhile
                break
        flags.recipe = recipe._replace(uses=uses)
        flags.install(after)
        has_changed(flags, before)
    return changed_keys(snapshot_of(before), snapshot_of(after))


def _refuse_emptied(uses: Uses) -> None:
    """`render > file` leaves nothing when `render` fails. That must not reset a running service."""
    problems = Problems()
    for path in uses.emptied():
        problems.add(
            None, f"{path} has become empty, as after a failed write. If you mean that, give it a blank line."
        )
    problems.refuse()


def _composed(flags: LiveFlags[Any], recipe: Recipe, before: Config) -> Config:
    old, last = snapshot_of(before), tuple(flags.set_by_python.values())
    composer = flags.composer()._replace(start=recipe.start, earlier=old.outside, last=last)
    after: Config = composer.compose(
        recipe.request, recipe.environ, complete=False, known_only=recipe.known_only
    ).config
    new, problems = snapshot_of(after), Problems()
    for key in (key for key in old.values if key not in new.values and not new.registry.is_idle(key)):
        problems.add(None, f"{key} is required, but no source sets it any longer.")
    for flag in start_up_only_changes(old, new):
        where = new.origin(flag)
        problems.add(where, f"{flag.label} is start-up only (read-only). Restart the program to change it.")
    problems.refuse()
    return after
