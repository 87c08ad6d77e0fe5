# Stores the weights of matrix products in 8 bits, and rounds their inputs to int8. It needs no profile.
weights: int8
dynamic: true
