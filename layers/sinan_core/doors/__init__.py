"""The ways in. Each only reshapes the runtime's input and events."""
