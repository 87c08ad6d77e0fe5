# Splits large nodes four ways, in pieces that are multiples of 64 columns.
num_parallel_chunks: 4
model_parallel_split_alignment: 64
