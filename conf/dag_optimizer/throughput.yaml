# Cuts the network into stages of equal modelled time, one for each device.
enabled: true
placement_tagging_algorithm: Pipeline
