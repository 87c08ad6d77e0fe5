"""How large settings may be. Each limit is about ten times what real projects have."""

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 1_000_000
