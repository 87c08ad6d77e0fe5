"""The flags of the pass pipelines."""

from typing import Literal

from glowcfg import Group, UInt32, flag
from glowcfg.engine.flags.marks import FlagScope, Mark
from glowcfg.engine.flags.needs import OPTIMIZING

_LISTED = FlagScope("the passes that it lists, if they run", where="the pipelines")


class PipelineFlags(Group):
    """Which passes optimise the graph."""

    optimize: bool = flag(
        True,
        "Runs the optimisation passes. False only lowers what the backend needs.",
        marks=[FlagScope("passes that have something to do")],
    )
    disable: tuple[str, ...] = flag(
        (),
        "Names of passes to leave out.",
        needs=[OPTIMIZING],
        marks=[FlagScope("the passes that it lists, if they have something to do")],
    )
    file: str = flag(
        "",
        "A Glow pipeline file to use as the main pipeline. Empty means the built-in one.",
        needs=[OPTIMIZING],
        marks=[
            FlagScope("a pipeline that differs from the built-in one", where="this file"),
            Mark.NAMES_FILE,
        ],
    )
    mode: Literal["infer", "train"] = flag(
        "infer",
        "The compilation mode. A pipeline entry runs only in the modes that it lists.",
        needs=[OPTIMIZING],
        marks=[FlagScope("passes for the other mode that have something to do")],
    )
    stop_after: UInt32 | None = flag(
        None,
        "Runs only the first N pipeline entries, counted across all stages. Null runs them all.",
        needs=[OPTIMIZING],
        marks=[FlagScope("later passes that have something to do")],
    )
    hoist_tanh_above_split: bool = flag(
        False,
        "Lets HoistCode replace a Tanh on each slice of a tensor by one Tanh on the whole.",
        needs=[OPTIMIZING],
        marks=[FlagScope("a tensor with a Tanh on each of its slices")],
    )
    verify_before: tuple[str, ...] = flag(
        (),
        "Verifies the graph before these passes, or before `all`.",
        aliases=["verify-before-graph-passes"],
        marks=[_LISTED],
    )
    verify_after: tuple[str, ...] = flag(
        (),
        "Verifies the graph after these passes, or after `all`.",
        aliases=["verify-after-graph-passes"],
        marks=[_LISTED],
    )
    dump_before: tuple[str, ...] = flag(
        (),
        "Writes the graph as a Graphviz file before these passes, or before `all`.",
        aliases=["dump-graph-before-passes"],
        marks=[_LISTED],
    )
    dump_after: tuple[str, ...] = flag(
        (),
        "Writes the graph as a Graphviz file after these passes, or after `all`.",
        aliases=["dump-graph-after-passes"],
        marks=[_LISTED],
    )
    log: tuple[str, ...] = flag(
        (), "Logs the start and the finish of these passes, or of `all`.", marks=[_LISTED]
    )
