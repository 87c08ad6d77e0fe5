"""The host: its emulated devices, its queue and threads, and the copies between them."""
