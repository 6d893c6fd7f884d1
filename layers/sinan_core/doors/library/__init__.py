"""The library: running agents inside the user's own program."""
