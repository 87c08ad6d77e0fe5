# The shared staging database.
host: staging.internal
