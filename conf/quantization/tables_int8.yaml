# Stores embedding tables in 8 bits a value.
tables: int8
