"""Ending replayed steps and waits in the order in which they first ended."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable


class ReplayOrder:
    """A body that acts on whichever ends first, as with `as_completed`, then takes the same path again.

    What is not recorded comes after all that is.
    """

    def __init__(self, recorded_places: Iterable[str]) -> None:
        self._positions = {place: position for position, place in enumerate(recorded_places)}
        self._next = 0
        self._waiting: dict[int, asyncio.Event] = {}

    def turn_of(self, place: str) -> asyncio.Event | None:
        """What to wait for, unless it may go ahead."""
        position = self._positions.get(place, len(self._positions))
        return None if position <= self._next else self._waiting.setdefault(position, asyncio.Event())

    def note_ended(self, place: str) -> None:
        if place in self._positions:
            self._go_on_to(self._positions[place] + 1)

    @property
    def holds_back(self) -> bool:
        return bool(self._waiting)

    def skip(self) -> None:
        """For when the body no longer comes to what is next, as after a deploy."""
        self._go_on_to(min(self._waiting))

    def _go_on_to(self, position: int) -> None:
        self._next = max(self._next, position)
        if turn := self._waiting.pop(self._next, None):
            turn.set()
