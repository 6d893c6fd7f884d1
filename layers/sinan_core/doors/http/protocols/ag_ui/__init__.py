"""AG-UI 1.0, in which a thread is a session."""
