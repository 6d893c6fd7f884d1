"""The route with which a chat window takes a session up again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sinan_core.doors.http.exchange import Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.stores.head import SessionKey
from sinan_core.types.shape import Shape


@dataclass(frozen=True)
class SessionState(Shape):
    session_id: str
    agent: str | None
    """The agent that had the conversation when the last turn ended, or else `entry`."""
    entry: str | None
    """The agent that the last turn was sent to. Sending the next there too keeps its guardrails and the handoff."""
    title: str | None = None
    detached: list[str] = field(default_factory=list)
    """The runs that are making its detached calls."""


@operation(answer=SessionState)
async def get_session_state(exchange: Exchange) -> Any:
    """What a client needs in order to go on with a session, without reading its history."""
    store = exchange.runtime.store
    key = SessionKey(exchange.identity.owner, exchange.request.path_params["session_id"])
    head = await store.call(key.find, store.rows)
    label = head.label_at(store.clock.now_ms())
    entry = head.entry or label.agent  # until a turn has ended, only the label names an agent
    return SessionState(key.session_id, head.agent or entry, entry, label.title, head.detached_runs)


routes = [route("GET", "/v1/sessions/{session_id}/state", get_session_state)]
