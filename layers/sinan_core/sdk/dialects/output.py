"""A reply's output as plain items, each with the fields that the runtime reads."""

from __future__ import annotations

import secrets
import string
from collections.abc import Container
from typing import Any

from agents import ModelResponse
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import Response, ResponseOutputMessage
from pydantic import BaseModel

from sinan_core.items import Item, calls_in, text_of
from sinan_core.plain_json import MAX_DEPTH, dumps, loads_strictly, made_plain
from sinan_core.sdk.dialects import faults
from sinan_core.sdk.dialects.faults import BadReply
from sinan_core.sdk.dialects.thinking import Splitter
from sinan_core.sdk.usage import sdk_usage
from sinan_core.text import clean_escapes, shortened
from sinan_core.types.usage import Tokens

_MAX_CALL_ID_CHARS = 64
_TEXT_FIELDS = ("id", "call_id", "status", "namespace")


def plain_items(output: list[Any], tags: tuple[str, ...]) -> list[Item]:
    """`output` has the SDK's objects. `tags` are those in which the model may think aloud."""
    plain: Any = ModelResponse([], sdk_usage(Tokens()), None)
    plain.output = [each if isinstance(each, BaseModel) else dict(each) for each in output]  # checked below instead
    formed = [_well_formed(made_plain(dict(item))) for item in plain.to_input_items()]
    return [part for item in formed for part in _with_thought_apart(item, tags)]


def says_nothing(output: list[Item]) -> bool:
    def is_blank(message: Item) -> bool:
        return not (text_of(message).strip() or any(part.get("refusal") for part in message["content"]))

    return all(item["type"] == "reasoning" or (item["type"] == "message" and is_blank(item)) for item in output)


def give_calls_distinct_ids(output: list[Item], taken: Container[str]) -> None:
    """Replace each id that is empty, too long or used before. Results are matched to their calls by it."""
    seen = set()
    for call in calls_in(output):
        if call["type"] == "function_call":
            call_id = call["call_id"]
            is_new = call_id and call_id not in taken and call_id not in seen
            if not (is_new and (len(call_id) <= _MAX_CALL_ID_CHARS or "__thought__" in call_id)):  # LiteLLM's signature
                call["call_id"] = "".join(secrets.choice(string.ascii_letters) for _ in range(9))  # as Mistral's are
                call.pop("id", None)
            seen.add(call["call_id"])


def as_sdk_response(output: list[Item], tokens: Tokens) -> ModelResponse:
    """Without items of a kind that the openai client does not know, which it would take for messages."""
    items = Response.model_construct(output=output).output
    known = [item for item in items if item.type == "message" or not isinstance(item, ResponseOutputMessage)]
    return ModelResponse(known, sdk_usage(tokens), None)


def _well_formed(item: Item) -> Item:
    item = {key: value for key, value in item.items() if key not in _TEXT_FIELDS or _is_fit(key, value)}
    if item["type"] == "message":
        parts = [part for part in item.get("content") or () if part["type"] in ("output_text", "refusal")]
        return {**item, "role": "assistant", "content": [_with_text(part) for part in parts]}
    if item["type"] == "reasoning":
        content = {"content": [_with_text(part) for part in item["content"]]} if item.get("content") else {}
        return {**item, "summary": [_with_text(part) for part in item.get("summary") or ()], **content}
    if item["type"] == "tool_search_call" and item.get("execution") == "client":  # answered as any unknown tool is
        item = {
            "type": "function_call",
            "name": "tool_search",
            **{key: item.get(key) for key in ("call_id", "arguments")},
        }
    if item["type"] == "function_call":
        name = _text(item.get("name")).partition("<|")[0]  # gpt-oss lets its channel's marker run into the name
        return {**item, "name": name, "arguments": _parsable(item.get("arguments")), "call_id": item.get("call_id")}
    return {**item, "type": _text(item["type"])}


def _is_fit(key: str, value: Any) -> bool:
    return isinstance(value, str) or (key == "call_id" and value is None)


def _with_thought_apart(item: Item, tags: tuple[str, ...]) -> list[Item]:
    first = item["content"][0] if item["type"] == "message" and item["content"] else {}
    splitter = Splitter(tags)
    thought, answer = splitter.split(first.get("text", ""), last=True)
    if splitter.is_thinking:
        raise BadReply(faults.UNFINISHED)
    if answer == first.get("text", ""):
        return [item]
    content = [*([{**first, "text": answer}] if answer else []), *item["content"][1:]]
    summary = [{"type": "summary_text", "text": thought}]
    # The SDK sends reasoning that has `provider_data` to no Responses API, which could not know its id.
    reasoning = {"type": "reasoning", "id": FAKE_RESPONSES_ID, "summary": summary, "provider_data": {"from": "tags"}}
    return [*([reasoning] if thought.strip() else []), *([{**item, "content": content}] if content else [])]


def _parsable(arguments: Any) -> str:
    """The SDK parses arguments before their tool is called, and fails on half a character or on deep nesting."""
    if arguments in (None, "", "null"):
        return "{}"
    text = clean_escapes(arguments) if isinstance(arguments, str) else dumps(arguments)
    if text.count("[") + text.count("{") > MAX_DEPTH:
        try:
            loads_strictly(text)
        except ValueError:
            return shortened(text, MAX_DEPTH)  # still not JSON, which is what the model is told
    return text


def _with_text(part: Item) -> Item:
    key = "refusal" if part.get("type") == "refusal" else "text"
    return {**part, key: _text(part.get(key))}


def _text(value: Any) -> str:
    if not isinstance(value, str | None):
        raise TypeError("expected text")
    return value or ""
