"""One run of a program in a process of its own, for a bisection, a sweep or a tuning."""
