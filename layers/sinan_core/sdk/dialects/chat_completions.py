"""Reading a Chat Completions reply. A whole one is read as a stream of one chunk."""

from __future__ import annotations

from typing import Any

from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.chat import ChatCompletion

from sinan_core.items import Item, calls_in
from sinan_core.plain_json import made_plain
from sinan_core.sdk.dialects import faults
from sinan_core.sdk.dialects.adaptations import Body
from sinan_core.sdk.dialects.citations import annotations_in
from sinan_core.sdk.dialects.faults import BadReply
from sinan_core.sdk.dialects.speech import Speech
from sinan_core.sdk.dialects.tool_calls import ToolCalls
from sinan_core.sdk.usage import count_in

_ANSWERED = {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"}
_CALLED = {"tool_calls", "tool_call", "function_call", "tool_use"}
_REASONING = ("reasoning_content", "reasoning")
_DETAILS = "reasoning_details"
"""OpenRouter's record of a model's reasoning, which it wants back with the calls that followed."""


class ChatReply:
    """Gathers what a host sends, and gives the SDK the reply that OpenAI would have sent."""

    def __init__(self, body: Body, speech: Speech) -> None:
        self._body = body
        self._speech = speech
        self._calls = ToolCalls({tool.get("function", {}).get("name") for tool in body.get("tools", ())})
        self._texts: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning": [], "reasoning_content": []}
        self._details: list[Item] = []
        self._annotations: dict[tuple[Any, ...], Item] = {}
        self._logprobs: list[Item] = []
        self._id: Any = None
        self._usage: Item | None = None
        self._finish_reason = ""
        self._ended = False

    @property
    def is_finished(self) -> bool:
        return bool(self._finish_reason)

    def error_in(self, data: Item) -> Any:
        return next(filter(None, (choice.get("error") for choice in data.get("choices") or ())), None)

    async def read_whole(self, data: Item) -> None:
        if not data.get("choices"):
            raise BadReply(faults.MALFORMED)
        await self.read_event(data)
        self._ended = True

    async def read_event(self, chunk: Item) -> None:
        self._id = self._id or chunk.get("id")
        choice: Item = next((each for each in chunk.get("choices") or () if not each.get("index")), {})
        is_piece = "delta" in choice and (choice["delta"] or not choice.get("message"))
        message = choice.get("delta" if is_piece else "message") or {}
        await self._read_words(message)
        self._read_calls(message, is_piece=is_piece)
        for annotation in annotations_in(chunk, message):
            self._annotations[tuple(annotation.values())] = annotation
        if choice.get("logprobs"):
            self._logprobs += choice["logprobs"].get("content") or ()
        if (reason := choice.get("finish_reason")) and self._finish_reason in ("", *_ANSWERED, *_CALLED):
            self._finish_reason = str(reason).lower()
        usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage")
        # Without a finish reason, only usage that comes once, and after all else, shows that a stream is whole.
        self._ended = bool(usage) and self._usage is None and not (message.get("content") or message.get("tool_calls"))
        if usage:
            self._usage = _standard_usage(usage)
            self._speech.call.note_response(self._usage)

    def result(self) -> ChatCompletion:
        """Raises `BadReply` unless the answer is whole."""
        calls, reason, usage = self._calls.whole(), self._finish_reason, self._usage or {}
        limit = self._body.get("max_tokens") or self._body.get("max_completion_tokens")
        if not reason and not self._ended:
            raise BadReply(faults.BROKEN_OFF)
        if reason not in _ANSWERED | _CALLED and (reason or (limit and usage.get("completion_tokens") == limit)):
            raise BadReply(
                faults.fault_of_early_stop(reason, usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0))
            )
        if reason in _CALLED and not calls:
            raise BadReply(faults.UNFINISHED)
        message = {"role": "assistant", "tool_calls": calls}
        message |= {key: "".join(pieces) for key, pieces in self._texts.items() if pieces}
        choice = {"index": 0, "finish_reason": "stop", "message": message, "logprobs": {"content": self._logprobs}}
        return ChatCompletion.model_construct(**made_plain({"id": self._id, "choices": [choice], "usage": self._usage}))

    def completed(self, output: list[Item]) -> list[Item]:
        """The SDK's items for this reply, with what it leaves out of them."""
        parts = [part for item in output if item["type"] == "message" for part in item["content"] if "text" in part]
        if parts and self._annotations:
            parts[0]["annotations"] = made_plain(list(self._annotations.values()))
        if self._details and calls_in(output):
            if output[0]["type"] != "reasoning":
                output = [{"type": "reasoning", "id": FAKE_RESPONSES_ID, "summary": []}, *output]
            echo = {"model": self._body["model"], _DETAILS: made_plain(_joined_details(self._details))}
            output[0]["provider_data"] = {**output[0].get("provider_data", {}), **echo}
        return output

    async def _read_words(self, message: Item) -> None:
        details = [each for each in message.get(_DETAILS) or () if isinstance(each, dict)]
        self._details += details
        # Hosts that fill several of these give the same text in each. The SDK sends `reasoning` back as it came.
        detailed = "".join(each.get("text") or each.get("summary") or "" for each in details)
        thoughts = [("reasoning_content", detailed), *((key, message.get(key)) for key in _REASONING)]
        key, thought = next(((key, text) for key, text in thoughts if text and isinstance(text, str)), ("", ""))
        if thought:
            await self._think(key, thought)
        content = message.get("content") or ""
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, dict) and part.get("type") == "thinking":
                await self._think("reasoning_content", _text_in(part.get("thinking")))
            elif text := _text_in(part):
                self._texts["content"].append(text)
                await self._speech.say(text)
        if refusal := message.get("refusal"):
            self._texts["refusal"].append(refusal)

    async def _think(self, key: str, text: str) -> None:
        self._texts[key].append(text)
        await self._speech.think(text)

    def _read_calls(self, message: Item, *, is_piece: bool) -> None:
        deltas = message.get("tool_calls") or ()
        if not deltas and any((old_form := message.get("function_call") or {}).values()):
            deltas = [{"function": old_form}]
        for position, delta in enumerate(deltas):
            if piece := self._calls.add(delta, delta.get("index") if is_piece else ("whole", position)):
                self._speech.call.note_chunk(piece)


def with_reasoning_details(body: Body, items: list[Item]) -> Body:
    """Give a model back the details of its own reasoning, each beside the calls that it led to."""
    by_call, details = {}, None
    for item in items:
        if item.get("type") == "reasoning":
            origin = item.get("provider_data") or {}
            details = origin.get(_DETAILS) if origin.get("model") == body["model"] else None
        elif details and item.get("type") == "function_call":
            by_call[item["call_id"]], details = {_DETAILS: details}, None
    if not by_call:
        return body
    first_calls = ((each.get("tool_calls") or [{}])[0].get("id") for each in body["messages"])
    messages = [each | by_call.get(call, {}) for each, call in zip(body["messages"], first_calls, strict=True)]
    return {**body, "messages": messages}


def _text_in(part: Any) -> str:
    """Text, a text part, or a list of these. Parts of other kinds have none."""
    if isinstance(part, list):
        return "".join(map(_text_in, part))
    text = part.get("text") if isinstance(part, dict) else part
    if not isinstance(text, str | None):
        raise BadReply(faults.MALFORMED)
    return text or ""


def _joined_details(pieces: list[Item]) -> list[Item]:
    runs: list[list[Item]] = []
    for piece in pieces:
        goes_on = runs and all(piece.get(key) == runs[-1][0].get(key) for key in ("type", "index"))
        if goes_on and "data" not in piece:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    joined = []
    for run in runs:
        detail = {key: value for piece in run for key, value in piece.items() if value not in (None, "")}
        texts = {key: "".join(piece.get(key) or "" for piece in run) for key in ("text", "summary") if key in detail}
        joined.append(detail | texts)
    return joined


def _standard_usage(usage: Any) -> Item:
    """With the keys of both APIs. Gemini and xAI bill reasoning as output, but count it only in the total."""
    read, total = count_in(usage, "prompt_tokens"), count_in(usage, "total_tokens")
    wrote = max(count_in(usage, "completion_tokens"), total - read if read else 0)
    cached = count_in(usage, "prompt_tokens_details", "cached_tokens")
    cached = cached or count_in(usage, "prompt_cache_hit_tokens") or count_in(usage, "num_cached_tokens")
    reasoning = count_in(usage, "completion_tokens_details", "reasoning_tokens")
    standard: Item = {"total_tokens": max(total, read + wrote)}
    for name in ("prompt_tokens", "input_tokens"):
        standard |= {name: read, f"{name}_details": {"cached_tokens": cached}}
    for name in ("completion_tokens", "output_tokens"):
        standard |= {name: wrote, f"{name}_details": {"reasoning_tokens": reasoning}}
    return standard
