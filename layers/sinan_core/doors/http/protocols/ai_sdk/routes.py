"""The routes that `useChat` calls, and one from which to load its messages."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

from starlette.responses import Response

from sinan_core.doors.http.exchange import KEY_HEADER, EventStream, Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.doors.http.protocols.ai_sdk.bodies import ChatBody, HistoryQuery, UIMessage, UIMessages
from sinan_core.doors.http.protocols.ai_sdk.chunks import Chunks
from sinan_core.doors.http.protocols.ai_sdk.messages import messages_of
from sinan_core.doors.http.protocols.chats import Chat, addressed_agent, is_same
from sinan_core.doors.http.protocols.following import Following, follow
from sinan_core.doors.http.protocols.history import read_history
from sinan_core.doors.http.protocols.parts import Pause, split_at_pause
from sinan_core.doors.http.protocols.replies import reply
from sinan_core.errors import NotFound, Refusal
from sinan_core.runtime.request import RunRequest
from sinan_core.runtime.runs.handles import RunHandle
from sinan_core.stores.record import RunRecord
from sinan_core.types.sessions import Turn

STREAM_HEADER = ("x-vercel-ai-ui-message-stream", "v1")
RUN_HEADER = "X-Sinan-Run"


@operation(body=ChatBody, streams=True, headers=KEY_HEADER)
async def chat_with_ai_sdk(exchange: Exchange) -> Any:
    """Take the newest message, or the decisions and results in it, and answer with a UI message stream."""
    agent, body = _agent(exchange), await exchange.body(ChatBody)
    chat, message = Chat(exchange, body.id), body.subject
    if message is None:
        raise Refusal("invalid_request", "messages: there is no message of the user's")
    if message.role == "assistant":
        return await _continue(chat, message)
    return _stream(exchange, await follow(exchange, await _send(chat, agent, body, message)))


@operation(streams=True, headers={RUN_HEADER: {"description": "A run of the chat, to get even if it has ended."}})
async def resume_ai_sdk_chat(exchange: Exchange) -> Any:
    """The open run's message from its start, or 204 if there is none."""
    _agent(exchange)
    chat, named = Chat(exchange, exchange.request.path_params["session_id"]), exchange.request.headers.get(RUN_HEADER)
    record = await (chat.run(named) if named else chat.open_run())
    if named and not record:
        raise NotFound("run")
    return _stream(exchange, await follow(exchange, record)) if record else Response(status_code=204)


@operation(query=HistoryQuery, answer=UIMessages)
async def load_ai_sdk_chat(exchange: Exchange) -> Any:
    """The newest turns as UI messages. A chat that has not begun has none."""
    _agent(exchange)
    query, chat = exchange.query(HistoryQuery), Chat(exchange, exchange.request.path_params["session_id"])
    turns, more = await read_history(chat, query.limit, query.cursor)
    messages = [message for turn in turns for message in messages_of(turn)]
    return UIMessages(messages, None if more is None else str(more))


def _agent(exchange: Exchange) -> str:
    return addressed_agent(exchange, exchange.request.path_params["agent"])


async def _send(chat: Chat, agent: str, body: ChatBody, message: UIMessage) -> RunHandle | RunRecord:
    request = RunRequest(
        agent,
        message.as_message(),
        chat.exchange.identity,
        chat.session_id,
        context=body.context,
        message_id=message.id,
        client_tools=body.client_tools(),
    )
    if body.trigger == "submit-message" and body.messageId != message.id:
        return await chat.send(request, body.on_busy)
    earlier = takewhile(lambda each: each.id != message.id, body.messages)
    turns = await chat.turns_of(message.id, {each.id for each in earlier})
    if body.trigger == "submit-message" and (record := await _edit_made_already(chat, request, turns)):
        return record
    regenerated = None if body.messageId == message.id else body.messageId
    return await chat.send_again(request, turns, body.on_busy, regenerated)


async def _edit_made_already(chat: Chat, request: RunRequest, turns: list[Turn]) -> RunRecord | None:
    """The chat's last run, if it has this very message and has not failed."""
    if not turns or turns[0].status in ("failed", "cancelled") or not is_same(turns[0].message, request.message):
        return None
    last, _ = await chat.page(1)
    return await chat.run(turns[0].run_id) if [turn.run_id for turn in last] == [turns[0].run_id] else None


async def _continue(chat: Chat, message: UIMessage) -> EventStream:
    """A client adds these chunks to the message that it has, so it must get only those that it lacks."""
    if not (record := await chat.run(message.id)):
        raise NotFound("run")
    if message.noted("status") in ("in_progress", "completed", "failed", "cancelled"):
        raise Refusal("not_awaiting_answer", "This message is not paused. Resume its stream, or send a new message.")
    following = await follow(chat.exchange, await reply(chat.exchange, record, message.replies()))
    return _stream(chat.exchange, following, message)


def _stream(exchange: Exchange, following: Following, held: UIMessage | None = None) -> EventStream:
    pauses = held.noted("pauses") if held else 0
    seen, unseen = split_at_pause(following.past, pauses if type(pauses) is int and pauses >= 0 else None)
    count = sum(isinstance(part, Pause) for part in seen)
    writer = Chunks(following.record.run_id, held, count)
    return following.stream(writer, unseen, [STREAM_HEADER])


routes = [
    route("POST", "/v1/agents/{agent}/ai-sdk", chat_with_ai_sdk),
    route("GET", "/v1/agents/{agent}/ai-sdk/{session_id}", load_ai_sdk_chat),
    route("GET", "/v1/agents/{agent}/ai-sdk/{session_id}/stream", resume_ai_sdk_chat),
]
