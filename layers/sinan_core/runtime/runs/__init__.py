"""A run from outside: admitting it, each attempt at it, following it, deciding on it and ending it."""
