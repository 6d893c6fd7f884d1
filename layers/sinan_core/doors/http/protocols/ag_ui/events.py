"""A run in the words of AG-UI."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from sinan_core.doors.http.exchange import sse
from sinan_core.doors.http.protocols import parts as p
from sinan_core.doors.http.protocols.ag_ui.bodies import APPROVAL_PREFIX, QUESTION_PREFIX, WAIT_PREFIX, RunAgentInput
from sinan_core.doors.http.protocols.ag_ui.messages import ROLES, Message, Messages, arguments_of
from sinan_core.types.runs import Run

Event = dict[str, Any]

_DECISION = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "editedArgs": {"type": "object"}},
    "required": ["approved"],
}
_KEEP_ACTIVITY: dict[str, Any] = {"@ag-ui/client": {"authoritativeActivityTypes": []}}
"""A client does not send its activity messages, such as earlier turns' files, so a snapshot must not remove them."""


class Events:
    """`before` are the messages that precede the run's own.

    A client adds what it gets to the messages that it has. So if it may have some of the run's, it first gets a
    snapshot with the parts `so_far`, and it gets another whenever text is taken back.
    """

    def __init__(self, body: RunAgentInput, run_id: str, before: list[Message], so_far: list[p.Part] | None) -> None:
        self._ids = {"threadId": body.threadId, "runId": body.runId}
        self._run_id = run_id
        self._before = before
        self._so_far = so_far
        thoughts = [each.id for each in body.messages if each.role == "reasoning" and each.id.startswith(f"{run_id}-")]
        self._messages = Messages(run_id, so_far or (), thoughts)
        self._open: list[p.Passage] = []

    def begin(self) -> str:
        ours = {"metadata": {"run_id": self._run_id}} if self._run_id else {}
        events: list[Event] = [{"type": "RUN_STARTED", **self._ids, "protocolVersion": "1.0", **ours}]
        if self._so_far is not None:
            events.append(self._snapshot())
            closed = {part.passage for part in self._so_far if isinstance(part, p.Closed)}
            for part in self._so_far:
                if isinstance(part, p.Opened) and part.passage not in closed:
                    events += self._of(part, {})
        return "".join(map(sse, events))

    def write(self, parts: list[p.Part]) -> str:
        return "".join(sse(event) for part in parts for event in self._of(part, self._messages.add(part)))

    def end(self, ending: p.Ending | None = None) -> str:
        """Without an ending there was no run."""
        events = [event for passage in list(self._open) for event in self._close(passage)]
        last: Event = {"type": "RUN_FINISHED", **self._ids, "outcome": {"type": "success"}}
        return "".join(map(sse, [*events, _last_event(last, ending) if ending else last]))

    def _of(self, part: p.Part, message: Message) -> Iterator[Event]:
        match part:
            case p.Opened(passage):
                self._open.append(passage)
                if passage.kind == "reasoning":
                    yield {"type": "REASONING_START", "messageId": passage.id}
                yield _about(passage, "START", role=ROLES[passage.kind])
            case p.Grew(passage, delta):
                yield _about(passage, "CONTENT", delta=delta)
            case p.Closed(passage):
                yield from self._close(passage, **({"metadata": message["metadata"]} if message else {}))
            case p.Retracted():
                for passage in list(self._open):
                    yield from self._close(passage)
                yield self._snapshot()
            case p.Called(call_id, tool):
                start = {"toolCallId": call_id, "toolCallName": tool, "parentMessageId": message["id"]}
                yield {"type": "TOOL_CALL_START", **start}
                yield {"type": "TOOL_CALL_ARGS", "toolCallId": call_id, "delta": arguments_of(part)}
                yield {"type": "TOOL_CALL_END", "toolCallId": call_id}
            case p.Returned():
                fields = {name: value for name, value in message.items() if name != "id"}
                yield {"type": "TOOL_CALL_RESULT", "messageId": message["id"], **fields}
            case p.Attached():
                shown = {"activityType": message["activityType"], "content": message["content"]}
                yield {"type": "ACTIVITY_SNAPSHOT", "messageId": message["id"], **shown}

    def _close(self, passage: p.Passage, **fields: Any) -> Iterator[Event]:
        self._open.remove(passage)
        yield _about(passage, "END", **fields)
        if passage.kind == "reasoning":
            yield {"type": "REASONING_END", "messageId": passage.id}

    def _snapshot(self) -> Event:
        return {
            "type": "MESSAGES_SNAPSHOT",
            "messages": [*self._before, *self._messages.all()],
            "metadata": _KEEP_ACTIVITY,
        }


def _about(passage: p.Passage, change: str, **fields: Any) -> Event:
    return {"type": f"{passage.kind.upper()}_MESSAGE_{change}", "messageId": passage.id, **fields}


def _last_event(finished: Event, ending: p.Ending) -> Event:
    run, pause, problem = ending.run, ending.pause, ending.problem
    if pause and pause.client_calls:  # an outcome cannot hold both, so interrupts come once these have their results
        finished["outcome"]["pendingToolCallIds"] = [call.id for call in pause.client_calls]
    elif pause and (interrupts := _interrupts(pause, run)):
        finished["outcome"] = {"type": "interrupt", "interrupts": interrupts}
    elif run.status == "cancelled":
        finished["outcome"] = {"type": "cancelled"}
    elif problem:
        return {"type": "RUN_ERROR", "code": problem.code, "message": problem.message}
    elif run.response is not None:
        finished["result"] = run.response
    return finished if pause else {**finished, "usage": [_usage(run)]}


def _interrupts(pause: p.Pause, run: Run) -> list[dict[str, Any]]:
    """What the client cannot answer is an interrupt only when nothing else is, since it must address each."""
    interrupts = [
        _interrupt(APPROVAL_PREFIX + each.id, "tool_call", f"Approve {each.tool}?", each.expires_at, each.call_id)
        | {"responseSchema": _DECISION, "metadata": {"tool": each.tool, "arguments": each.arguments}}
        for each in pause.approvals
    ]
    interrupts += [
        _interrupt(QUESTION_PREFIX + each.id, "input_required", each.prompt, each.expires_at, each.call_id)
        | {"responseSchema": each.schema}
        for each in pause.questions
    ]
    if interrupts or not (waits := pause.beyond_the_client()):
        return interrupts
    message = "Waiting for somebody else's approval." if pause.others else "Waiting for a signal or a time."
    return [_interrupt(WAIT_PREFIX + run.run_id, "sinan:waiting", message) | {"metadata": {"waitsFor": waits}}]


def _interrupt(
    interrupt_id: str, reason: str, message: str, expires_at: float | None = None, call_id: str | None = None
) -> dict[str, Any]:
    interrupt = {"id": interrupt_id, "reason": reason, "message": message}
    if expires_at:
        interrupt["expiresAt"] = datetime.fromtimestamp(expires_at, UTC).isoformat(timespec="seconds")
    if call_id:
        interrupt["toolCallId"] = call_id
    return interrupt


def _usage(run: Run) -> dict[str, int]:
    usage = run.usage
    return {
        "inputTokens": usage["input_tokens"],
        "outputTokens": usage["output_tokens"],
        "totalTokens": usage["total_tokens"],
        "cachedInputTokens": usage["input_tokens_details"]["cached_tokens"],
        "reasoningTokens": usage["output_tokens_details"]["reasoning_tokens"],
    }
