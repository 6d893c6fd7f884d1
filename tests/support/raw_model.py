"""A model whose responses are given as JSON, for what the scripted one is too well-behaved to send."""

import json

from sinan_core.local.loopback import LoopbackServer

USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}


def message(*content):
    parts = [{"type": "output_text", "text": part} if isinstance(part, str) else part for part in content]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": parts}


def response(*items, **fields):
    return {"id": "resp_1", "status": "completed", "output": list(items), "usage": USAGE, **fields}


class RawModel(LoopbackServer):
    """Speaks the Responses API. It sends `responses` in order, and then says "fine". `bodies` lists what it got."""

    def __init__(self):
        super().__init__()
        self.responses, self.bodies = [], []

    def handle(self, exchange):
        self.bodies.append(body := json.loads(exchange.body.decode()))  # as a provider, it takes nothing but UTF-8
        self.answer(exchange, body, self.responses.pop(0) if self.responses else response(message("fine")))

    def answer(self, exchange, body, answer):
        if not body.get("stream"):
            exchange.answer(200, json.dumps(answer).encode())
            return
        exchange.begin_stream()
        for event in [*_deltas(answer), {"type": f"response.{answer['status']}", "response": answer}]:
            exchange.send_chunk(f"data: {json.dumps(event)}\n\n".encode())
        exchange.send_chunk(b"")


def _deltas(answer):
    for index, item in enumerate(answer["output"] if isinstance(answer["output"], list) else ()):
        content = item.get("content") if isinstance(item, dict) and item.get("type") == "message" else None
        for part in content if isinstance(content, list) else ():
            if isinstance(part, dict) and part.get("type") == "output_text":
                yield {"type": "response.output_text.delta", "output_index": index, "delta": part.get("text")}
