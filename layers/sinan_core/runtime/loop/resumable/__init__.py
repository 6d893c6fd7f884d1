"""Tools whose body runs from the top on every pass, while the journal replays their steps and waits."""
