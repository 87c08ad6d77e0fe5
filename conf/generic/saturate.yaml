# Opens every device that the backend reports, and puts a copy of the network on each.
num_devices: 0
saturate_host: true
