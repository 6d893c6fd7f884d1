"""Other people's chat protocols. Each only parses its requests, and names the parts that `following.py` gives it."""
