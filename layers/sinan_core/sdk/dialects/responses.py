"""Reading a reply of the Responses API, whole or as events. The events of any SDK `Model` have the same form."""

from __future__ import annotations

from typing import Any

from openai.types.responses import Response

from sinan_core.items import Item
from sinan_core.sdk.dialects import faults
from sinan_core.sdk.dialects.adaptations import Body
from sinan_core.sdk.dialects.faults import BadReply
from sinan_core.sdk.dialects.speech import Speech
from sinan_core.sdk.usage import count_in, tokens_in

_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta", "response.reasoning.delta")
_ENDS_OF_THOUGHTS = ("response.reasoning_summary_part.done", "response.reasoning_text.done")
_ENDINGS = {f"response.{status}": status for status in ("completed", "incomplete", "failed")}
_WHOLE = (None, "completed", "complete")


class ResponsesReply:
    """Gathers what a host sends, and gives the SDK the response only if it is a whole answer."""

    def __init__(self, body: Body, speech: Speech) -> None:
        self._body = body
        self._speech = speech
        self._response: Item | None = None
        self._done: list[Item] = []
        self._kind_of_thought: dict[Any, str] = {}

    @property
    def is_finished(self) -> bool:
        return self._response is not None

    @property
    def unexplained_total(self) -> int:
        """The tokens used, if the host is one that calls an answer completed even when it has cut it off."""
        is_silent = self._response is not None and "incomplete_details" not in self._response
        return count_in(self._response, "usage", "total_tokens") if is_silent else 0

    def error_in(self, data: Item) -> Any:
        if data.get("type") in ("error", "response.error"):
            return data
        response = data["response"] if data.get("type") in _ENDINGS else data
        if data.get("type") == "response.failed" or response.get("status") == "failed" or response.get("error"):
            self._speech.call.note_response(response.get("usage"))
            return response.get("error") or "failed"
        return None

    async def read_whole(self, response: Item) -> None:
        self._response = response
        self._speech.call.note_response(response.get("usage"), response.get("output"))

    async def read_event(self, event: Item) -> None:
        kind, delta, item = event.get("type"), event.get("delta"), event.get("output_index")
        if not isinstance(delta, str):
            await self._read_other(kind, event)
        elif kind == "response.output_text.delta":
            await self._speech.say(delta, item)
        elif kind in _THOUGHTS and self._kind_of_thought.setdefault(item, kind) == kind:  # the text or its summary
            await self._speech.think(delta, (item, event.get("summary_index"), event.get("content_index")))
        else:
            self._speech.call.note_chunk(delta)

    def result(self) -> Response:
        """Raises `BadReply` unless the answer is whole."""
        if (response := self._response) is None:
            raise BadReply(faults.BROKEN_OFF)
        output = response.get("output") or self._done
        if not isinstance(output, list) or not (output or "output" in response):
            raise BadReply(faults.MALFORMED)
        statuses = [item.get("status") for item in output if item["type"] in ("message", "function_call")]
        reason = (response.get("incomplete_details") or {}).get("reason")
        limit = self._body.get("max_output_tokens")
        at_limit = self.unexplained_total and count_in(response, "usage", "output_tokens") == limit
        if reason or at_limit or response.get("status") not in _WHOLE or "incomplete" in statuses:
            raise self.cut_off(reason or response.get("status"))
        usage = tokens_in(response["usage"]).to_usage() if response.get("usage") else None
        # The rest repeats the request, and takes long to turn into objects.
        return Response.model_construct(id=response.get("id"), status="completed", output=output, usage=usage)

    def cut_off(self, reason: object) -> BadReply:
        read, wrote = (count_in(self._response, "usage", name) for name in ("input_tokens", "output_tokens"))
        return BadReply(faults.fault_of_early_stop(reason, read, wrote))

    def completed(self, output: list[Item]) -> list[Item]:
        return output

    async def _read_other(self, kind: Any, event: Item) -> None:
        if kind == "response.output_item.done":
            self._done.append(event["item"])
        elif kind in _ENDS_OF_THOUGHTS:
            await self._speech.end_thought()
        elif kind in _ENDINGS:
            status = {} if kind == "response.completed" else {"status": _ENDINGS[kind]}
            await self.read_whole({**event["response"], **status})
