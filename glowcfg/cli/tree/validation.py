"""`validate` on a Hydra project: a gate for that project's CI. Only errors fail it, and hints do not."""

import os
from typing import Any

from glowcfg.cli.command import Invocation
from glowcfg.cli.output import note, print_json
from glowcfg.errors import SettingsError
from glowcfg.phrases import counted
from glowcfg.problems import Problems
from glowcfg.trees.composer import TreeComposer
from glowcfg.trees.findings import Finding, findings_of
from glowcfg.trees.survey import Survey


def validate(call: Invocation[Any]) -> None:
    assert isinstance(call.composer, TreeComposer)
    request = call.request.with_words(word for word in call.request.words if word.style != "positional")
    survey = Survey(call.composer, request)
    files = _named(call.options.files, [str(path) for _, path in survey.search.files()])
    findings = [it for it in findings_of(survey) if not call.options.files or _concerns(it, files)]
    if call.wants_json:
        names = dict.fromkeys([*files, *(it.file for it in findings)])
        print_json([_result(name, [it for it in findings if it.file == name]) for name in names])
    problems = Problems()
    for finding in findings:
        if finding.is_error:
            problems.add(None, finding.message)
        elif not call.wants_json:
            note(finding.message, "hint")
    problems.refuse()
    if not call.wants_json:
        count = sum(variant.primary in survey.primaries for variant in survey.variants)
        primaries = counted(len(survey.primaries), "primary config")
        print(f"ok: {counted(count, 'composition')} of {primaries}")


def _named(names: list[str], files: list[str]) -> list[str]:
    """The project's files that the user has named, in any spelling. All of them if none is."""
    known = {os.path.realpath(file): file for file in files}
    for name in names:
        if os.path.realpath(name) not in known:
            raise SettingsError(f"{name} is no YAML file of this tree.")
    return [known[os.path.realpath(name)] for name in names] or files


def _concerns(finding: Finding, files: list[str]) -> bool:
    return any(file == finding.file or file in finding.message for file in files)


def _result(file: str, findings: list[Finding]) -> dict[str, object]:
    errors = [it.message for it in findings if it.is_error]
    hints = [it.message for it in findings if not it.is_error]
    return {"file": file, "ok": not errors, "errors": errors, "hints": hints}
