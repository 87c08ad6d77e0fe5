"""The flags of the pass pipelines."""

from glowcfg.flags import Group, flag


class PipelineFlags(Group):
    """Which passes optimise the graph."""

    optimize: bool = flag(True, "Runs the optimisation passes. False only lowers what the backend needs.")
    disable: tuple[str, ...] = flag((), "Names of passes to leave out.")
    file: str = flag("", "A Glow pipeline file to use as the main pipeline. Empty means the built-in one.")
