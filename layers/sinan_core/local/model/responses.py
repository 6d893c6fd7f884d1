"""A reply in the Responses API's wire form."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from sinan_core.local.model.replies import Reply, new_id, words
from sinan_core.local.model.request import Item, ModelRequest


def plain(request: ModelRequest, reply: Reply) -> Item:
    usage = reply.usage
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "incomplete_details": None,
        "model": request.model,
        "output": list(_output(reply)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        },
    }


def streamed(request: ModelRequest, reply: Reply) -> Iterator[tuple[Item, bool]]:
    """Each event, and whether it carries a chunk."""
    for number, event in enumerate(_events(plain(request, reply), reply)):
        event["sequence_number"] = number
        yield event, "delta" in event


def _output(reply: Reply) -> Iterator[Item]:
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": thought} for thought in reply.reasoning]
        yield {"type": "reasoning", "id": new_id("rs"), "summary": summary, "encrypted_content": new_id("sealed")}
    if reply.text or reply.refusal or not reply.calls:
        part: Item = {"type": "output_text", "text": "".join(reply.chunks), "annotations": [], "logprobs": []}
        if reply.refusal:
            part = {"type": "refusal", "refusal": reply.refusal}
        yield {"type": "message", "id": new_id("msg"), "role": "assistant", "status": "completed", "content": [part]}
    for made in reply.calls:
        yield {
            "type": "function_call",
            "id": new_id("fc"),
            "call_id": made.id or new_id("call"),
            "name": made.name,
            "arguments": made.arguments_json,
            "status": "completed",
        }


def _event(name: str, /, **fields: Any) -> Item:
    return {"type": f"response.{name}", **fields}


def _events(response: Item, reply: Reply) -> Iterator[Item]:
    yield _event("created", response={**response, "status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(response["output"]):
        at = {"item_id": item["id"], "output_index": index}
        empty: Item
        match item["type"]:
            case "reasoning":
                empty, inner = {"summary": []}, _reasoning_events(item, at)
            case "message":
                empty, inner = {"content": [], "status": "in_progress"}, _message_events(item, at, reply.chunks)
            case _:
                empty, inner = {"arguments": "", "status": "in_progress"}, _call_events(item, at)
        yield _event("output_item.added", output_index=index, item=item | empty)
        yield from inner
        yield _event("output_item.done", output_index=index, item=item)
    yield _event("completed", response=response)


def _reasoning_events(item: Item, at: Item) -> Iterator[Item]:
    for index, part in enumerate(item["summary"]):
        at = {**at, "summary_index": index}
        yield _event("reasoning_summary_part.added", **at, part={**part, "text": ""})
        for chunk in words(part["text"]):
            yield _event("reasoning_summary_text.delta", **at, delta=chunk)
        yield _event("reasoning_summary_text.done", **at, text=part["text"])
        yield _event("reasoning_summary_part.done", **at, part=part)


def _message_events(item: Item, at: Item, chunks: Sequence[str]) -> Iterator[Item]:
    [part] = item["content"]
    at = {**at, "content_index": 0}
    if part["type"] == "refusal":
        yield _event("content_part.added", **at, part={**part, "refusal": ""})
        yield _event("refusal.delta", **at, delta=part["refusal"])
        yield _event("refusal.done", **at, refusal=part["refusal"])
    else:
        yield _event("content_part.added", **at, part={**part, "text": ""})
        for chunk in chunks:
            yield _event("output_text.delta", **at, delta=chunk, logprobs=[])
        yield _event("output_text.done", **at, text=part["text"], logprobs=[])
    yield _event("content_part.done", **at, part=part)


def _call_events(item: Item, at: Item) -> Iterator[Item]:
    yield _event("function_call_arguments.delta", **at, delta=item["arguments"])
    yield _event("function_call_arguments.done", **at, name=item["name"], arguments=item["arguments"])
