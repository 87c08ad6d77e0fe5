# Stores the weights of matrix products in 4 bits, and rounds their inputs to int8. It needs no profile.
weights: int4
dynamic: true
