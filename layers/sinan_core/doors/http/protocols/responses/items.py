"""The output items of a response."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sinan_core.doors.http.protocols.parts import Passage, Pause, Returned
from sinan_core.doors.http.protocols.responses.bodies import SERVER_LABEL
from sinan_core.doors.http.protocols.responses.ids import ResponseId
from sinan_core.items import Item
from sinan_core.plain_json import dumps
from sinan_core.types.runs import Citation

CALL, APPROVAL = "call", "mcpr"
"""The kinds of id to which a client replies."""


def passage_item(response: ResponseId, passage: Passage) -> Item:
    if passage.kind == "reasoning":
        return {"type": "reasoning", "id": response.item("rs", passage.id), "status": "in_progress", "summary": []}
    item = {"type": "message", "id": response.item("msg", passage.id), "role": "assistant", "status": "in_progress"}
    return {**item, "content": []}


def passage_part(passage: Passage) -> dict[str, Any]:
    if passage.kind == "reasoning":
        return {"type": "summary_text", "text": ""}
    return {"type": "output_text", "text": "", "annotations": [], "logprobs": []}


def annotation(citation: Citation, text: str) -> dict[str, Any]:
    start, end = citation.start_index or 0, len(text) if citation.end_index is None else citation.end_index
    if citation.url:
        page = {"url": citation.url, "title": citation.title or citation.url}
        return {"type": "url_citation", **page, "start_index": start, "end_index": end}
    return {
        "type": "file_citation",
        "file_id": citation.file_id or "",
        "filename": citation.filename or "",
        "index": end,
    }


def result_item(response: ResponseId, result: Returned, approval_request_id: str | None) -> Item:
    """A call of one of the agent's own tools. As a `function_call`, a client would try to make it."""
    return {
        "type": "mcp_call",
        "id": response.item("mcp", result.call.id),
        **_of_the_server(result.call.tool, result.call.arguments),
        "status": "completed" if result.status in ("completed", "pending") else "failed",
        "output": result.output,
        "error": None,
        "approval_request_id": approval_request_id,
    }


def requests_in(pause: Pause, answered_in: ResponseId) -> Iterator[Item]:
    for approval in pause.approvals:
        item_id = answered_in.item(APPROVAL, approval.id)
        yield {"type": "mcp_approval_request", "id": item_id, **_of_the_server(approval.tool, approval.arguments)}
    for call in pause.as_calls():
        ids = {"id": answered_in.item("fc", call.id), "call_id": answered_in.item(CALL, call.id)}
        yield {
            "type": "function_call",
            **ids,
            "name": call.tool,
            "arguments": dumps(call.arguments),
            "status": "completed",
        }


def _of_the_server(tool: str, arguments: Any) -> dict[str, str]:
    return {"server_label": SERVER_LABEL, "name": tool, "arguments": dumps({} if arguments is None else arguments)}
