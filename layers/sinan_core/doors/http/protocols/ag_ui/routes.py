"""AG-UI's one route, which sends a message, resumes a run or loads a thread."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

from sinan_core.doors.http.exchange import EventStream, Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.doors.http.protocols.ag_ui.bodies import AgUiMessage, RunAgentInput
from sinan_core.doors.http.protocols.ag_ui.events import Events
from sinan_core.doors.http.protocols.ag_ui.messages import Message, Messages, users_message
from sinan_core.doors.http.protocols.chats import Chat, addressed_agent
from sinan_core.doors.http.protocols.following import follow
from sinan_core.doors.http.protocols.history import read_history
from sinan_core.doors.http.protocols.parts import Ending
from sinan_core.doors.http.protocols.replies import reply
from sinan_core.errors import Refusal
from sinan_core.runtime.request import RunRequest
from sinan_core.runtime.runs.handles import RunHandle
from sinan_core.stores.record import RunRecord
from sinan_core.text import MAX_ID_CHARS, is_an_id

LOADED_TURNS = 50


@operation(body=RunAgentInput, streams=True)
async def run_with_ag_ui(exchange: Exchange) -> Any:
    """Take the user's new message, or what the thread's run waits for. With neither, give the stored thread."""
    agent = addressed_agent(exchange, exchange.request.path_params["agent"])
    body = await exchange.body(RunAgentInput)
    chat = Chat(exchange, body.threadId)
    if message := body.new_message:
        caught_up = await _resume_first(chat, body, message) if body.resume else None
        return await _stream(chat, body, await _send(chat, agent, body, message), caught_up)
    if record := await _run_spoken_of(chat, body):
        return await _stream(chat, body, await reply(exchange, record, body.replies()))
    return await _load(chat, body)


async def _send(chat: Chat, agent: str, body: RunAgentInput, message: AgUiMessage) -> RunHandle | RunRecord:
    """A message that the thread has already is an edit if it has changed, and otherwise stands for its run."""
    if not is_an_id(message.id):
        raise Refusal("invalid_request", f"messages: an id has 1 to {MAX_ID_CHARS} printable characters, and no slash")
    request = RunRequest(
        agent,
        message.as_message(),
        chat.exchange.identity,
        chat.session_id,
        context=body.run_context(),
        message_id=message.id,
        client_tools=body.client_tools(),
    )
    turns = await chat.turns_of(message.id, {each.id for each in body.messages if each is not message})
    if not body.options.regenerate and (record := await chat.run_that_has(request, turns)):
        return await reply(chat.exchange, record, body.replies())
    return await chat.send_again(request, turns, body.options.on_busy, body.runId)


async def _resume_first(chat: Chat, body: RunAgentInput, message: AgUiMessage) -> list[Message] | None:
    """The user has typed during a pause, and has then dealt with its interrupts. The paused run goes first.

    Returns the messages up to the new one, with those that the paused run has added.
    """
    record = await _run_spoken_of(chat, body)
    if not record or len(earlier := _before(body, record.run_id)) == len(body.messages):
        return None  # the client has nothing of that run, which may be this message's own
    following = await follow(chat.exchange, await reply(chat.exchange, record, body.replies()))
    parts = list(following.past)
    async for each in following.rest():
        parts += [] if isinstance(each, Ending) else each
    return [*map(_as_it_came, earlier), *Messages(record.run_id, parts).all(), _as_it_came(message)]


def _before(body: RunAgentInput, run_id: str) -> list[AgUiMessage]:
    return list(takewhile(lambda message: not message.id.startswith(f"{run_id}-"), body.messages))


def _as_it_came(message: AgUiMessage) -> Message:
    return message.model_dump(exclude_unset=True, exclude_none=True)


async def _run_spoken_of(chat: Chat, body: RunAgentInput) -> RunRecord | None:
    """The run of the client's last answer, or else the open one if the client has something for it."""
    last = next((message for message in reversed(body.messages) if message.role == "assistant"), None)
    if last and (record := await chat.run(last.id.removesuffix("-calls").rpartition("-")[0])):
        return record
    replies = body.replies()
    return await chat.open_run() if replies.decisions or replies.values or replies.declined else None


async def _stream(
    chat: Chat, body: RunAgentInput, run: RunHandle | RunRecord, caught_up: list[Message] | None = None
) -> EventStream:
    following = await follow(chat.exchange, run)
    run_id = following.record.run_id
    theirs = _before(body, run_id)
    before = caught_up or [_as_it_came(message) for message in theirs]
    if body.new_message and not caught_up and len(theirs) == len(body.messages):
        return following.stream(Events(body, run_id, before, None), following.past)
    return following.stream(Events(body, run_id, before, following.past), [])


async def _load(chat: Chat, body: RunAgentInput) -> EventStream:
    """The newest turns as a snapshot, and then the open run as it goes on."""
    turns, _ = await read_history(chat, LOADED_TURNS)
    record = await chat.open_run()
    messages: list[Message] = []
    for told in turns:
        messages += users_message(told)
        if record and told.answer_id == record.run_id:
            following = await follow(chat.exchange, record)
            return following.stream(Events(body, record.run_id, messages, following.past), [])
        messages += Messages(told.answer_id, told.parts).all()
    writer = Events(body, "", messages, [])
    return EventStream.of(writer.begin() + writer.end())


routes = [route("POST", "/v1/agents/{agent}/ag-ui", run_with_ag_ui)]
