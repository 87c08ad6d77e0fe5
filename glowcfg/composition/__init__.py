"""From the sources of settings to a Config that remembers where each value came from."""
