"""Glow's `debug` namespace."""

from glowcfg import Group, Int32, Need, flag
from glowcfg.engine.flags.marks import FlagScope
from glowcfg.engine.flags.needs import on

_GRAPH_DUMPS = Need(
    "needs debug.dump_graph",
    ("debug.dump_graph=true",),
    lambda config, _: config.debug.dump_graph or config.debug.dump_backend_specific_ir_json,
)


class DebugFlags(Group):
    """Logs, graph dumps and traces."""

    num_debug_traces_per_dump: Int32 = flag(
        100,
        "How many runs go into one trace file.",
        name="glow_num_debug_traces_per_dump",
        aliases=["NumDebugTracesPerDump"],
        minimum=0,
        needs=[on("debug.dump_debug_traces")],
        marks=[FlagScope("more runs than one trace file holds", at_run=True)],
    )
    dump_debug_traces: bool = flag(
        False,
        "Writes Chrome traces of runs, with a track for each device.",
        name="glow_dump_debug_traces",
        aliases=["DumpDebugTraces"],
        marks=[FlagScope("runs", at_run=True)],
    )
    log_partition: bool = flag(
        True,
        "Logs each partition's backend, devices and memory, if the network is on several devices.",
        name="glow_log_partition",
        aliases=["LogPartition", "log-partition"],
        marks=[FlagScope("a network that is in several partitions, or on several devices")],
    )
    dump_partition: bool = flag(
        False,
        "Writes the partition DAG and each partition as Graphviz files.",
        name="glow_dump_partition",
        aliases=["DumpPartition", "dump-partition"],
        marks=[FlagScope("every network")],
    )
    dump_compilation_log: bool = flag(
        False,
        "Writes what each pass did to the graph as a JSON file.",
        name="glow_dump_compilation_log",
        aliases=["DumpCompilationLog", "compilation-log"],
        marks=[FlagScope("a model that goes through the passes")],
    )
    dump_backend_specific_ir_json: bool = flag(
        False,
        "Writes the backend's own form of each partition as a JSON file.",
        name="glow_dump_backend_specific_ir_json",
        aliases=["DumpBackendSpecificIRJSON"],
        marks=[FlagScope("a network that is loaded on devices")],
    )
    dump_graph: bool = flag(
        False,
        "Writes the final, optimised graph as a Graphviz file.",
        name="glow_dump_graph",
        aliases=["DumpGraph"],
        marks=[FlagScope("every network")],
    )
    dump_graph_path: str = flag(
        "./",
        "The folder for graph dumps and backend JSON, or else a prefix of their names.",
        name="glow_dump_graph_path",
        aliases=["DumpGraphPath"],
        needs=[_GRAPH_DUMPS],
        marks=[FlagScope("graph dumps and backend JSON")],
    )
    dump_initial_loaded_graph: bool = flag(
        False,
        "Writes the graph as it was loaded, before any pass, as a Graphviz file.",
        name="glow_dump_initial_loaded_graph",
        aliases=["DumpInitialLoadedGraph"],
        marks=[FlagScope("a model that goes through the passes")],
    )
