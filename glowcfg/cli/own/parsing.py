"""Turns an application's command line into its process's flags."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from glowcfg.cli.guard import exiting_on_error, plain_warnings, quiet_endings
from glowcfg.cli.own import hooks
from glowcfg.cli.own.keywords import Setup, commands_of, set_up
from glowcfg.cli.own.signature import CommandChoice, Positionals
from glowcfg.cli.program import STRICT, Program, wants_help
from glowcfg.composition.composer import Composer
from glowcfg.composition.config import Config
from glowcfg.errors import SettingsError
from glowcfg.files import guarding
from glowcfg.live.c.loaders import attach_earlier_loads
from glowcfg.live.flags import LiveFlags
from glowcfg.live.lock import LOCK
from glowcfg.live.sourcing import Recipe, working_directory
from glowcfg.live.updates.subscriptions import accept_subscriptions
from glowcfg.live.workers.handover import repeats_parents_call
from glowcfg.schema.definition import Place
from glowcfg.schema.registry import Registry
from glowcfg.sources.command_line import DIRECTIVES, Request, Word, negated
from glowcfg.sources.text_file import Uses, recording


class Parsed(NamedTuple):
    config: Any
    #: The positional arguments, or all that another parser is to have.
    rest: list[str]
    is_strict: bool = False
    stop_watching: Callable[[], None] | None = None


class Parser(NamedTuple):
    flags: LiveFlags[Any]
    kind: type[Config]
    setup: Setup
    #: Where the program said all this.
    place: Place
    #: The function whose parameters take the positional arguments, and those of its subcommands by word.
    main: Callable[..., object] | None = None
    subcommands: Mapping[str, Callable[..., object]] = {}

    def parse(self, arguments: Sequence[str] | None, known_only: bool = False) -> Parsed:
        """A worker that repeats its parent's parse, in importing a module, gets the parent's values."""
        flags, parcel, is_repeated = self.flags, self.flags.parcel, repeats_parents_call()
        is_parents = is_repeated or arguments is None
        if is_parents and parcel and parcel.arguments is not None and parcel.is_of(self.kind):
            flags.adopt(self.kind)
            return Parsed(flags.current(), list(parcel.arguments))
        if parcel:
            flags.inherit(None)
        set_up(flags, self.kind, self.setup, self.place)
        with exiting_on_error(), quiet_endings(), plain_warnings(), guarding():
            parsed = self._parse(_own_arguments() if arguments is None else arguments, known_only)
        if parcel and is_repeated:  # the parent went on to parse another class
            flags.inherit(parcel)
        return parsed

    def _parse(self, arguments: Sequence[str], known_only: bool) -> Parsed:
        program, wanted = self._program(arguments)
        request, composer = program.read(arguments, known_only), program.composer
        options = tuple(option for option in request.options if option != STRICT)
        is_strict, request = options != request.options, request._replace(options=options)
        if point := hooks.before_parsing(program, arguments, known_only, wanted):
            return self._install(Parsed(*point, is_strict), None)
        shares_help = known_only and wants_help(request) and not request.command
        if request.command or request.options:
            from glowcfg.cli.dispatch import run  # late, since a usual start has no command

            status = run(program, request)
            if not shares_help:
                sys.stdout.flush()
                raise SystemExit(status)
        if wanted:
            surplus = composer.strays(request, wanted.surplus(request.positionals))
            request = request.with_mistakes([*wanted.lacking(request.positionals), *surplus])
            request = request.with_mistakes(_settings_of_other_commands(request, composer.registry))
        environ = dict(os.environ)
        with recording(Uses()) as uses:
            composition = composer.compose(
                request, environ, complete=not shares_help, known_only=known_only, options=["--help", STRICT]
            )
        if wanted and (surplus := wanted.surplus(request.positionals)):
            raise SettingsError(composer.not_a_setting(request, surplus[0]))
        rest = [*options, *composition.rest] if known_only else request.positionals
        if known_only:  # a flag that is defined later must not take another parser's argument at a reload
            request = request.with_words(it for it in request.words if not _is_handed_back(it, composer))
        recipe = Recipe(request, known_only, environ, working_directory(), uses)
        return self._install(Parsed(composition.config, rest, is_strict), recipe)

    def _program(self, arguments: Sequence[str]) -> tuple[Program, Positionals | None]:
        program = Program(self.flags.composer(), (), usage="[ARGUMENT...]")
        plain = program.read(arguments) if not self.subcommands else None
        if plain is None or plain.positionals or plain.options:
            program = program._replace(commands=commands_of(self.setup))
        if self.main is None:
            return program, None
        if not self.subcommands:
            return _running(program, Positionals(self.main))
        choice = CommandChoice(self.main, self.subcommands)
        program, _ = _running(program._replace(subcommands=choice.summaries), choice)
        word = program.subcommand_in(arguments)
        groups = {it: it.replace("-", "_") for it in self.subcommands}
        naming = self.flags.sourcing.naming._replace(command=groups.pop(word, ""), idle=(*groups.values(),))
        self.flags.sourcing = self.flags.sourcing._replace(naming=naming)
        if word:
            return _running(Program(self.flags.composer(), ()), Positionals(self.subcommands[word], word))
        return program._replace(composer=self.flags.composer()), choice

    def _install(self, parsed: Parsed, recipe: Recipe | None) -> Parsed:
        flags = self.flags
        with LOCK:
            flags.arguments, flags.recipe, flags.set_by_python = tuple(parsed.rest), recipe, {}
            flags.install(parsed.config)
        accept_subscriptions(flags)
        attach_earlier_loads(flags)
        hooks.after_parsing(parsed.config, parsed.rest)
        parsed = parsed._replace(config=flags.current())  # a test may run the program within an override
        if recipe and self.setup.get("watch"):
            from glowcfg.live.updates.file_watcher import FileWatcher

            return parsed._replace(stop_watching=FileWatcher(flags, recipe).stop)
        return parsed


def _running(program: Program, wanted: Positionals) -> tuple[Program, Positionals]:
    """A word that the program has a use for is no command of glowcfg's."""
    taken = {*program.subcommands, *wanted.first_choices}
    program = program._replace(
        commands=[command for command in program.commands if command.name not in taken],
        description=wanted.description,
        usage=wanted.usage,
        runs_main=True,
        subcommand=wanted.word,
        arguments=wanted.meanings,
    )
    return program, wanted


def _is_handed_back(word: Word, composer: Composer[Any]) -> bool:
    registry = composer.registry
    is_known = registry.locate(word.name) or negated(word.name, registry)
    return word.style == "gflags" and not is_known and word.name not in DIRECTIVES


def _settings_of_other_commands(request: Request, registry: Registry) -> Iterator[str]:
    """A file may serve every subcommand, but an argument is meant for this one."""
    if not registry.naming.command:
        return
    for word in request.words:
        located = word.name and registry.locate(word.name)
        flag = located[0] if located else negated(word.name, registry)
        if flag and registry.is_idle(flag.key):
            command = str(flag.path[0]).replace("_", "-")
            yield f"{flag.key} is for the command {command}, which is not the one that runs."


def _own_arguments() -> list[str]:
    """A notebook's kernel was started with arguments of its own."""
    kernels = sys.modules.get("ipykernel.kernelapp")
    is_kernel = kernels and kernels.IPKernelApp.initialized()
    if kernels and is_kernel and kernels.IPKernelApp.instance().argv == sys.argv[1:]:
        return []
    return sys.argv[1:]
