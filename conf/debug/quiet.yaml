# Keeps the partitions out of the log.
log_partition: false
