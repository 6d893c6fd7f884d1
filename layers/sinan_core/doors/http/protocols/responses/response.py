"""A part of a run as one response: as a stream of events, or as an object."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sinan_core.doors.http.exchange import sse
from sinan_core.doors.http.protocols import parts as p
from sinan_core.doors.http.protocols.openai_clients import error_of, final_in_a_stream
from sinan_core.doors.http.protocols.responses.events import Events
from sinan_core.doors.http.protocols.responses.ids import ResponseId
from sinan_core.doors.http.protocols.responses.items import APPROVAL, passage_item, requests_in, result_item
from sinan_core.stores.record import RunRecord
from sinan_core.types.runs import ENDED
from sinan_core.types.usage import Usage

_FIXED: dict[str, Any] = {
    "object": "response",
    "completed_at": None,
    "error": None,
    "incomplete_details": None,
    "instructions": None,
    "previous_response_id": None,
    "background": False,
    "store": True,
    "metadata": {},
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "truncation": "auto",
    "service_tier": "default",
    "reasoning": None,
    "temperature": 1,
    "top_p": 1,
    "top_logprobs": 0,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "prompt_cache_key": None,
    "safety_identifier": None,
    "usage": None,
}
"""Some clients want every field. These are not stored, and have the protocol's defaults unless a request is echoed."""


class Response:
    """It follows the parts `earlier`, and is over at the first pause that asks the client for something."""

    def __init__(
        self,
        record: RunRecord,
        earlier: list[p.Part],
        echoed: Mapping[str, Any],
        after: int | None,
        *,
        streams_to_ai_sdk: bool,
    ) -> None:
        """`after` is as for `Events`. The AI SDK adds up deltas, and so would keep text that is taken back."""
        pauses = [part for part in earlier if isinstance(part, p.Pause)]
        self.id = self._next_id = ResponseId(record.run_id, len(pauses))
        self.is_over = False
        self._ours: dict[str, Any] = {
            "run_id": record.run_id,
            "session_id": record.session_id,
            "waits_for": [],
            "files": [],
        }
        self._fields = {
            **_FIXED,
            **echoed,
            "id": str(self.id),
            "created_at": record.created // 1000,
            "model": record.agent,
        }
        self._fields["status"] = "queued" if record.status == "queued" and echoed.get("background") else "in_progress"
        self._events = Events(after)
        self._streams_to_ai_sdk, self._is_spoilt = streams_to_ai_sdk, False
        self._used_before = pauses[-1].usage if pauses else None
        self._first_attempt = 1 + max((part.number for part in earlier if isinstance(part, p.AttemptBegan)), default=0)
        self._approval_requests = {
            approval.call_id: ResponseId(record.run_id, number).item(APPROVAL, approval.id)
            for number, pause in enumerate(pauses, 1)
            for approval in pause.approvals
        }

    def as_object(self) -> dict[str, Any]:
        return {**self._fields, "output": self._events.output, "sinan": self._ours}

    def begin(self) -> str:
        self._events.send("created", response=self.as_object())
        self._events.send("in_progress", response=self.as_object() | {"status": "in_progress"})
        return self._events.take()

    def write(self, parts: list[p.Part]) -> str:
        for part in parts:
            if not self.is_over:
                self._add(part)
        return self._events.take()

    def end(self, ending: p.Ending) -> str:
        run, problem = ending.run, ending.problem
        if not self.is_over and run.status in ENDED:
            self._finish(run.status, run.usage, problem)
        if self.is_over or problem is None:
            return self._events.take()
        self._fields["status"] = "queued" if run.status == "queued" else "in_progress"
        self._ours["waits_for"] = ending.pause.beyond_the_client() if ending.pause else []
        problem = final_in_a_stream(problem) if self._streams_to_ai_sdk else problem
        # It has no number of its own, as it is no part of the response: a client resumes from the one before.
        error = error_of(problem, str(self.id), "responses")["error"] | {"type": "server_error", "param": None}
        return sse({**error, "type": "error", "sequence_number": self._events.number, "error": error}, "error")

    def _add(self, part: p.Part) -> None:
        events = self._events
        match part:
            case p.AttemptBegan(number):
                events.skip_to_attempt(number - self._first_attempt)
            case p.Opened(passage):
                events.open(passage, passage_item(self.id, passage))
            case p.Grew(passage, delta):
                events.grow(passage, delta)
            case p.Closed(passage, _, citations):
                events.close(passage, citations)
            case p.Retracted(passages):
                for passage in passages:
                    events.retract(passage)
                    self._is_spoilt |= self._streams_to_ai_sdk and passage.kind == "text"
            case p.Returned(call) if not call.is_clients:
                events.add(result_item(self.id, part, self._approval_requests.get(call.id)))
            case p.Attached(file, url):
                self._ours["files"].append({**file.to_dict(), "url": url})
            case p.Pause():
                self._pause(part)

    def _pause(self, pause: p.Pause) -> None:
        self._next_id = self._next_id._replace(pauses=self._next_id.pauses + 1)
        if pause.asks_the_client:
            for item in requests_in(pause, self._next_id):
                self._events.add(item)
            self._ours["waits_for"] = pause.beyond_the_client()
            self._finish("completed", pause.usage)

    def _finish(self, status: str, usage: Usage, problem: p.Problem | None = None) -> None:
        if self._is_spoilt and not problem:
            status, problem = "failed", p.RESTARTED
        self.is_over = True
        self._fields |= {
            "status": status,
            "usage": _used_since(self._used_before, usage),
            "error": problem and vars(problem),
        }
        self._events.send("failed" if problem else "completed", response=self.as_object())


def _used_since(before: Usage | None, usage: Usage) -> dict[str, Any]:
    """A run counts from its start, and a client adds up its responses."""

    def less(now: Mapping[str, Any], then: Mapping[str, Any]) -> dict[str, Any]:
        counts = {name: value for name, value in now.items() if name not in ("requests", "estimated")}
        return {
            name: less(value, then.get(name, {})) if isinstance(value, dict) else value - then.get(name, 0)
            for name, value in counts.items()
        }

    used = less(usage, before or {})
    used["input_tokens_details"].setdefault("cache_write_tokens", 0)
    return used
