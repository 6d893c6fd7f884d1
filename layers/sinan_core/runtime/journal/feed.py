"""The event vocabulary that every door reshapes."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sinan_core.stores.lease import Step
from sinan_core.stores.record import RunRecord

EventId = tuple[int, int, int]
"""The attempt, the step that stores the event, and its place there. Later events have greater ids."""

BEFORE_ALL: EventId = (-1, 0, 0)
OPENING: EventId = (0, 0, 1)
"""The first `agent_updated`. It is sent before anything is stored, so every attempt must give it the same id."""

ENDINGS = {"completed": "answer", "failed": "error", "cancelled": "error", "requires_action": "requires_action"}


class Event(NamedTuple):
    id: EventId | None
    name: str
    data: dict[str, Any]


def first_event(record: RunRecord) -> Event:
    return Event((0, 0, 0), "run", {"run_id": record.run_id, "session_id": record.session_id})


def handover_event(record: RunRecord) -> Event:
    return Event(None, "handover", {"run_id": record.run_id})


def events_of(step: Step) -> Iterator[Event]:
    for place, (name, data, *opening) in enumerate(step.events):
        yield Event(OPENING if opening else (step.attempt, step.number, place), name, data)


class Feed:
    """Live events on their way to the one reader in this process. The writer never waits."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._ready = asyncio.Event()
        self._closed = False

    def put(self, events: Iterable[Event] = ()) -> None:
        self._events += events
        self._ready.set()

    def close(self) -> None:
        self._closed = True
        self._ready.set()

    @property
    def drained(self) -> bool:
        return self._closed and not self._events

    async def take(self) -> list[Event]:
        """All that has arrived; nothing when the run only shows that it is alive."""
        await self._ready.wait()
        self._ready.clear()
        events, self._events = self._events, []
        return events
