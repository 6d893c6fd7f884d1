"""Events on their way from a run to its reader in the same process."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable

from sinan_core.types.events import RunEvent


class Feed:
    """It has one reader. The writer never waits."""

    def __init__(self) -> None:
        self._events: list[RunEvent] = []
        self._ready = asyncio.Event()
        self._closed = False

    def put(self, events: Iterable[RunEvent] = ()) -> None:
        self._events += events
        self._ready.set()

    def close(self) -> None:
        self._closed = True
        self._ready.set()

    @property
    def drained(self) -> bool:
        return self._closed and not self._events

    async def take(self) -> list[RunEvent]:
        """All that has arrived; nothing when the run only shows that it is alive."""
        await self._ready.wait()
        self._ready.clear()
        events, self._events = self._events, []
        return events
