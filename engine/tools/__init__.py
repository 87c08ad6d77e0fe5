"""What the commands do with models, as plain functions that return data."""
