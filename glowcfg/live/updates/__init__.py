"""Reading the files again while a program runs, and telling it what changed."""
