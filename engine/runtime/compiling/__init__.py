"""From a model to what the devices run, and the files that flags ask for on the way."""
