"""One request to a model, whole or streamed, and its reply as plain items of one shape."""

from __future__ import annotations

import asyncio
import json
import secrets
import traceback
from collections.abc import Container
from contextlib import aclosing
from typing import Any, Protocol

from agents import (
    Model,
    ModelBehaviorError,
    ModelResponse,
    ModelTimeoutError,
    OpenAIChatCompletionsModel,
    Usage,
)
from openai.types.responses import Response, ResponseOutputMessage
from pydantic import BaseModel

from sinan_core.errors import RunError, RunErrorKind
from sinan_core.items import Item, calls_in
from sinan_core.plain_json import MAX_DEPTH, dumps, loads_strictly, made_plain
from sinan_core.sdk.failures import kind_of_provider_code
from sinan_core.sdk.usage import ModelCall, sdk_usage
from sinan_core.text import clean_escapes, clean_text, shortened
from sinan_core.types.usage import Tokens

_FAILURES = {"response.failed", "response.incomplete", "response.error", "error"}
_MAX_CALL_ID_CHARS = 64
_TEXT_FIELDS = ("id", "call_id", "status", "namespace")


class Listener(Protocol):
    """Is told what a streamed reply says, as it says it."""

    async def hear_text(self, delta: str, message: object) -> None:
        """`message` differs between the messages of one reply."""

    async def hear_thought_begin(self) -> None: ...

    async def hear_thought(self, delta: str) -> None: ...

    async def hear_thought_end(self, text: str) -> None: ...


async def ask_model(
    model: Model, request: dict[str, Any], call: ModelCall, listener: Listener | None, timeout: float | None
) -> list[Item]:
    """The reply's output. It is streamed if there is a listener. `call` is told what it has cost, whatever happens."""
    try:
        async with asyncio.timeout(timeout) as timer:
            response = await (_stream(model, request, call, listener) if listener else model.get_response(**request))
        call.note_response(response.usage, response.output)
        response.output = [item if isinstance(item, BaseModel) else dict(item) for item in response.output]
        return [_well_formed(made_plain(dict(item))) for item in response.to_input_items()]
    except TimeoutError:
        if timeout and timer.expired():
            raise ModelTimeoutError(timeout) from None
        raise
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        if _arose_in_sending(error):
            raise
        raise ModelBehaviorError("The model's reply is not in the form that its API lays down.") from error


def give_calls_distinct_ids(output: list[Item], taken: Container[str]) -> None:
    """Replace each id that is empty, too long or used before. Results are matched to their calls by it."""
    seen = set()
    for call in calls_in(output):
        call_id = call["call_id"]
        is_new = isinstance(call_id, str) and call_id not in taken and call_id not in seen
        fits = is_new and (0 < len(call_id) <= _MAX_CALL_ID_CHARS or "provider_data" in call)
        if not fits and call["type"] == "function_call":
            call["call_id"] = f"call_{secrets.token_hex(12)}"
            call.pop("id", None)
        seen.add(call["call_id"])


def as_sdk_response(output: list[Item], tokens: Tokens) -> ModelResponse:
    """Without items of a kind that the openai client does not know, which it would take for messages."""
    items = Response.model_construct(output=output).output
    known = [item for item in items if item.type == "message" or not isinstance(item, ResponseOutputMessage)]
    return ModelResponse(known, sdk_usage(tokens), None)


def _arose_in_sending(error: Exception) -> bool:
    """The SDK does not check a reply before it reads it, so a bad one and a bad setting raise the same errors."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_name == "_fetch_response"]
    has_no_reply = any("response" not in frame.f_locals for frame in frames)
    return has_no_reply and not isinstance(error, json.JSONDecodeError | UnicodeDecodeError)


def _well_formed(item: Item) -> Item:
    """The item with each field that the runtime reads present, and of its proper type."""
    item = {key: value for key, value in item.items() if key not in _TEXT_FIELDS or isinstance(value, str)}
    if item["type"] == "message":
        parts = [part for part in item.get("content") or () if part["type"] in ("output_text", "refusal")]
        return {**item, "role": "assistant", "content": [_with_text(part) for part in parts]}
    if item["type"] == "reasoning":
        content = {"content": [_with_text(part) for part in item["content"]]} if item.get("content") else {}
        return {**item, "summary": [_with_text(part) for part in item.get("summary") or ()], **content}
    if item["type"] == "function_call":
        arguments = _parsable(item.get("arguments") or "")
        return {**item, "name": _text(item.get("name")), "arguments": arguments, "call_id": item.get("call_id")}
    return {**item, "type": _text(item["type"])}


def _parsable(arguments: Any) -> str:
    """The SDK parses arguments before their tool is called, and fails on half a character or on deep nesting."""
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


async def _stream(model: Model, request: dict[str, Any], call: ModelCall, listener: Listener) -> ModelResponse:
    response = None
    done: list[Any] = []
    text, thought = _Deltas(), _Deltas()
    stream: Any = model.stream_response(**request)
    async with aclosing(stream):
        async for event in stream:
            kind, call.accepted = event.type, True
            if isinstance(delta := getattr(event, "delta", None), str):
                call.note_chunk(delta)
                if kind == "response.output_text.delta":
                    await listener.hear_text(text.whole(delta), event.output_index)
                elif kind == "response.reasoning_summary_text.delta":
                    await listener.hear_thought(thought.whole(delta))
            elif kind == "response.completed":
                response = event.response
            elif kind == "response.output_item.done":
                done.append(event.item)
            elif kind == "response.reasoning_summary_part.added":
                await listener.hear_thought_begin()
            elif kind == "response.reasoning_summary_part.done":
                await listener.hear_thought_end(clean_text(str(event.part.text or "")))
            elif kind in _FAILURES:
                call.note_response(getattr(getattr(event, "response", None), "usage", None))
                raise _failure(event)
    if response is None:
        raise RunError(RunErrorKind.PROVIDER_ERROR, "The model's stream ended before its answer did.")
    if isinstance(model, OpenAIChatCompletionsModel) and request["model_settings"].include_usage and not response.usage:
        # Usage comes last, and the SDK takes a Chat Completions stream that merely stops for a whole answer.
        message = "The model's stream ended early. If its host never reports usage, set include_usage: false."
        raise RunError(RunErrorKind.PROVIDER_ERROR, message)
    reply = ModelResponse([], Usage(), None)
    reply.output, reply.usage = response.output or done, response.usage  # as they are: `ask_model` checks them
    return reply


class _Deltas:
    """Keeps back the first half of a character until the next delta has brought the second."""

    def __init__(self) -> None:
        self._half = ""

    def whole(self, delta: str) -> str:
        text, self._half = self._half + delta, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return clean_text(text)


def _failure(event: Any) -> Exception:
    response = getattr(event, "response", None)
    if event.type == "response.incomplete":
        reason = getattr(getattr(response, "incomplete_details", None), "reason", None)
        return ModelBehaviorError(f"The model stopped before it had finished: {reason}.")
    kind = kind_of_provider_code(getattr(getattr(response, "error", event), "code", None))
    return RunError(kind or RunErrorKind.PROVIDER_ERROR, "The model provider reported an error while answering.")
