# Runs the kernels on one thread.
threads: 1
