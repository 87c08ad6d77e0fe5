# No preset.
