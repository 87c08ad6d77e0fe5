# Writes the graph as Graphviz files, as loaded and as optimised.
dump_initial_loaded_graph: true
dump_graph: true
