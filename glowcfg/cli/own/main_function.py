"""Runs an application's main function, and then says which settings it never read."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeVar, cast

from glowcfg.cli.exit_check import ExitCheck
from glowcfg.cli.guard import exiting_on_error, plain_warnings
from glowcfg.cli.own import hooks
from glowcfg.cli.own.parsing import Parsed, Parser
from glowcfg.cli.own.signature import CommandChoice, Positionals
from glowcfg.errors import SettingsError
from glowcfg.live.flags import LiveFlags
from glowcfg.live.updates.subscriptions import accept_subscriptions
from glowcfg.reads.verdict import work_goes_on
from glowcfg.reads.watch import Run

Function = TypeVar("Function", bound=Callable[..., object])
#: The run whose threads, workers or exit handlers have outlasted its main function.
_STILL_WATCHING: list[tuple[ExitCheck, ExitStack]] = []


class Main(Protocol):
    def __call__(self, arguments: Sequence[str] | None = None) -> None: ...

    def command(self, function: Function) -> Function:
        """Makes `def NAME(config, *arguments)` a subcommand. The group of that name holds its own flags."""
        ...


def as_main(function: Callable[..., object], parser: Parser) -> Main:
    subcommands: dict[str, Callable[..., object]] = {}
    parser = parser._replace(main=function, subcommands=subcommands)

    def run_main(arguments: Sequence[str] | None = None) -> None:
        is_interactive = hasattr(sys, "ps1")
        is_whole_program = sys._getframe(1).f_globals.get("__name__") == "__main__" and not is_interactive
        parsed = parser.parse(arguments)
        try:
            with exiting_on_error():
                _run(function, parser, parsed, ExitCheck() if is_whole_program else None)
        finally:
            if parsed.stop_watching:
                parsed.stop_watching()

    def command(subcommand: Function) -> Function:
        subcommands[subcommand.__name__.strip("_").replace("_", "-")] = subcommand
        return subcommand

    functools.update_wrapper(run_main, function, updated=())
    vars(run_main)["command"] = command
    return cast(Main, run_main)


def _run(
    function: Callable[..., object], parser: Parser, parsed: Parsed, exit_check: ExitCheck | None
) -> None:
    while _STILL_WATCHING:  # its hooks would be in the way
        earlier, watching = _STILL_WATCHING.pop()
        earlier.conclude = None
        watching.close()
    flags, is_strict = parser.flags, parsed.is_strict or hooks.is_strict()
    run = Run(parsed.config, flags.composer().folders, strict=is_strict)
    result, good_exit = None, None
    with ExitStack() as stack:
        if not flags.parcel:  # a worker notes its reads for its parent, which judges them
            stack.enter_context(_watching(run, flags))
        try:
            result = _call(function, parser, parsed)
        except SystemExit as ending:
            if ending.code:
                raise
            good_exit = ending
        if _is_failure(result):
            hooks.after_main(result)
            raise SystemExit(result)
        watching = stack.pop_all()

    def conclude(has_crashed: bool) -> None:
        watching.close()
        if not has_crashed:
            hooks.after_main(result, run.verdict)
            with plain_warnings():
                run.announce()

    if exit_check and (work_goes_on() or (exit_check.follows_handlers and run.has_unread())):
        hooks.after_main(result)
        exit_check.conclude = conclude
        _STILL_WATCHING.append((exit_check, watching))
    else:
        conclude(has_crashed=False)
    if good_exit:
        raise good_exit


@contextmanager
def _watching(run: Run, flags: LiveFlags[Any]) -> Iterator[None]:
    with ExitStack() as stack:
        with plain_warnings():
            stack.enter_context(run.watching())
        stack.callback(setattr, flags, "ledger", flags.ledger)
        flags.ledger = run.ledger
        accept_subscriptions(flags)
        flags.install(flags.process_wide())  # the C libraries and each Flag read their values again
        yield


def _call(function: Callable[..., object], parser: Parser, parsed: Parsed) -> object:
    """The main function runs first, and then the subcommand, unless it has returned a failure."""
    if not parser.subcommands:
        return _awaited(function(parsed.config, *Positionals(function).values(parsed.rest)))
    word = parsed.rest[0] if parsed.rest else ""
    if word not in parser.subcommands:  # a record's arguments have been through no parser
        raise SettingsError(CommandChoice(function, parser.subcommands).lacking(parsed.rest)[0])
    subcommand = parser.subcommands[word]
    values = Positionals(subcommand, word).values(parsed.rest)
    result = _awaited(function(parsed.config))
    return result if _is_failure(result) else _awaited(subcommand(parser.flags.current(), *values))


def _awaited(result: Any) -> object:
    if not hasattr(result, "__await__"):
        return result
    import asyncio

    return asyncio.run(result)


def _is_failure(result: object) -> bool:
    return type(result) is int and result != 0
