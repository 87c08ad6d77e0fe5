# Puts the embedding tables on as few devices as hold them.
enabled: true
