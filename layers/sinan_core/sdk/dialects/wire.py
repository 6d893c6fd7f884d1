"""The openai client as the SDK's two models get it for one request.

They make the body and ask for a whole reply. Here it is streamed if anybody listens, and read as plain JSON, because
the SDK's own readers drop what shows that an answer is not whole.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import httpx2
import openai
from openai import AsyncOpenAI, AsyncStream, NotGiven, Omit

from sinan_core.items import Item
from sinan_core.sdk.dialects import faults
from sinan_core.sdk.dialects.adaptations import Body
from sinan_core.sdk.dialects.chat_completions import ChatReply
from sinan_core.sdk.dialects.faults import BadReply
from sinan_core.sdk.dialects.inline_files import InlineFile, splicing
from sinan_core.sdk.dialects.responses import ResponsesReply
from sinan_core.sdk.dialects.speech import Speech
from sinan_core.sdk.usage import count_in

_LONG_LISTS = ("input", "messages", "tools")
_RESENDS = 3
_STALE_WITHIN_SECONDS = 5
"""A connection that was closed while idle fails at once. After this long, the host may have been at work."""
_LOST_CONNECTION = (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError)


class Wire:
    """`finish_body` has the last word on what is sent."""

    def __init__(
        self, client: AsyncOpenAI, speech: Speech, finish_body: Callable[[Body], Body], files: Sequence[InlineFile] = ()
    ) -> None:
        self._files = files
        self._client = client
        self._speech = speech
        self._finish_body = finish_body
        self.chat = self.completions = self.responses = self
        self.reply: ChatReply | ResponsesReply | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def with_options(self, **options: Any) -> Wire:
        """The SDK asks for a copy without retries before each call that it may retry itself."""
        if options != {"max_retries": self._client.max_retries}:
            self._client = self._client.with_options(**options)
        return self

    async def create(self, **arguments: Any) -> Any:
        body = {name: value for name, value in arguments.items() if not isinstance(value, Omit | NotGiven)}
        body = self._finish_body(body | {"stream": True} if self._speech.is_heard else body)
        self.reply = reply = (ChatReply if "messages" in body else ResponsesReply)(body, self._speech)
        with splicing(self._client, self._files) as client:
            raw = await self._send(client, body)
        self._speech.call.accepted = True
        try:
            await self._read(raw, reply)
        except httpx2.TransportError as error:
            failure = (
                openai.APITimeoutError if isinstance(error, httpx2.TimeoutException) else openai.APIConnectionError
            )
            raise failure(request=raw.http_response.request) from error
        finally:
            await raw.http_response.aclose()
        if isinstance(reply, ResponsesReply) and await self._is_context_size(reply.unexplained_total):
            raise reply.cut_off("context")
        return reply.result()

    async def _send(self, client: AsyncOpenAI, body: Body) -> Any:
        """The long lists go as `extra_body`. They are JSON already, and the client would walk each item's type."""
        api: Any = client.chat.completions if "messages" in body else client.responses
        lists = {name: body[name] for name in _LONG_LISTS if isinstance(body.get(name), list)}
        arguments: Body = (
            body | {name: [] for name in lists} | {"extra_body": lists | dict(body.get("extra_body") or {})}
        )
        has_effects = any(tool.get("type") == "mcp" for tool in body.get("tools", ()))
        resends = 0 if has_effects else _RESENDS
        while True:
            started = time.monotonic()
            try:
                return await api.with_raw_response.create(**arguments)
            except openai.APIConnectionError as error:
                if not (resends and _got_no_byte(error) and time.monotonic() - started < _STALE_WITHIN_SECONDS):
                    raise
                resends -= 1

    async def _read(self, raw: Any, reply: ChatReply | ResponsesReply) -> None:
        """A host may answer a request for a stream with a whole reply or an error, and the other way round."""
        http: httpx2.Response = raw.http_response
        content_type = http.headers.get("content-type", "")
        may_stream = "event-stream" in content_type or (self._speech.is_heard and not _names_a_document(content_type))
        if not may_stream and not (await http.aread()).lstrip().startswith((b"data:", b"event:", b":")):
            await reply.read_whole(without_error(_json_of(http), reply))
            return
        events: AsyncStream[Any] = AsyncStream(cast_to=object, response=http, client=self._client)
        try:
            async for event in events:
                await reply.read_event(without_error(event, reply))
        except openai.APIConnectionError:
            if not reply.is_finished:
                raise
        finally:
            await events.close()

    async def _is_context_size(self, tokens: int) -> bool:
        """llama.cpp's contexts are multiples of 256 tokens, and its list of models gives their size."""
        if tokens and tokens % 256 == 0:
            with suppress(openai.APIError, AttributeError, ValueError):
                models = (await self._client.models.list(timeout=2)).data
                return any(count_in(model, "meta", "n_ctx") == tokens for model in models)
        return False


def _got_no_byte(error: openai.APIConnectionError) -> bool:
    """A whole reply is read inside the client's call too, so where it failed tells whether its head had come."""
    cause, traceback = error.__cause__, error.__cause__ and error.__cause__.__traceback__
    while traceback and traceback.tb_frame.f_code.co_name != "aread":
        traceback = traceback.tb_next
    return isinstance(cause, _LOST_CONNECTION) and not traceback


def _names_a_document(content_type: str) -> bool:
    return content_type.startswith(("application/json", "text/html"))


def _json_of(http: httpx2.Response) -> Any:
    try:
        data = http.json()
    except ValueError as error:
        raise BadReply(faults.NOT_A_REPLY) from error
    return data[0] if isinstance(data, list) and data else data  # Gemini puts its errors in a list


def without_error(data: Item, reply: ChatReply | ResponsesReply) -> Item:
    """A whole reply or an event, unless it reports an error. That is raised as the openai client would raise it."""
    error = reply.error_in(data) or data.get("error") or (data.get("object") == "error" and data)
    if error:
        raise openai.APIError(f"The model provider reported an error: {error}", httpx2.Request("POST", "/"), body=error)
    return data
