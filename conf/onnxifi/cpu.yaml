# Runs on the CPU's C kernels.
backend_name: CPU
