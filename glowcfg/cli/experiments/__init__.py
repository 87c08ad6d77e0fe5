"""The commands and views that experiments on any program share."""
