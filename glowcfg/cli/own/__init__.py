"""The command line of a program that declares its own flags."""
