# Writes the partitions as Graphviz files, and each backend's form of them as JSON.
dump_partition: true
dump_backend_specific_ir_json: true
