# Stores embedding tables in 4 bits a value.
tables: int4
