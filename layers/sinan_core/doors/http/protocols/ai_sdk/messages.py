"""Stored turns as the messages that a client would have made of their streams."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from sinan_core.doors.http.protocols.ai_sdk.chunks import Chunk, Chunks, file_part
from sinan_core.doors.http.protocols.history import ToldTurn
from sinan_core.types.sessions import text_in

_TOOL_STATES = {
    "tool-input-available": "input-available",
    "tool-approval-request": "approval-requested",
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
    "tool-output-denied": "output-denied",
}


def messages_of(told: ToldTurn) -> Iterator[dict[str, Any]]:
    turn, writer = told.turn, Chunks(told.answer_id)
    if turn.message is not None:
        parts = [file_part(each) for each in told.attachments]
        parts += [{"type": "text", "text": text}] if (text := text_in(turn.message)) else []
        yield {"id": told.message_id, "role": "user", "parts": parts}
    chunks = [*writer.of(told.parts), *(writer.of_ending(told.ending) if told.ending else ())]
    metadata: dict[str, Any] = {"status": turn.status, "waitsFor": []}
    for chunk in chunks:
        metadata |= chunk.get("messageMetadata", {})
    if turn.feedback:
        metadata["feedback"] = turn.feedback.to_dict()
    yield {"id": told.answer_id, "role": "assistant", "metadata": metadata, "parts": _parts_from(chunks)}


def _parts_from(chunks: Iterable[Chunk]) -> list[dict[str, Any]]:
    parts: dict[object, dict[str, Any]] = {}
    for number, chunk in enumerate(chunks):
        kind, _, change = chunk["type"].partition("-")
        if chunk["type"] == "start-step":
            parts[number] = {"type": "step-start"}
        elif kind in ("source", "file"):
            parts[number] = chunk
        elif kind in ("text", "reasoning"):
            part = parts.setdefault(chunk["id"], {"type": kind, "text": ""})
            part["text"] += chunk.get("delta", "")
            part["state"] = "done" if change == "end" else "streaming"
        elif kind == "tool":
            _change_tool(parts.setdefault(chunk["toolCallId"], {"type": f"tool-{chunk.get('toolName')}"}), chunk)
    return list(parts.values())


def _change_tool(part: dict[str, Any], chunk: Chunk) -> None:
    part |= {
        key: chunk[key] for key in ("toolCallId", "input", "output", "errorText", "providerExecuted") if key in chunk
    }
    part["state"] = _TOOL_STATES[chunk["type"]]
    if "approvalId" in chunk:
        part["approval"] = {"id": chunk["approvalId"]}
    if part["state"] == "output-denied":
        part["approval"] = {"id": chunk["toolCallId"], "approved": False}
