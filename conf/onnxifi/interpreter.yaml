# Runs on the NumPy Interpreter, the reference for the C kernels.
backend_name: Interpreter
