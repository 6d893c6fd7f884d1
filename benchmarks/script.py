"""What the model does in a benchmark, and what it saw. Run as a module, this is the model's own process."""

import fnmatch
import random
import time
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from benchmarks.drivers.protocol import Message, serve
from sinan_core.local.model import HttpError, ModelRequest, ModelServer, Reply, ToolCall

QUESTION = "Where is order A1001?"
FAILING_MODEL = "failing"
_HISTORY_MARK = "Earlier, "


@dataclass(frozen=True)
class Plan:
    """One turn: `steps` responses that each call `tool` `width` times, then an answer of `tokens` chunks.

    An agent that is not offered `tool` answers at once. A `tool` that ends in `*` is the first offered that fits.
    """

    steps: int = 1
    width: int = 1
    tool: str = "lookup_order"
    arguments: dict[str, Any] = field(default_factory=lambda: {"order_id": "A1001"})
    tokens: int = 20
    text: str | None = None
    delay: float = 0
    pace: float = 0

    @property
    def chunks(self) -> list[str]:
        return [self.text] if self.text else [f" {word}" for word in words(self.tokens)]

    @property
    def answer(self) -> str:
        return "".join(self.chunks)


@dataclass(frozen=True)
class Seen:
    """One request to the model. `at` is on the machine's monotonic clock."""

    at: float
    history: int
    tools: int
    results: int
    last_result: str
    size: int


@cache
def _vocabulary() -> list[str]:
    source = random.Random(0)
    return ["".join(source.choices("etaoinshrdlucmfwyp", k=source.randint(2, 8))) for _ in range(3000)]


def words(count: int, seed: int = 0) -> list[str]:
    """Made-up words, so that stored text compresses no better than prose."""
    return random.Random(seed).choices(_vocabulary(), k=count)


def history(count: int) -> list[Message]:
    """Alternating user and assistant messages of 250 characters."""
    return [
        {"role": ("user", "assistant")[index % 2], "content": (_HISTORY_MARK + " ".join(words(70, index)))[:250]}
        for index in range(count)
    ]


class Script:
    """The model server's rule."""

    def __init__(self) -> None:
        self.plan = Plan()
        self.seen: list[Seen] = []

    def __call__(self, request: ModelRequest) -> Reply | HttpError:
        if request.body["model"] == FAILING_MODEL:
            return HttpError(503)
        plan, results = self.plan, request.tool_results
        earlier = sum(_HISTORY_MARK in str(item.get("content"))[:80] for item in request.items)
        last, size = results[-1].output[:100] if results else "", int(request.headers["content-length"])
        self.seen.append(Seen(time.monotonic(), earlier, len(request.tools), len(results), last, size))
        fitting = [name for name in request.tools if fnmatch.fnmatch(name, plan.tool)]
        if fitting and len(results) < plan.steps * plan.width:
            return Reply(calls=[ToolCall(fitting[0], plan.arguments)] * plan.width, delay=plan.delay)
        return Reply(plan.chunks, delay=plan.delay, pace=plan.pace)


def main() -> None:
    """Each command sets the plan, and is answered with the URL and the requests since the last command."""
    script = Script()

    def answer(plan: Message) -> Message:
        seen, script.seen, script.plan = script.seen, [], Plan(**plan)
        return {"url": server.url, "seen": [asdict(request) for request in seen]}

    with ModelServer(script, record=False) as server:
        serve(answer)


if __name__ == "__main__":
    main()
