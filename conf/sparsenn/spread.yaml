# Spreads the embedding tables over all the devices.
enabled: true
num_cards: ${generic.num_devices}
