# Checks the indices, lengths and offsets of embedding lookups on every run.
sanitize_inputs_percent: 100
