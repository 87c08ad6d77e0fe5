# For the busy season.
size: 64
timeout: 1m30s
