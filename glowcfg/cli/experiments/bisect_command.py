"""`bisect` on a program, and `--command`, which takes any executable."""

import os
import re
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from shutil import which
from typing import Any

from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.dispatch import run
from glowcfg.cli.experiments.arguments import FOLDER, TIMEOUT
from glowcfg.cli.output import note, print_json
from glowcfg.cli.program import Program
from glowcfg.composition.composer import composer_for
from glowcfg.composition.config import Config
from glowcfg.errors import SettingsError
from glowcfg.experiments.bisecting.executables import bisect_executable
from glowcfg.experiments.bisecting.inquiry import Findings, Inquiry, Sample
from glowcfg.experiments.folders import default_folder, unused_folder
from glowcfg.experiments.formats import write_json
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.phrases import counted, printable
from glowcfg.sources.command_line import Request

SUMMARY = "Find the fewest settings with which the program still fails."
_FINDINGS_FILE = "bisect.json"
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_SHELL_OPERATOR = re.compile(r"\s\d?[|&;<>]+|;\s")


def run_line(program: str, arguments: list[str]) -> int:
    command = Command(
        "bisect",
        SUMMARY,
        partial(_bisect, program),
        [
            Argument("words", nargs="*", metavar="WORD", help="after --, the arguments with which it fails"),
            Argument("--good", metavar="WORDS", help="arguments with which it works, in one pair of quotes"),
            TIMEOUT,
            FOLDER,
        ],
        composes=False,
    )
    own = Program(composer_for(Config, "glowcfg"), [command])
    request = own.read(arguments)
    if request.command != command.name:
        raise SettingsError('--command is an option of bisect: glowcfg bisect --command "PROGRAM" -- WORD...')
    words = Launcher.taken_from(request)[1].words
    is_early = words and words[0].typed != ("--",)
    if is_early or request.files or request.folders or request.config_name:
        raise SettingsError("the program's own arguments go after --, and those of bisect before it.")
    return run(own, request)


def _bisect(program: str, call: Invocation[Any]) -> None:
    words, good = shell_words(program, "--command"), shell_words(call.options.good or "", "--good")
    if os.path.isfile(program):  # noqa: PTH113 (Path raises on a name that is too long)
        words = [program]
    elif operator := _SHELL_OPERATOR.search(_QUOTED.sub("_", program)):
        raise SettingsError(
            f"--command is not run by a shell, so {operator[0].strip()} would be an argument. Put the line "
            'in a script that hands "$@" to the program, and name that.'
        )
    if not words or not which(words[0]):
        name = words[0] if words else ""
        hint = f" For the one in this folder, write ./{name}." if which(f"./{name}") else ""
        hint = " To set a variable, put env before it." if "=" in name else hint
        raise SettingsError(f"--command starts with {name!r}, which is no executable file.{hint}")
    investigate(call, words[0], lambda it, request: bisect_executable(it, words, request.positionals, good))


def shell_words(text: str, option: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise SettingsError(f"{option} cannot be split into words as a shell would: {error}.") from None


def investigate(
    call: Invocation[Any],
    name: str,
    bisect: Callable[[Inquiry, Request], Findings],
    *,
    for_hydra: bool = False,
) -> None:
    """`bisect` gets the command line without the launcher's settings."""
    launcher, request = Launcher.taken_from(call.request, for_hydra=for_hydra)
    new_folder = partial(_new_folder, call.options.out or launcher.folder, name)
    launcher.check_folder(call.options.out or launcher.folder or Path())
    findings = bisect(Inquiry(launcher, new_folder, call.options.timeout, _note_trial), request)
    path = findings.folder / _FINDINGS_FILE
    path.touch(0o600)  # it quotes flagfiles, which may be their owner's alone
    write_json(path, findings.to_json())
    if call.wants_json:
        print_json(findings.to_json())
    else:
        print("\n".join(map(printable, _lines(findings, bool(call.options.good)))))
    note(f"The output of all {len(findings.trials)} runs is in {findings.folder}.")


def _new_folder(out: Path | None, name: str) -> Path:
    """One that holds nothing, so that nothing is overwritten."""
    if out is None:
        return unused_folder(default_folder(name, "bisect"))
    if not out.is_dir():
        return unused_folder(out)
    return unused_folder(out / "bisect") if any(out.iterdir()) else out


def _note_trial(number: int, trial: Sample) -> None:
    note(f"Run {number}, with {counted(len(trial.settings), 'setting')}: {trial.reason or 'passes'}")


def _lines(findings: Findings, has_good: bool) -> list[str]:
    culprits, least = findings.culprits, "the settings of --good" if has_good else "no settings"
    subject = "this setting" if len(culprits) == 1 else f"these {len(culprits)} settings together"
    headline = {
        "found": f"It fails with {subject}:",
        "passes": "It does not fail with these settings.",
        "always_fails": f"It fails with {least} too, so none of these is to blame.",
        "does_not_repeat": "The fault does not repeat: the same settings both failed and passed.",
    }[findings.finding]
    width = max((len(culprit.setting) for culprit in culprits), default=0)
    listed = [f"  {culprit.setting:{width}}  {culprit.origin}" for culprit in culprits]
    fault = [f"Fault: {findings.fault}"] if findings.fault else []
    return [headline, *listed, *fault, *findings.remarks]
