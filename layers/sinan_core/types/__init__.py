"""The shapes that the server, the library and the client share. They need neither the SDK nor pydantic."""
