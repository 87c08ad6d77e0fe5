"""The values of a running process: reading them, changing them, and handing them to C."""
