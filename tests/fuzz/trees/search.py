"""Composes random trees with Hydra and with glowcfg: `python -m tests.fuzz.trees.search FIRST_SEED COUNT`.

The two must give the same tree, before and after interpolation, or both fail.
"""

import os
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import hydra
from omegaconf import OmegaConf

import glowcfg
from glowcfg.composition.config import snapshot_of
from glowcfg.composition.templates import Unresolved
from glowcfg.trees.composer import TreeComposer
from glowcfg.trees.project import Project
from tests.fuzz.trees.generator import random_overrides, random_tree

FAILED = "failed"
VARIABLES = {"TREE_VARIABLE": "[1.10, w]"}
#: Each tree is composed under this many lists of overrides, the first of them empty.
USES_OF_A_TREE = 4


def by_hydra(overrides):
    try:
        config = hydra.compose("config", overrides)
    except Exception:
        return FAILED, FAILED
    try:
        resolved = OmegaConf.to_container(config, resolve=True)
    except Exception:
        resolved = FAILED
    return OmegaConf.to_container(config), resolved


def by_glowcfg(folder, overrides):
    """None if a file applies at the top level, and then again.

    Hydra's merging has changed its own copy of the file by then.
    """
    try:
        composer = TreeComposer(Project((folder,)), "search")
        config, layers, _ = composer.compose(composer.request_for(overrides))
    except glowcfg.SettingsError:
        return FAILED, FAILED
    at_top = set()
    for layer in layers:
        if layer.file.path in at_top:
            return None
        if not layer.package:
            at_top.add(layer.file.path)
    resolved = config.to_dict()
    has_failed = any(isinstance(value, Unresolved) and value != "???" for _, value in nodes_in(resolved))
    return snapshot_of(config).root.written(), FAILED if has_failed else resolved


def nodes_in(tree, key=""):
    members = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    for name, member in members:
        yield f"{key}{name}", member
        yield from nodes_in(member, f"{key}{name}.")


def typed(tree):
    """So that 1, 1.0 and true differ."""
    return (
        tree
        if tree == FAILED
        else {
            key: repr(value) if not isinstance(value, dict | list) else type(value)
            for key, value in nodes_in(tree)
        }
    )


def outcomes(seed):
    """For each list of overrides, how it went, or else how the two differ."""
    rng = random.Random(seed)
    files, listed = random_tree(rng)
    with (
        tempfile.TemporaryDirectory() as name,
        warnings.catch_warnings(action="ignore"),
        mock.patch.dict(os.environ, VARIABLES),
    ):
        for path, text in files.items():
            Path(name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(name, path).write_text(text)
        keys = []
        with hydra.initialize_config_dir(name, version_base=None):
            for use in range(USES_OF_A_TREE):
                overrides = random_overrides(rng, listed, keys) if use else []
                theirs, ours = by_hydra(overrides), by_glowcfg(Path(name), overrides)
                keys = keys or [key for key, _ in nodes_in(theirs[0])]
                if ours is None:
                    yield "not compared"
                elif list(map(typed, theirs)) != list(map(typed, ours)):
                    yield f"seed {seed}, {overrides}:\n  Hydra   {theirs}\n  glowcfg {ours}"
                else:
                    yield (
                        "both fail"
                        if theirs[0] == FAILED
                        else "unresolved"
                        if theirs[1] == FAILED
                        else "resolved"
                    )


def main(first, count):
    tally = Counter()
    for seed in range(first, first + count // USES_OF_A_TREE):
        for outcome in outcomes(seed):
            if outcome.startswith("seed"):
                print(outcome, flush=True)
            tally["differ" if outcome.startswith("seed") else outcome] += 1
    print(", ".join(f"{count:,} {outcome}" for outcome, count in sorted(tally.items())))
    return int(tally["differ"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
