"""A run in the words of OpenAI's Chat Completions."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from typing import Any

from starlette.responses import JSONResponse, Response

from sinan_core.doors.http.exchange import Exchange, sse
from sinan_core.errors import RunErrorKind
from sinan_core.refusals import Refusal, StorageUnavailable
from sinan_core.runtime.journal.feed import BEFORE_ALL, Event
from sinan_core.runtime.runs.handles import LiveRun, RunHandle
from sinan_core.runtime.tool_calls import as_text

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
        self._id = run.record.run_id
        self._head = {"id": self._id, "created": int(time.time()), "model": model}

    async def whole(self) -> Response:
        run = await self._run.result()
        if run["status"] == "in_progress":
            run = await self._exchange.runtime.follow(self._run.record, self._exchange.deadline).result()
        if not run["success"]:
            status, code, message = _failure(run)
            return JSONResponse(self._error(code, message), status, NO_RETRY)
        reply = {"role": "assistant", "content": as_text(run["response"]), "refusal": None}
        choice = {"index": 0, "message": reply, "logprobs": None, "finish_reason": "stop"}
        return JSONResponse({**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(run)})

    async def chunks(self, include_usage: bool) -> AsyncIterator[str]:
        yield self._chunk({"role": "assistant", "content": ""})
        text = _Text(self._exchange)
        try:
            async for batch in self._batches():  # to its end even when the text is lost: the run must be seen out
                piece = text.take(batch)
                yield self._chunk({"content": piece}) if piece else ""
            run = await self._run.result()
        except (Refusal, StorageUnavailable):  # a stream that simply ended would pass for a whole answer
            yield sse(self._error("run_unavailable", "The run could not be followed to its end."))
            return
        if not run["success"]:
            yield sse(self._error(*_failure(run)[1:]))
        elif text.spoilt:
            yield sse(self._error("answer_restarted", "The model started again, so discard the text sent so far."))
        else:
            rest = text.rest(as_text(run["response"]))
            yield (self._chunk({"content": rest}) if rest else "") + self._chunk({}, "stop")
            if include_usage:
                yield sse({**self._head, "object": "chat.completion.chunk", "choices": [], "usage": _usage(run)})
            yield "data: [DONE]\n\n"

    async def _batches(self) -> AsyncIterator[list[Event]]:
        last, handed_over = BEFORE_ALL, False
        async for batch in self._run.batches():
            for event in batch:
                last, handed_over = event.id or last, event.name == "handover"
            yield batch
        if handed_over and isinstance(self._run, LiveRun):
            self._run = self._exchange.runtime.follow(self._run.record, self._exchange.deadline, last)
            async for batch in self._run.batches():
                yield batch

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse({**self._head, "object": "chat.completion.chunk", "choices": [choice]})

    def _error(self, code: str, message: str) -> dict[str, Any]:
        return {"error": {"code": code, "message": f"{message} See /v1/runs/{self._id}.", "request_id": self._id}}


class _Text:
    """The run's messages as one text. This protocol cannot take text back, so a restart may spoil it."""

    def __init__(self, exchange: Exchange) -> None:
        self.spoilt = False
        self._agents = exchange.service.catalog.agents
        self._structured = False  # sent only once it is whole and valid
        self._earlier = False  # a finished message precedes the current one
        self._open = False  # the current message has text
        self._answered = False  # no step has followed the last message

    def take(self, batch: list[Event]) -> str:
        pieces: list[str] = []
        settled, sent = 0, self._open
        for _, name, data in batch:
            if name == "text_delta" and data["delta"] and not self._structured:
                pieces.append(data["delta"] if self._open else self._separated(data["delta"]))
                self._open = True
            elif name == "restart":
                del pieces[settled:]
                self.spoilt, self._open = self.spoilt or sent, False
            elif name in ("message_output", "tool_call", "agent_updated"):
                self._answered = name == "message_output" and (self._open or self._answered)
                self._earlier, self._open = self._earlier or self._open, False
                settled, sent = len(pieces), False
                if name == "agent_updated":
                    self._structured = bool(getattr(self._agents.get(data["agent"]), "output_dataclass", None))
        return "" if self.spoilt else "".join(pieces)

    def rest(self, response: str) -> str:
        return "" if self._answered else self._separated(response)

    def _separated(self, text: str) -> str:
        return f"\n\n{text}" if self._earlier else text


def _failure(run: dict[str, Any]) -> tuple[int, str, str]:
    if run["status"] == "requires_action":
        tools = ", ".join(approval["tool"] for approval in run["approvals"])
        return 409, "requires_action", f"The run is waiting for approval of {tools}."
    if run["status"] in ("queued", "in_progress"):
        return 504, "run_unfinished", "The run is still going, and will finish by itself."
    return _STATUS.get(run["error_kind"], 500), run["error_kind"], run["error"]


def _usage(run: dict[str, Any]) -> dict[str, Any]:
    usage = run["usage"]
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "prompt_tokens_details": usage["input_tokens_details"],
        "completion_tokens_details": usage["output_tokens_details"],
    }
