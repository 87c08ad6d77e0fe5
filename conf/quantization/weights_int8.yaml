# Stores the weights of matrix products in 8 bits a value, and computes in float32.
weights: int8
