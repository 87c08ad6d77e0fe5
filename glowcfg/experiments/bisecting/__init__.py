"""Finding the settings that make a program fail."""
