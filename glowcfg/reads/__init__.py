"""Which settings a run read, and so which of those that the user gave did nothing."""
