# Writes each partition's compiled network, and its custom kernels, to files.
dump_compiler_data: true
dump_custom_kernel_files: true
