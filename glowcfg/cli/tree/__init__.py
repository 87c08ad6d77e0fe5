"""`--tree`: the commands on a Hydra config folder."""
