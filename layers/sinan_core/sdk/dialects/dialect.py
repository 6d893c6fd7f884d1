"""Asking one model, in the form that its host takes."""

from __future__ import annotations

import asyncio
import copy
import inspect
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agents import Model, ModelTimeoutError

from sinan_core.items import Item
from sinan_core.sdk.dialects import faults
from sinan_core.sdk.dialects.adaptations import HARMLESS, OF_TUNING, WITHOUT_STORE, Adaptation, Body
from sinan_core.sdk.dialects.chat_completions import with_reasoning_details
from sinan_core.sdk.dialects.faults import BadReply, fault_of, words_of
from sinan_core.sdk.dialects.inline_files import in_full, inline_files_in
from sinan_core.sdk.dialects.output import plain_items
from sinan_core.sdk.dialects.requests import client_of, is_known_to_store, is_openai, request_for
from sinan_core.sdk.dialects.responses import ResponsesReply
from sinan_core.sdk.dialects.speech import Listener, Speech
from sinan_core.sdk.dialects.thinking import tags_of
from sinan_core.sdk.dialects.wire import Wire, without_error
from sinan_core.sdk.usage import ModelCall


@dataclass
class Lessons:
    """What a process has found out about how a host serves one model."""

    adaptations: set[Adaptation] = field(default_factory=set)
    api: int = 0
    """Its place among those that the host might have had."""


class Dialect:
    """One step's requests to a model. `models` has that model on each API that its host may have."""

    def __init__(self, models: Sequence[Model], lessons: Lessons, *, is_fallback: bool) -> None:
        self._models = models
        self._lessons = lessons
        self._allowed = [*(OF_TUNING if is_fallback else ()), *HARMLESS]
        if not is_known_to_store(client_of(models[0])):
            self._allowed.append(WITHOUT_STORE)
        self._adaptations = set(lessons.adaptations)
        self._api = min(lessons.api, len(models) - 1)
        self._items: list[Item] = []
        self._body: Body | None = None

    @property
    def model(self) -> Model:
        return self._models[self._api]

    async def ask(
        self, request: dict[str, Any], call: ModelCall, listener: Listener | None, timeout: float | None
    ) -> list[Item]:
        """The output of a whole answer. It is streamed if there is a listener. `call` is told its cost in any case."""
        self._items, self._body = request["input"], None
        for adaptation in self._in_force():
            self._items = adaptation.items(self._items) if adaptation.items else self._items
        tags = () if is_openai(client_of(self.model)) else tags_of(call.model)
        items = self._items if client_of(self.model) else in_full(self._items)
        speech = Speech(call, listener, tags)
        try:
            async with asyncio.timeout(timeout) as timer:
                output = await self._output(request_for(self.model, items, request), speech, tags)
            await speech.end_thought()
        except TimeoutError:
            if timeout and timer.expired():
                raise ModelTimeoutError(timeout) from None
            raise
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            if not call.accepted:  # so it is about the request, as for a bad setting
                raise
            raise BadReply(faults.MALFORMED) from error
        self._lessons.adaptations |= self._adaptations
        self._lessons.api = self._api
        return output

    def adapt(self, refusal: BaseException) -> bool:
        """Change the next request as this refusal of the last one asks. False if there is nothing to try."""
        if fault_of(refusal) is faults.NO_SUCH_API and self._api + 1 < len(self._models):
            self._api += 1
            return True
        words = words_of(refusal)
        asked = [each for each in self._allowed if each not in self._adaptations and each.is_asked_for(words)]
        useful = [each for each in asked if each.changes(self._items, self._body)]
        named = [each for each in useful if each.asked_for_by]
        self._adaptations.update(named or useful)
        return bool(useful)

    def _in_force(self) -> list[Adaptation]:
        return [each for each in self._allowed if each in self._adaptations] if self._adaptations else []

    async def _output(self, request: dict[str, Any], speech: Speech, tags: tuple[str, ...]) -> list[Item]:
        model, wire, files = self.model, None, inline_files_in(self._items)
        if client := client_of(model):
            wire = Wire(client, speech, partial(self._finish_body, request), files)
            model = copy.copy(model)
            vars(model)["_client"] = wire
        response = await _streamed(model, request, speech) if speech.is_heard and not wire else None
        response = response or await model.get_response(**request)
        speech.call.accepted = True
        speech.call.note_response(response.usage, response.output)
        output = plain_items(response.output, tags)
        return wire.reply.completed(output) if wire and wire.reply else output

    def _finish_body(self, request: dict[str, Any], body: Body) -> Body:
        if "messages" in body:
            body = with_reasoning_details(body, self._items)
            if body.get("stream") and request["model_settings"].include_usage is not False:
                body = {"stream_options": {"include_usage": True}, **body}
        for adaptation in self._in_force():
            body = adaptation.body(body) if adaptation.body else body
        self._body = body
        return body


async def _streamed(model: Model, request: dict[str, Any], speech: Speech) -> Any:
    """The response of a model that has its own client. `None` if it cannot stream, as many that are written by hand."""
    reply = ResponsesReply({}, speech)
    try:
        stream: Any = model.stream_response(**request)
        stream = await stream if inspect.isawaitable(stream) else stream
        if isinstance(stream, AsyncIterator):
            await _read(stream, reply, speech.call)
    except NotImplementedError:
        if speech.call.accepted:
            raise
    return reply.result() if speech.call.accepted else None


async def _read(stream: Any, reply: ResponsesReply, call: ModelCall) -> None:
    try:
        async for each in stream:
            call.accepted = True
            event = {"type": each.type, **each.model_dump(exclude_unset=True, warnings=False)}
            await reply.read_event(without_error(event, reply))
    finally:
        if hasattr(stream, "aclose"):
            await stream.aclose()
