# Passes tensors between partitions without copying them to the host.
enable_p2p: true
enable_drt: true
