"""What a request's input amounts to: a reply to a paused run, or a new turn of some session."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from sinan_core.doors.http.exchange import Exchange
from sinan_core.doors.http.protocols.attachments import history_item, message_of
from sinan_core.doors.http.protocols.chats import Chat, accept, begin, is_running_with
from sinan_core.doors.http.protocols.openai_clients import refuse_unsafe_retry
from sinan_core.doors.http.protocols.replies import Replies, reply
from sinan_core.doors.http.protocols.responses.bodies import InputItem, ResponseBody
from sinan_core.doors.http.protocols.responses.ids import ResponseId
from sinan_core.doors.http.protocols.responses.items import APPROVAL, CALL
from sinan_core.errors import NotFound, Refusal
from sinan_core.items import Item
from sinan_core.runtime.request import RunRequest
from sinan_core.runtime.runs.forks import fork
from sinan_core.runtime.runs.handles import RunHandle
from sinan_core.runtime.runs.reading import current_view
from sinan_core.stores.record import RunRecord
from sinan_core.types.runs import Decision
from sinan_core.types.sessions import Turn


async def take_input(exchange: Exchange, agent: str, body: ResponseBody) -> tuple[RunHandle | RunRecord, int | None]:
    """The run, and how many of its pauses come before this response. `None` stands for all that it has made."""
    if body.items and body.items[-1].role == "user":
        return await _new_turn(exchange, agent, body), 0
    since_the_user = takewhile(lambda item: item.role != "user", reversed(body.items))
    replies = [item for item in since_the_user if item.is_a_reply]
    response = next(filter(None, (item.origin for item in replies)), None)
    if response is None:
        raise Refusal("invalid_request", "input: it must end with a user message, or with replies to a response")
    record = await own_run(exchange, response)
    if record is None:
        raise NotFound("response")
    given = await _replies_to(exchange, record, replies)
    pauses = None if given.decisions or given.values else response.pauses  # or else the request is a repeat
    return await reply(exchange, record, given, background=bool(body.background)), pauses


async def own_run(exchange: Exchange, response: ResponseId | None) -> RunRecord | None:
    store = exchange.runtime.store
    return await store.call(store.runs.get, exchange.identity.owner, response.run_id) if response else None


async def _replies_to(exchange: Exchange, record: RunRecord, items: list[InputItem]) -> Replies:
    run, replies = await current_view(exchange.runtime, record), Replies()
    asked = [*(each.id for each in run.client_calls), *(each.id for each in run.questions)]
    for item in items:
        if origin := item.origin:
            replies.values.update({each: item.result() for each in asked if origin.item(CALL, each) == item.call_id})
            for approval in run.approvals:
                if origin.item(APPROVAL, approval.id) == item.approval_request_id and item.approve is not None:
                    replies.decisions.append(Decision(approval.id, item.approve, item.reason))
    return replies


async def _new_turn(exchange: Exchange, agent: str, body: ResponseBody) -> RunHandle | RunRecord:
    refuse_unsafe_retry(exchange, agent)
    earlier, newest = _split_off_users_last(body.items)
    previous, supplied = await _previous_run(exchange, body, earlier)
    request = RunRequest(
        agent,
        message_of([part for item in newest for part in item.parts()]),
        exchange.identity,
        previous.session_id if previous else body.session_id,
        exchange.run_id,
        body.context,
        history=_history(supplied) or None,
        model_settings=body.model_dump(include={"temperature", "top_p"}, exclude_none=True) or None,
        client_tools=body.client_tools(),
    )
    if not previous:
        return await _start(exchange, request, body)
    if repeated := await own_run(exchange, ResponseId.of(exchange.run_id)):
        return await _start(exchange, replace(request, session_id=repeated.session_id), body)
    chat, store = Chat(exchange, previous.session_id), exchange.runtime.store
    if (later := await _turn_after(chat, previous.run_id)) is None:
        return await _start(exchange, request, body)
    if not exchange.run_id and is_running_with(later, request.message) and (record := await chat.run(later.run_id)):
        return record  # a branch would run beside it, and could not be told of the calls that it has yet to make
    branch = Chat(exchange, (await fork(store, chat.key, later.run_id)).session_id)
    try:
        return await _start(exchange, replace(request, session_id=branch.session_id), body)
    except Refusal:
        await store.call(store.sessions.delete, branch.key)
        raise


async def _start(exchange: Exchange, request: RunRequest, body: ResponseBody) -> RunHandle | RunRecord:
    if body.background:
        return await accept(exchange, request, body.on_busy)
    return await begin(exchange, request, body.on_busy, stream=bool(body.stream))


async def _previous_run(
    exchange: Exchange, body: ResponseBody, earlier: list[InputItem]
) -> tuple[RunRecord | None, list[InputItem]]:
    """The run that the new turn follows, and those of the client's items that no session holds.

    A client that sends its whole history sends Sinan's items too, and the newest of them names that run.
    """
    if body.previous_response_id and body.session_id:
        raise Refusal("invalid_request", "conversation: it cannot be given with previous_response_id")
    if body.previous_response_id:
        if record := await own_run(exchange, ResponseId.of(body.previous_response_id)):
            return record, []
        raise NotFound("previous_response")
    if body.session_id:
        return None, []
    if record := await own_run(exchange, next(filter(None, (item.origin for item in reversed(earlier))), None)):
        return record, _split_off_users_last(list(takewhile(lambda item: not item.origin, earlier)))[0]
    return None, earlier


async def _turn_after(chat: Chat, run_id: str) -> Turn | None:
    """The next turn that the user began, if there is one."""
    later = None
    async for turn in chat.turns():
        if turn.run_id == run_id:
            return later
        if turn.run_id and not turn.origin:
            later = turn
    raise NotFound("previous_response")


def _split_off_users_last(items: list[InputItem]) -> tuple[list[InputItem], list[InputItem]]:
    """Several messages of the user's in a row are one."""
    end = len(items) - len(list(takewhile(lambda item: item.role == "user", reversed(items))))
    return items[:end], items[end:]


def _history(items: list[InputItem]) -> list[Item]:
    """Only what was said. A call or a result that the client supplies would pass for a tool's own."""
    return [said for item in items if item.role and (said := history_item(item.role, item.parts()))]
