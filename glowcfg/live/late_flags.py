"""Flags that are defined after parsing. Each takes its variable or secret file, or else its default.

One that is defined again keeps the settings that it was given.
"""

import os
from collections.abc import Sequence

from glowcfg.composition.snapshot import Snapshot
from glowcfg.errors import SettingsError
from glowcfg.problems import Problems
from glowcfg.schema.definition import REQUIRED, Definition
from glowcfg.schema.registry import Naming, Registry
from glowcfg.sources.deployment import Deployment


def value_alone(flag: Definition, naming: Naming, deployment: Deployment) -> object:
    """This takes the same time however many other flags there are."""
    return _with_all(Snapshot.of_defaults(_registry_of([flag], naming)), [flag], deployment).values[flag.key]


def with_late_flags(
    before: Snapshot, flags: Sequence[Definition], deployment: Deployment
) -> tuple[Snapshot, dict[str, str]]:
    """`before` has the new registry. A flag with a mistake is left without a value, and its reason given."""
    keys = {flag.key for flag in flags}
    snapshot = before._replace(values={key: it for key, it in before.values.items() if key not in keys})
    try:
        return _with_all(snapshot, flags, deployment), {}
    except SettingsError:
        faults = {}
    for flag in flags:
        try:
            snapshot = _with_all(snapshot, [flag], deployment)
        except SettingsError as error:
            faults[flag.key] = str(error)
    return snapshot, faults


def _with_all(before: Snapshot, flags: Sequence[Definition], deployment: Deployment) -> Snapshot:
    problems, registry = Problems(), before.registry
    defaults = {flag.key: flag.default for flag in flags if flag.default is not REQUIRED}
    snapshot = before._replace(values=before.values | defaults)
    editor = snapshot.editor(problems)
    editor.touched.update({flag.key: flag for flag in flags if flag.key in before.given})
    unset = _registry_of([flag for flag in flags if flag.key not in before.given], registry.naming)
    for given in deployment.read(unset, os.environ, problems, judges_names=False)[1]:
        editor.apply(given)
    snapshot = snapshot.edited(editor)
    problems.refuse()
    if flag := next((flag for flag in flags if flag.key not in snapshot.values), None):
        raise SettingsError(
            f"{flag.key} is required, and was defined after parsing. Set it with the variable "
            f"{registry.variable_of(flag)} or with set_flags(), or import its module before parsing."
        )
    return snapshot


def _registry_of(flags: Sequence[Definition], naming: Naming) -> Registry:
    registry = Registry()
    for flag in flags:
        registry.add(flag)
    return registry.named(naming)
