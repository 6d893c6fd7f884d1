"""A model host that sends what a test spells out, and otherwise answers as the scripted model does."""

import json
from typing import NamedTuple

from sinan_core import AgentSession, chat, chat_streamed
from sinan_core.local.model import ModelServer

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
HANG_UP = object()
"""Close the connection without a byte."""


class Sent(NamedTuple):
    body: object
    status: int = 200
    content_type: str = "application/json"


def completion(content=None, finish_reason="stop", usage=USAGE, **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"content": content, **message}}
    return Sent({"id": "c", "choices": [choice], "usage": usage})


def chunk(content=None, finish_reason=None, **delta):
    return {
        "id": "c",
        "choices": [{"index": 0, "finish_reason": finish_reason, "delta": {"content": content, **delta}}],
    }


def events(*data):
    return Sent(
        "".join(f"data: {json.dumps(each)}\n\n" for each in data) + "data: [DONE]\n\n", 200, "text/event-stream"
    )


def error(status, message, **fields):
    return Sent({"error": {"message": message, **fields}}, status)


def tool_call(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


class OddHost(ModelServer):
    """Sends `odd` in order, where `None` stands for a usual reply. `refuse` may turn any request away first."""

    def __init__(self):
        super().__init__(lambda request: "fine")
        self.odd, self.bodies, self.paths = [], [], []
        self.refuse = lambda body: None

    def handle(self, exchange):
        self.bodies.append(body := json.loads(exchange.body))
        self.paths.append(exchange.path)
        sent = self.refuse(body) or (self.odd.pop(0) if self.odd else None)
        if sent is HANG_UP:
            raise ConnectionAbortedError
        if sent is None:
            super().handle(exchange)
        else:
            text = sent.body if isinstance(sent.body, str) else json.dumps(sent.body)
            exchange.answer(sent.status, text.encode(), {"content-type": sent.content_type})


class Talk:
    """One session with the agent `desk`, through the library."""

    def __init__(self, catalog):
        self.catalog, self.session, self.events = catalog, AgentSession("s"), []

    async def __call__(self, message="hi", stream=False):
        if not stream:
            return await chat(message, "desk", self.session, catalog=self.catalog)
        self.events = [each async for each in chat_streamed(message, "desk", self.session, catalog=self.catalog)]
        return self.events[-1]["data"]

    def sent(self, event, key):
        return [each["data"][key] for each in self.events if each["event"] == event]
