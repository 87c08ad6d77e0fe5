# Writes Chrome traces of the runs, which Perfetto opens.
dump_debug_traces: true
