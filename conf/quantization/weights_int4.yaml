# Stores the weights of matrix products in 4 bits a value, and computes in float32.
weights: int4
