"""Routes for sessions."""

from __future__ import annotations

from typing import Any

from sinan_core.doors.http.bodies import (
    ForkBody,
    SessionBody,
    SessionChange,
    SessionItems,
    SessionQuery,
    Sessions,
    SessionsQuery,
    Turns,
    TurnsQuery,
)
from sinan_core.doors.http.exchange import Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.errors import NotFound
from sinan_core.runtime.runs import control
from sinan_core.runtime.runs.forks import fork
from sinan_core.runtime.runs.transcript import read_turns
from sinan_core.stores.head import SessionKey
from sinan_core.types.sessions import Session, SessionState


@operation(query=SessionsQuery, answer=Sessions)
async def list_sessions(exchange: Exchange) -> Any:
    """The caller's sessions, most recently used first."""
    store, query = exchange.runtime.store, exchange.query(SessionsQuery)
    found, more = await store.call(
        store.listing.page, exchange.identity.owner, query.limit, query.cursor, query.archived, query.q
    )
    return Sessions(found, more)


@operation(query=SessionQuery, answer=SessionItems)
async def get_session(exchange: Exchange) -> Any:
    """A session's items, oldest first, in pages of whole turns."""
    store, key = exchange.runtime.store, _key(exchange)
    head, items, more = await store.call(store.sessions.page, key, exchange.query(SessionQuery).cursor)
    items, cursor = exchange.viewer.own_items(items), None if more is None else str(more)
    label = head.label_at(store.clock.now_ms())
    described = (label.title, label.metadata, label.status)
    return SessionItems(key.session_id, head.agent, items, head.run, cursor, head.detached_runs, *described)


@operation(answer=SessionState)
async def get_session_state(exchange: Exchange) -> Any:
    """What a client needs in order to go on with a session. It reads no history."""
    store, key = exchange.runtime.store, _key(exchange)
    head = await store.call(key.find, store.rows)
    label = head.label_at(store.clock.now_ms())
    entry = head.entry or label.agent  # until a turn has ended, only the label names an agent
    described = (label.title, label.metadata, label.status)
    return SessionState(key.session_id, head.agent or entry, entry, *described, head.run, head.detached_runs)


@operation(body=SessionBody, answer=Session)
async def describe_session(exchange: Exchange) -> Any:
    """Set a session's title, its metadata or both."""
    store, body = exchange.runtime.store, await exchange.body(SessionBody)
    return await store.call(store.listing.describe, _key(exchange), body.model_dump(exclude_unset=True))


@operation(body=ForkBody, answer=Session)
async def fork_session(exchange: Exchange) -> Any:
    """Make a new session with copies of this one's ended turns, up to one of them."""
    body = await exchange.body(ForkBody, may_be_empty=True)
    return await fork(exchange.runtime.store, _key(exchange), body.before)


@operation(query=TurnsQuery, answer=Turns)
async def list_turns(exchange: Exchange) -> Any:
    """A session's turns, with those that are queued, running or paused."""
    store, query = exchange.runtime.store, exchange.query(TurnsQuery)
    newest_first = query.order == "newest"
    turns, more = await store.call(
        read_turns, store, _key(exchange), query.limit, query.cursor, newest_first=newest_first
    )
    return Turns(turns, None if more is None else str(more))


@operation(answer=SessionChange)
async def delete_session(exchange: Exchange) -> Any:
    """Cancel the session's runs, then remove its history and their content."""
    await control.delete_session(exchange.runtime, key := _key(exchange), exchange.deadline)
    return SessionChange(key.session_id, "deleted")


@operation(answer=SessionChange)
async def archive_session(exchange: Exchange) -> Any:
    """Move a session to the archived list, until its next turn. Nothing is removed."""
    store, key = exchange.runtime.store, _key(exchange)
    if not await store.call(store.listing.archive, key):
        raise NotFound("session")
    return SessionChange(key.session_id, "archived")


def _key(exchange: Exchange) -> SessionKey:
    return SessionKey(exchange.identity.owner, exchange.request.path_params["session_id"])


routes = [
    route("GET", "/v1/sessions", list_sessions),
    route("GET", "/v1/sessions/{session_id}", get_session),
    route("GET", "/v1/sessions/{session_id}/turns", list_turns),
    route("GET", "/v1/sessions/{session_id}/state", get_session_state),
    route("PATCH", "/v1/sessions/{session_id}", describe_session),
    route("POST", "/v1/sessions/{session_id}/fork", fork_session),
    route("DELETE", "/v1/sessions/{session_id}", delete_session),
    route("POST", "/v1/sessions/{session_id}/archive", archive_session),
]
