# Splits heavy nodes four ways, and runs the pieces on different devices at once.
enabled: true
num_parallel_chunks: 4
parallelization_tagging_algorithm: Auto
placement_tagging_algorithm: EarliestFinish
