"""Glow's `debug` namespace."""

from glowcfg.flags import Group, Int32, flag


class DebugFlags(Group):
    """Logs, graph dumps and traces."""

    num_debug_traces_per_dump: Int32 = flag(
        100,
        "How many runs go into one trace file.",
        name="glow_num_debug_traces_per_dump",
        aliases=["NumDebugTracesPerDump"],
        minimum=0,
    )
    dump_debug_traces: bool = flag(
        False,
        "Writes Chrome traces of runs, with a track for each device.",
        name="glow_dump_debug_traces",
        aliases=["DumpDebugTraces"],
    )
    log_partition: bool = flag(
        True,
        "Logs each partition's backend, devices and memory, if the network is on several devices.",
        name="glow_log_partition",
        aliases=["LogPartition", "log-partition"],
    )
    dump_partition: bool = flag(
        False,
        "Writes the partition DAG and each partition as Graphviz files.",
        name="glow_dump_partition",
        aliases=["DumpPartition", "dump-partition"],
    )
    dump_compilation_log: bool = flag(
        False,
        "Writes what each pass did to the graph as a JSON file.",
        name="glow_dump_compilation_log",
        aliases=["DumpCompilationLog", "compilation-log"],
    )
    dump_backend_specific_ir_json: bool = flag(
        False,
        "Writes the backend's own form of each partition as a JSON file.",
        name="glow_dump_backend_specific_ir_json",
        aliases=["DumpBackendSpecificIRJSON"],
    )
    dump_graph: bool = flag(
        False,
        "Writes the final, optimised graph as a Graphviz file.",
        name="glow_dump_graph",
        aliases=["DumpGraph"],
    )
    dump_graph_path: str = flag(
        "./",
        "The folder for graph dumps and backend JSON, or else a prefix of their names.",
        name="glow_dump_graph_path",
        aliases=["DumpGraphPath"],
    )
    dump_initial_loaded_graph: bool = flag(
        False,
        "Writes the graph as it was loaded, before any pass, as a Graphviz file.",
        name="glow_dump_initial_loaded_graph",
        aliases=["DumpInitialLoadedGraph"],
    )
