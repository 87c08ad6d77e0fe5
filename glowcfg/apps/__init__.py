"""Someone's own program, unedited: looking at its settings, and watching it run."""
