"""Files in a run: from a message to the store, from there to a model or a tool, and from a tool to the user."""
