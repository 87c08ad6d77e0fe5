"""Runs an application's main function, and then says which settings it never read."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Protocol, TypeVar, cast

from glowcfg.cli.guard import exiting_on_refusal, plain_warnings
from glowcfg.cli.own import hooks
from glowcfg.cli.own.parsing import Parsed, Parser
from glowcfg.cli.own.signature import CommandChoice, Positionals
from glowcfg.errors import SettingsError
from glowcfg.live.flags import LiveFlags
from glowcfg.live.updates.subscriptions import accept_subscriptions
from glowcfg.reads.watch import Run

Function = TypeVar("Function", bound=Callable[..., object])


class Main(Protocol):
    def __call__(self, arguments: Sequence[str] | None = None) -> None: ...

    def command(self, function: Function) -> Function:
        """Makes `def NAME(config, *arguments)` a subcommand. The group of that name holds its own flags."""
        ...


def as_main(function: Callable[..., object], parser: Parser) -> Main:
    subcommands: dict[str, Callable[..., object]] = {}
    parser = parser._replace(main=function, subcommands=subcommands)

    def run_main(arguments: Sequence[str] | None = None) -> None:
        parsed = parser.parse(arguments)
        try:
            with exiting_on_refusal():
                _run(function, parser, parsed)
        finally:
            if parsed.stop_watching:
                parsed.stop_watching()

    def command(subcommand: Function) -> Function:
        subcommands[subcommand.__name__.strip("_").replace("_", "-")] = subcommand
        return subcommand

    functools.update_wrapper(run_main, function, updated=())
    vars(run_main)["command"] = command
    return cast(Main, run_main)


def _run(function: Callable[..., object], parser: Parser, parsed: Parsed) -> None:
    flags, is_strict = parser.flags, parsed.is_strict or hooks.is_strict()
    run = Run(parsed.config, flags.composer().folders, strict=is_strict)
    result, has_returned = None, False
    try:
        # A worker notes its reads for its parent, which has the last word.
        with nullcontext() if flags.parcel else _watching(run, flags):
            result = _call(function, parser, parsed)
            has_returned = True
            if _is_failure(result):
                raise SystemExit(result)
    except SystemExit as ending:
        has_returned |= not ending.code
        raise
    finally:
        if has_returned:
            hooks.after_main(result, run.verdict)
        with plain_warnings():
            run.announce()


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
