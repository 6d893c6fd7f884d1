"""A run in the words of the UI message stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sinan_core.doors.http.exchange import sse
from sinan_core.doors.http.protocols import parts as p
from sinan_core.doors.http.protocols.ai_sdk.bodies import UIMessage, UIPart
from sinan_core.plain_json import loads_strictly
from sinan_core.types.runs import Citation

Chunk = dict[str, Any]

_FINISH_REASONS = {"completed": "stop", "requires_action": "tool-calls"}
_RESET = {"type": "reset-step", "note": "The model started again. With version 6 of ai, resume the stream."}
"""Version 6 has no way to take text back. It fails at this chunk, and so never shows that text as an answer."""


class Chunks:
    """`held` is the message that the client has already, if these chunks continue it. It has seen `pauses` pauses.

    Every call is marked as the provider's, except while the run waits for the client to make it. So `onToolCall`
    gets each once, and `sendAutomaticallyWhen` sends each result once.
    """

    def __init__(self, run_id: str, held: UIMessage | None = None, pauses: int = 0) -> None:
        self._run_id = run_id
        self._held = held.parts if held else []
        self._pauses = pauses
        self._in_step = False

    def begin(self) -> str:
        start = {"type": "start", "messageId": self._run_id, "messageMetadata": _metadata("in_progress")}
        return _framed([start, *(chunk for part in self._held if (chunk := _receipt(part)))])

    def write(self, parts: list[p.Part]) -> str:
        return _framed(self.of(parts))

    def end(self, ending: p.Ending) -> str:
        return _framed(self.of_ending(ending)) + "data: [DONE]\n\n"

    def of(self, parts: Iterable[p.Part]) -> Iterator[Chunk]:
        for part in parts:
            match part:
                case p.StepBegan():
                    yield from self._finish_step()
                    self._in_step = True
                    yield {"type": "start-step"}
                case p.Opened(passage):
                    yield {"type": f"{passage.kind}-start", "id": passage.id}
                case p.Grew(passage, delta):
                    yield {"type": f"{passage.kind}-delta", "id": passage.id, "delta": delta}
                case p.Closed(passage, _, citations):
                    yield {"type": f"{passage.kind}-end", "id": passage.id}
                    yield from (_source(f"{passage.id}-{number}", each) for number, each in enumerate(citations))
                case p.Retracted():
                    yield _RESET
                case p.Called():
                    yield _input(part.id, part.tool, part.arguments)
                case p.Returned():
                    yield _output(part)
                case p.Attached():
                    yield file_part(part)
                case p.Pause():
                    self._pauses += 1

    def of_ending(self, ending: p.Ending) -> Iterator[Chunk]:
        """A message keeps the status `in_progress` until its run has stopped, which tells a client to resume."""
        run, pause, problem = ending.run, ending.pause, ending.problem
        metadata = _metadata(run.status if run.stopped else "in_progress") | {"pauses": self._pauses}
        if run.stopped:
            yield from self._withdrawn(pause)
        if pause:
            yield from self._prompts(pause)
            metadata["waitsFor"] = pause.beyond_the_client()
        elif problem and run.status != "cancelled":
            metadata |= {"error": vars(problem)} if run.stopped else {}
            yield {"type": "message-metadata", "messageMetadata": metadata}
            yield {"type": "error", "errorText": problem.message}
            return
        yield from self._finish_step()
        metadata |= {"agent": run.agent, "usage": run.usage}
        yield {"type": "finish", "finishReason": _FINISH_REASONS.get(run.status, "other"), "messageMetadata": metadata}

    def _withdrawn(self, pause: p.Pause | None) -> Iterator[Chunk]:
        """A question or a sub-agent's approval is no call of the run, so no result closes it once it is over."""
        still_open = {each.id for each in pause.questions} if pause else set()
        still_open |= {each.id for each in (*pause.approvals, *pause.others)} if pause else set()
        for part in self._held:
            if part.is_an_open_prompt and part.toolCallId not in still_open:
                call = {"toolCallId": part.toolCallId, "providerExecuted": True}
                yield {"type": "tool-output-error", **call, "errorText": "This is no longer asked."}

    def _prompts(self, pause: p.Pause) -> Iterator[Chunk]:
        shown = {part.approval.id for part in self._held if part.approval and part.state == "approval-requested"}
        shown |= {part.toolCallId or "" for part in self._held if part.providerExecuted is False}
        for approval in pause.approvals:
            if approval.id not in shown:
                call_id = approval.call_id or approval.id
                yield _input(call_id, approval.tool, approval.arguments)
                yield {"type": "tool-approval-request", "toolCallId": call_id, "approvalId": approval.id}
        for call in pause.as_calls():
            if call.id not in shown:
                yield _input(call.id, call.tool, call.arguments) | {"providerExecuted": False}

    def _finish_step(self) -> Iterator[Chunk]:
        if self._in_step:
            self._in_step = False
            yield {"type": "finish-step"}


def file_part(attached: p.Attached) -> Chunk:
    file, url = attached.file, attached.url
    ours = {"sinan": {"fileId": file.file_id}}
    return {"type": "file", "mediaType": file.media_type, "filename": file.name, "url": url, "providerMetadata": ours}


def _metadata(status: str) -> dict[str, Any]:
    return {"status": status, "waitsFor": []}


def _receipt(part: UIPart) -> Chunk | None:
    """Take a reply out of the state in which the client would send it again."""
    call = {"toolCallId": part.toolCallId, "providerExecuted": True}
    if not part.toolCallId:
        return None
    if part.is_a_result and part.state == "output-error":
        return {"type": "tool-output-error", **call, "errorText": part.errorText or ""}
    if part.is_a_result:
        return {"type": "tool-output-available", **call, "output": part.output}
    if not part.decision:
        return None
    if not part.decision.approve:
        return {"type": "tool-output-denied", "toolCallId": part.toolCallId}
    if part.decision.id == part.toolCallId:  # a sub-agent's call, whose result is not sent
        return {"type": "tool-output-available", **call, "output": None}
    return _input(part.toolCallId, part.type.removeprefix("tool-"), part.input)


def _input(call_id: str, tool: str, arguments: Any) -> Chunk:
    call = {"toolCallId": call_id, "toolName": tool, "input": arguments}
    return {"type": "tool-input-available", **call, "providerExecuted": True}


def _output(result: p.Returned) -> Chunk:
    call, output = {"toolCallId": result.call.id, "providerExecuted": True}, result.output
    if result.status == "denied":
        return {"type": "tool-output-denied", "toolCallId": result.call.id}
    if result.status == "failed":
        return {"type": "tool-output-error", **call, "errorText": output or "The call failed."}
    if output and output.startswith(("{", "[")):
        with suppress(ValueError):
            output = loads_strictly(output)
    return {"type": "tool-output-available", **call, "output": output}


def _source(source_id: str, citation: Citation) -> Chunk:
    if citation.url:
        title = {"title": citation.title} if citation.title else {}
        return {"type": "source-url", "sourceId": source_id, "url": citation.url, **title}
    name = citation.filename or citation.file_id or ""
    return {
        "type": "source-document",
        "sourceId": source_id,
        "mediaType": "text/plain",
        "title": name,
        "filename": name,
    }


def _framed(chunks: Iterable[Chunk]) -> str:
    return "".join(map(sse, chunks))
