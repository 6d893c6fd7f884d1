"""Conversation items, in the form of OpenAI's Responses API: messages, reasoning, tool calls and their results."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sinan_core.plain_json import dumps, embedded_json, loads_strictly
from sinan_core.text import shortened
from sinan_core.types.runs import Citation

Item = dict[str, Any]
ToolOutput = str | list[Item]
"""A tool's result: text, or content parts if it returned images or files."""

ENVELOPE = "response"
"""The key under which the SDK has a model return any output type that is not an object of its own."""

HOSTED_APPROVAL = "mcp_approval_request"

WITHHELD = "(withheld)"
"""Stands where text was that a guardrail did not pass."""

WITHHELD_ARGUMENTS = dumps({"withheld": True})

BULKY_CHARS = 1500
"""An item longer than this is worth abridging."""
_ABRIDGED_CHARS = 500


def text_of(item: Mapping[str, Any]) -> str:
    """A message's text, without any refusal or attachment."""
    content = item.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def with_text(message: Mapping[str, Any], text: str) -> Item:
    plain = isinstance(message.get("content"), str)
    return {**message, "content": text if plain else [{"type": "output_text", "text": text, "annotations": []}]}


def user_message(text: str) -> list[Item]:
    """Nothing for an empty text: the run then answers the history as it stands."""
    return [{"role": "user", "content": text}] if text else []


def calls_in(output: Sequence[Item]) -> list[Item]:
    """What this side must answer in a model response: calls, and requests to approve a call that the provider makes."""
    answered = {item.get("call_id") for item in output if item["type"].endswith("_output")}
    return [
        item
        for item in output
        if item["type"] in ("function_call", HOSTED_APPROVAL)
        or (item["type"].endswith("_call") and item.get("call_id") not in {None, *answered})
    ]


def id_of_call(call: Item) -> str:
    return str(call.get("id") if call["type"] == HOSTED_APPROVAL else call["call_id"])


def thoughts_in(output: Iterable[Item]) -> list[str]:
    """The model's reasoning: its summaries, or the text itself from a host that makes none."""
    reasonings = (item for item in output if item["type"] == "reasoning")
    parts = (part for item in reasonings for part in item.get("summary") or item.get("content") or ())
    return [part["text"] for part in parts if part["text"].strip()]


def citations_in(output: Iterable[Item]) -> list[Citation]:
    """The sources that the messages cite. An address is passed on only if it is safe to make a link of."""
    parts = (part for item in output if item["type"] == "message" for part in item["content"])
    lists = (part["annotations"] for part in parts if isinstance(part.get("annotations"), list))
    citations = []
    for note in (note for notes in lists for note in notes if isinstance(note, dict)):
        texts = {key: note[key] for key in ("url", "title", "file_id", "filename") if isinstance(note.get(key), str)}
        given: dict[str, Any] = {key: text for key, text in texts.items() if text}
        start, end = note.get("start_index"), note.get("end_index")
        if type(start) is int and type(end) is int and 0 <= start < end:
            given |= {"start_index": start, "end_index": end}
        if given.get("url", "").lower().startswith(("https://", "http://")):
            citations.append(Citation("url", **given))
        elif "url" not in given and given.keys() & {"file_id", "filename"}:
            citations.append(Citation("file", **given))
    return citations


def arguments_of(call: Item) -> Any:
    """A function call's arguments as data, or as the model wrote them if they are not plain JSON."""
    try:
        return loads_strictly(call["arguments"] or "{}")
    except ValueError:
        return call["arguments"]


def output_as_text(output: ToolOutput) -> str:
    """A result's text, with a word in brackets for each image or file."""
    if isinstance(output, str):
        return output
    return "\n".join(part["text"] if "text" in part else f"[{part['type'].removeprefix('input_')}]" for part in output)


def without_media(item: Item) -> Item:
    """The message or result with a note in place of each image or file. Any other item is returned as it is."""
    key = "output" if item.get("type") == "function_call_output" else "content"
    parts = item.get(key)
    if item.get("role") == "assistant" or not isinstance(parts, list) or all("text" in part for part in parts):
        return item
    return {**item, key: f"{output_as_text(parts)}\n[The images and files named above are left out here.]"}


def abridged(item: Item) -> Item:
    """The item without its bulk: all the words of a message, and the start of a call's arguments or result."""
    item, kind = without_media(item), item.get("type", "message")
    if kind == "function_call_output":
        return {**item, "output": shortened(output_as_text(item["output"]), _ABRIDGED_CHARS)}
    if kind == "function_call":
        return {**item, "arguments": dumps({"abridged": shortened(item["arguments"], _ABRIDGED_CHARS)})}
    if kind in ("message", "reasoning") or "call_id" in item:  # a call and its result are valid only as a pair
        return item
    return {"role": "assistant", "content": f"[A {kind} is left out here.]"}


def longest_message(window_chars: int) -> int:
    """Even a message counts as bulk once it would take a quarter of the history window."""
    return max(window_chars // 4, BULKY_CHARS)


def without_envelope(item: Item) -> Item:
    """An assistant's structured answer as the answer itself; any other item unchanged."""
    if item.get("role") != "assistant":
        return item
    found = [value for value in embedded_json(text_of(item)) if isinstance(value, dict)]
    if len(found) != 1 or found[0].keys() != {ENVELOPE}:
        return item
    answer = found[0][ENVELOPE]
    return with_text(item, answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False))
