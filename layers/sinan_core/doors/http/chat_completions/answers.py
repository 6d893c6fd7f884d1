"""A run in the words of OpenAI's Chat Completions."""

from __future__ import annotations

import math
import time
from collections.abc import AsyncIterator
from typing import Any

from starlette.responses import JSONResponse, Response

from sinan_core.catalog.resolved import ResolvedAgent
from sinan_core.doors.http.exchange import Exchange, sse
from sinan_core.errors import Refusal, RunErrorKind, StorageUnavailable
from sinan_core.plain_json import as_text
from sinan_core.runtime.runs.handles import LiveRun, RunHandle
from sinan_core.sdk.outputs import output_schema
from sinan_core.types.events import (
    BEFORE_ALL,
    AgentUpdated,
    EventId,
    Handover,
    MessageOutput,
    Restart,
    RunEvent,
    TextDelta,
    ToolCalled,
)
from sinan_core.types.runs import PAUSED, Run

NO_RETRY = {"x-should-retry": "false"}
"""The stock client would otherwise repeat a 409, 429 or 5xx, and with it the tool calls that have been made."""

_STATUS = {
    RunErrorKind.INPUT_GUARDRAIL_TRIPWIRE: 400,
    RunErrorKind.OUTPUT_GUARDRAIL_TRIPWIRE: 400,
    RunErrorKind.TOOL_GUARDRAIL_TRIPWIRE: 400,
    RunErrorKind.CONTEXT_OVERFLOW: 400,
    RunErrorKind.MODEL_REFUSAL: 400,
    RunErrorKind.PROVIDER_REJECTED: 400,
    RunErrorKind.CANCELLED: 409,
    RunErrorKind.RATE_LIMITED: 429,
    RunErrorKind.BUDGET_EXCEEDED: 429,
    RunErrorKind.PROVIDER_ERROR: 502,
    RunErrorKind.PROVIDER_AUTH: 502,
    RunErrorKind.MODEL_TIMEOUT: 504,
}


class Answer:
    """Follows the run, also after it has moved to the worker, for as long as this invocation lasts."""

    def __init__(self, exchange: Exchange, run: RunHandle, model: str) -> None:
        self._exchange = exchange
        self._run = run
        if not isinstance(run, LiveRun):
            self._run = self._follow()
        self._id = run.record.run_id
        self._head = {"id": self._id, "created": int(time.time()), "model": model}

    async def whole(self) -> Response:
        run = await self._run.result()
        if not run.stopped and isinstance(self._run, LiveRun):
            run = await self._follow().result()
        if not run.success:
            status, code, message = _failure(run)
            return JSONResponse(self._error(code, message), status, NO_RETRY)
        reply = {"role": "assistant", "content": as_text(run.response), "refusal": None}
        choice = {"index": 0, "message": reply, "logprobs": None, "finish_reason": "stop"}
        return JSONResponse({**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(run)})

    async def chunks(self, include_usage: bool) -> AsyncIterator[str]:
        yield self._chunk({"role": "assistant", "content": ""})
        text = _Text(self._exchange.runtime.resolver.agent(self._run.record.agent))
        try:
            async for batch in self._batches():  # to its end even when the text is lost: the run must be seen out
                piece = text.take(batch)
                yield self._chunk({"content": piece}) if piece else ""
            run = await self._run.result()
        except (Refusal, StorageUnavailable):  # a stream that simply ended would pass for a whole answer
            yield sse(self._error("run_unavailable", "The run could not be followed to its end."))
            return
        if not run.success:
            yield sse(self._error(*_failure(run)[1:]))
        elif text.spoilt:
            yield sse(self._error("answer_restarted", "The model started again, so discard the text sent so far."))
        else:
            rest = text.rest(as_text(run.response))
            yield (self._chunk({"content": rest}) if rest else "") + self._chunk({}, "stop")
            if include_usage:
                yield sse({**self._head, "object": "chat.completion.chunk", "choices": [], "usage": _usage(run)})
            yield "data: [DONE]\n\n"

    async def _batches(self) -> AsyncIterator[list[RunEvent]]:
        last, handed_over = BEFORE_ALL, False
        async for batch in self._run.batches():
            for event in batch:
                last, handed_over = event.id or last, isinstance(event.data, Handover)
            yield batch
        if handed_over and isinstance(self._run, LiveRun):
            self._run = self._follow(last)
            async for batch in self._run.batches():
                yield batch

    def _follow(self, after: EventId = BEFORE_ALL) -> RunHandle:
        """For as long as it takes, since this protocol has no way to rejoin."""
        return self._exchange.runtime.follow(self._run.record, self._exchange.deadline, after, math.inf)

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse({**self._head, "object": "chat.completion.chunk", "choices": [choice]})

    def _error(self, code: str, message: str) -> dict[str, Any]:
        return {"error": {"code": code, "message": f"{message} See /v1/runs/{self._id}.", "request_id": self._id}}


class _Text:
    """The run's messages as one text. This protocol cannot take text back, so a restart may spoil it."""

    def __init__(self, entry: ResolvedAgent) -> None:
        self.spoilt = False
        agents = entry.reachable()
        self._structured_agents = {agent.name for agent in agents if output_schema(agent.sdk_agent, recover=False)}
        self._structured = False  # sent only once it is whole and valid
        self._earlier = False  # a finished message precedes the current one
        self._open = False  # the current message has text
        self._answered = False  # no step has followed the last message

    def take(self, batch: list[RunEvent]) -> str:
        pieces: list[str] = []
        settled, sent = 0, self._open
        for _, data in batch:
            if isinstance(data, TextDelta) and data.delta and not self._structured:
                pieces.append(data.delta if self._open else self._separated(data.delta))
                self._open = True
            elif isinstance(data, Restart):
                del pieces[settled:]
                self.spoilt, self._open = self.spoilt or sent, False
            elif isinstance(data, MessageOutput | ToolCalled | AgentUpdated):
                self._answered = isinstance(data, MessageOutput) and (self._open or self._answered)
                self._earlier, self._open = self._earlier or self._open, False
                settled, sent = len(pieces), False
                if isinstance(data, AgentUpdated):
                    self._structured = data.agent in self._structured_agents
        return "" if self.spoilt else "".join(pieces)

    def rest(self, response: str) -> str:
        return "" if self._answered else self._separated(response)

    def _separated(self, text: str) -> str:
        return f"\n\n{text}" if self._earlier else text


def _failure(run: Run) -> tuple[int, str, str]:
    if run.approvals and run.status == "requires_action":
        tools = ", ".join(approval.tool for approval in run.approvals)
        return 409, "requires_action", f"The run is waiting for approval of {tools}."
    if run.status in PAUSED:
        return 409, run.status, "The run is waiting for an answer, a signal or the end of a sleep."
    if not (run.error_kind and run.error):
        return 504, "run_unfinished", "The run is still going, and will finish by itself."
    return _STATUS.get(run.error_kind, 500), str(run.error_kind), run.error


def _usage(run: Run) -> dict[str, Any]:
    usage = run.usage
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "prompt_tokens_details": usage["input_tokens_details"],
        "completion_tokens_details": usage["output_tokens_details"],
    }
