"""A run's record of what it has done, from which any process can carry it on.

Resuming runs the SDK's loop from the start, while recorded model responses and tool results stand in for the
real calls. Entries are plain JSON in the provider's item format, keyed `kind:place`:

    model:P    a model response        call:P.N    its Nth tool call has begun    ask:P.N    it needs approval
    state:S    capabilities' state     result:P.N  its result                     usage:*    billed, not kept

`P` is the response's number, after the place of the call that started its sub-agent (`S`): `0.1/2`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any

from sinan_core.runtime.journal.feed import OPENING, Event, Feed
from sinan_core.stores.lease import Lease, LeaseLost, Step
from sinan_core.stores.spending import Spend
from sinan_core.stores.store import Store

Entry = dict[str, Any]


def of_kind(entries: dict[str, Entry], kind: str) -> Iterator[tuple[str, Entry]]:
    """Each entry of one kind with its place, in the order recorded."""
    prefix = f"{kind}:"
    return ((key.removeprefix(prefix), entry) for key, entry in entries.items() if key.startswith(prefix))


class Journal:
    def __init__(self, store: Store, lease: Lease, steps: list[Step], feed: Feed) -> None:
        self._store = store
        self._lease = lease
        self._feed = feed
        self.entries: dict[str, Entry] = {key: entry for step in steps for key, entry in step.entries.items()}
        self._step = Step(steps[-1].number + 1 if steps else 0, lease.record.attempts)
        self._held: list[Event] = []
        self._must_save = False
        self._lock = asyncio.Lock()
        self._broken: Exception | None = None

    def record(self, key: str, entry: Entry, *, urgent: bool = True) -> None:
        """Add an entry to the next write. One that is not urgent never causes a write by itself."""
        self.entries[key] = self._step.entries[key] = entry
        self._must_save |= urgent

    def charge(self, spend: Spend) -> None:
        self._step.spend = spend.plus(self._step.spend or Spend())

    def open(self, agent: str) -> None:
        if "opened" not in self.entries:
            self.record("opened", {"agent": agent}, urgent=False)
            self._step.events.append(("agent_updated", {"agent": agent}, True))
            self._feed.put([Event(OPENING, "agent_updated", {"agent": agent})])

    def emit(self, name: str, data: dict[str, Any], *, live: bool = False) -> None:
        """Readers get an event once it is stored, unless it is `live`: a `restart` can take those back."""
        step = self._step
        event = Event((step.attempt, step.number, len(step.events)), name, data)
        step.events.append((name, data))
        if live and not self._held:
            self._feed.put([event])
        else:
            self._held.append(event)

    async def save(self, *, events_too: bool = False) -> None:
        """Return once everything recorded is stored. Concurrent callers share one write."""
        if self._must_save or self._lock.locked() or (events_too and self._step.events):
            await asyncio.shield(self._save(events_too))
        if self._broken:
            raise self._broken

    async def settle(self) -> None:
        """Wait for a write in flight and allow no more, so that a tool which outlives the attempt records nothing."""
        async with self._lock:
            if self._broken:
                raise self._broken
            self._broken = LeaseLost()

    def take(self) -> tuple[Step, list[Event]]:
        """What is not yet stored, and the events to publish once it is."""
        step, held = self._step, self._held[:]
        self._step, self._must_save = Step(step.number + 1, step.attempt), False
        return step, held

    async def _save(self, events_too: bool) -> None:
        async with self._lock:
            if self._broken or not (self._must_save or (events_too and self._step.events)):
                return
            step, held = self.take()
            try:
                await self._store.call(self._lease.append, step)
            except Exception as error:
                self._broken = error
            else:
                del self._held[: len(held)]
                self._feed.put(held)
