"""Records and sweeps, for any program."""
