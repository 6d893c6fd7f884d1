"""The scripted model, which can also reply with the items of hosted and local tools."""

import json
import re
from collections import deque

from sinan_core.local.model.request import ModelRequest
from sinan_core.local.model.server import ModelServer
from tests.support.raw_model import response

_RANDOM_ID = re.compile(r"\b(call|fc|msg|rs|sealed|resp|chatcmpl)_[0-9a-f]{16}\b")


class Items:
    """A reply of the Responses API with exactly these output items."""

    def __init__(self, *items):
        self.items = items


class Provider(ModelServer):
    def __init__(self):
        super().__init__(lambda request: self.replies.popleft())
        self.replies = deque()

    def begin(self, script):
        self.replies = deque(script)
        self.requests.clear()
        self.problems.clear()

    def handle(self, exchange):
        if not (self.replies and isinstance(self.replies[0], Items)):
            super().handle(exchange)
            return
        headers = {name.lower(): value for name, value in exchange.headers.items()}
        self.requests.append(ModelRequest("responses", json.loads(exchange.body), headers, exchange.path))
        exchange.answer(200, json.dumps(response(*self.replies.popleft().items)).encode())

    def bodies(self):
        """What was asked, with the ids that this server made up numbered in the order in which they came back."""
        numbers = {}

        def numbered(found):
            return f"{found[1]}_{numbers.setdefault(found[0], len(numbers))}"

        sent = [{**each.body, "path": each.path, "x-app": each.headers.get("x-app")} for each in self.requests]
        for body in sent:
            body.get("include", []).sort()  # the SDK makes this list from a set
        return json.loads(_RANDOM_ID.sub(numbered, json.dumps(sent, sort_keys=True)))
