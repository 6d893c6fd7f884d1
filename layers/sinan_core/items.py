"""Conversation items, in the form of OpenAI's Responses API: messages, reasoning, tool calls and their results."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sinan_core.plain_json import dumps, embedded_json, loads_strictly
from sinan_core.text import shortened
from sinan_core.types.runs import Citation
from sinan_core.types.sessions import Message, text_in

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
_WITH_PARTS = ("message", "function_call_output")


def text_of(item: Mapping[str, Any]) -> str:
    """A message's text, without any refusal or attachment."""
    content = item.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def with_text(message: Mapping[str, Any], text: str) -> Item:
    plain = isinstance(message.get("content"), str)
    return {**message, "content": text if plain else [{"type": "output_text", "text": text, "annotations": []}]}


def user_message(message: Message) -> list[Item]:
    """Nothing for an empty text: the run then answers the history as it stands."""
    if isinstance(message, str) or not any(map(is_reference, message)):
        return [{"role": "user", "content": text}] if (text := text_in(message)) else []
    parts = [text_part(part["text"]) if part["type"] == "text" else part for part in message]
    return [{"role": "user", "content": parts}]


def text_part(text: str) -> Item:
    return {"type": "input_text", "text": text}


def parts_of(item: Mapping[str, Any]) -> list[Item]:
    """The parts of a message to the model, or of a result. Plain text and any other item have none."""
    parts = None if item.get("role") == "assistant" else item.get("content") if "role" in item else item.get("output")
    return parts if isinstance(parts, list) and item.get("type", "message") in _WITH_PARTS else []


def parts_in(items: Iterable[Mapping[str, Any]]) -> list[tuple[int, Item]]:
    """All parts, each with its item's position. Most of a long history has none, and is passed over quickly."""
    lists = [(at, item) for at, item in enumerate(items) if type(item.get("content") or item.get("output")) is list]
    return [(at, part) for at, item in lists if item.get("role") != "assistant" for part in parts_of(item)]


def with_parts(item: Item, parts: str | list[Item]) -> Item:
    """Parts that are all text become plain text, which every host takes."""
    is_text = not isinstance(parts, str) and all("text" in part for part in parts)
    return {**item, "content" if "role" in item else "output": output_as_text(parts) if is_text else parts}


def is_reference(part: Mapping[str, Any]) -> bool:
    """Whether it is a `FilePart`, which stands for a stored file. No provider knows it."""
    return part.get("type") == "file" and "file_id" in part


def as_refused(item: Item, is_meant: Callable[[Item], bool]) -> Item:
    """The item with a mark on these references, so that their content is not sent with it again."""
    parts = parts_of(item)
    marked = [{**part, "refused": True} if is_reference(part) and is_meant(part) else part for part in parts]
    return item if marked == parts else with_parts(item, marked)


def references_in(items: Iterable[Mapping[str, Any]]) -> list[Item]:
    return [part for _, part in parts_in(items) if is_reference(part)]


def file_label(reference: Mapping[str, Any], remark: str = "") -> str:
    """What a model is told of a stored file. The id is for it to pass to tools."""
    role = "The user has been given the file" if reference.get("tool") else "Attached file"
    facts = f"{reference.get('media_type')}, {reference.get('size')} bytes, file_id {reference['file_id']}"
    return f"[{role} {dumps(reference.get('name'))} ({facts}).{remark and ' '}{remark}]"


def without_references(
    item: Item, stays: Callable[[Item], bool] = lambda reference: False, remark: str = "Its content is left out here."
) -> Item:
    """The item with a note in place of each stored file."""
    parts = parts_of(item)
    goes = [is_reference(part) and not stays(part) for part in parts]
    notes = (text_part(file_label(part, remark)) if gone else part for part, gone in zip(parts, goes, strict=True))
    return with_parts(item, list(notes)) if any(goes) else item


def calls_in(output: Sequence[Item]) -> list[Item]:
    """What this side must answer in a model response: calls, and requests to approve a call that the provider makes."""
    answered = {item.get("call_id") for item in output if item["type"].endswith("_output")}
    return [
        item
        for item in output
        if item["type"] in ("function_call", HOSTED_APPROVAL)
        or (item["type"].endswith("_call") and item.get("call_id") not in {None, *answered})
    ]


def acts_at_provider(item: Item) -> bool:
    """Whether it is a call that the provider has made by itself, and that may have changed something outside."""
    return item.get("type") == "mcp_call"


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
    return "\n".join(map(_part_as_text, output))


def _part_as_text(part: Item) -> str:
    if is_reference(part):
        return file_label(part)
    return str(part["text"]) if "text" in part else f"[{part['type'].removeprefix('input_')}]"


def without_media(item: Item) -> Item:
    """The message or result with a note in place of each image or file. References are small, and stay."""
    if all("text" in part or is_reference(part) for part in parts_of(item)):
        return item
    return with_parts(item, f"{output_as_text(parts_of(item))}\n[The images and files named above are left out here.]")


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
