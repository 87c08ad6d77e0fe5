# Runs one request at a time, in the order of their priorities.
max_active_requests: 1
