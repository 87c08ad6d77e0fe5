"""The flags of the pass pipelines."""

from typing import ClassVar, Literal

from glowcfg import Group, UInt32, flag
from glowcfg.engine.flags.scopes import OPTIMIZING, Scope, Scopes

_LISTED = Scope("the passes that it lists, if they run", where="the pipelines")


class PipelineFlags(Group):
    """Which passes optimise the graph."""

    optimize: bool = flag(True, "Runs the optimisation passes. False only lowers what the backend needs.")
    disable: tuple[str, ...] = flag((), "Names of passes to leave out.")
    file: str = flag("", "A Glow pipeline file to use as the main pipeline. Empty means the built-in one.")
    mode: Literal["infer", "train"] = flag(
        "infer", "The compilation mode. A pipeline entry runs only in the modes that it lists."
    )
    stop_after: UInt32 | None = flag(
        None, "Runs only the first N pipeline entries, counted across all stages. Null runs them all."
    )
    hoist_tanh_above_split: bool = flag(
        False, "Lets HoistCode replace a Tanh on each slice of a tensor by one Tanh on the whole."
    )
    verify_before: tuple[str, ...] = flag(
        (), "Verifies the graph before these passes, or before `all`.", aliases=["verify-before-graph-passes"]
    )
    verify_after: tuple[str, ...] = flag(
        (), "Verifies the graph after these passes, or after `all`.", aliases=["verify-after-graph-passes"]
    )
    dump_before: tuple[str, ...] = flag(
        (),
        "Writes the graph as a Graphviz file before these passes, or before `all`.",
        aliases=["dump-graph-before-passes"],
    )
    dump_after: tuple[str, ...] = flag(
        (),
        "Writes the graph as a Graphviz file after these passes, or after `all`.",
        aliases=["dump-graph-after-passes"],
    )
    log: tuple[str, ...] = flag((), "Logs the start and the finish of these passes, or of `all`.")

    _scopes: ClassVar[Scopes] = {
        "optimize": Scope("passes that have something to do"),
        "disable": Scope("the passes that it lists, if they have something to do", OPTIMIZING),
        "file": Scope("a pipeline that differs from the built-in one", OPTIMIZING, where="this file"),
        "mode": Scope("passes for the other mode that have something to do", OPTIMIZING),
        "stop_after": Scope("later passes that have something to do", OPTIMIZING),
        "hoist_tanh_above_split": Scope("a tensor with a Tanh on each of its slices", OPTIMIZING),
        "verify_before": _LISTED,
        "verify_after": _LISTED,
        "dump_before": _LISTED,
        "dump_after": _LISTED,
        "log": _LISTED,
    }
