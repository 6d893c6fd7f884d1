"""Routes for sessions."""

from __future__ import annotations

from typing import Any

from sinan_core.doors.http.bodies import Session, SessionChange, SessionQuery, Sessions, SessionsQuery
from sinan_core.doors.http.exchange import Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.refusals import NotFound
from sinan_core.runtime.runs import control
from sinan_core.stores.head import SessionKey


@operation(query=SessionsQuery, answer=Sessions)
async def list_sessions(exchange: Exchange) -> Any:
    """The caller's sessions, most recently used first."""
    store, query = exchange.runtime.store, exchange.query(SessionsQuery)
    found, more = await store.call(store.sessions.listing, exchange.caller, query.limit, query.cursor, query.archived)
    return _given(sessions=found, next=more)


@operation(query=SessionQuery, answer=Session)
async def get_session(exchange: Exchange) -> Any:
    """A session's items, oldest first, in pages of whole turns."""
    store, key = exchange.runtime.store, _key(exchange)
    head, items, more = await store.call(store.sessions.page, key, exchange.query(SessionQuery).cursor)
    rest = _given(run_id=head.run, next=None if more is None else str(more))
    return {"session_id": key.session_id, "agent": head.agent, "items": items, **rest}


@operation(answer=SessionChange)
async def delete_session(exchange: Exchange) -> Any:
    """Cancel the session's runs, then remove its history and their content."""
    await control.delete_session(exchange.runtime, key := _key(exchange), exchange.deadline)
    return {"session_id": key.session_id, "status": "deleted"}


@operation(answer=SessionChange)
async def archive_session(exchange: Exchange) -> Any:
    """Move a session to the archived list, until its next turn. Nothing is removed."""
    store, key = exchange.runtime.store, _key(exchange)
    if not await store.call(store.sessions.archive, key):
        raise NotFound("session")
    return {"session_id": key.session_id, "status": "archived"}


def _key(exchange: Exchange) -> SessionKey:
    return SessionKey(exchange.caller, exchange.request.path_params["session_id"])


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


routes = [
    route("GET", "/v1/sessions", list_sessions),
    route("GET", "/v1/sessions/{session_id}", get_session),
    route("DELETE", "/v1/sessions/{session_id}", delete_session),
    route("POST", "/v1/sessions/{session_id}/archive", archive_session),
]
