"""The commands that show and check settings. Every kind of program has them."""
