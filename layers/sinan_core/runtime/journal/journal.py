"""A run's record of what it has done, from which any process can carry it on.

Carrying a run on starts the SDK's loop from the beginning, while recorded entries stand in for the real calls.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from sinan_core.plain_json import dumps
from sinan_core.runtime.journal.codec import decode, encode
from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.journal.entries import Entry, Opened, Timed
from sinan_core.runtime.journal.feed import Feed
from sinan_core.runtime.journal.places import OPENED, E, Key
from sinan_core.stores.hold import LeaseLost
from sinan_core.stores.journal_rows import JournalWrite
from sinan_core.stores.lease import Lease
from sinan_core.stores.spending import Reservation, Spend
from sinan_core.stores.store import Store
from sinan_core.types.events import OPENING, AgentUpdated, EventData, Restart, RunEvent, TextDelta

_WEEK = 7 * 86_400
_FEWEST_ROWS_SPARED = 12
_CHARS_FOR_A_ROW_SPARED = 8000
"""So what is written again grows only in step with the number of rows, however large the entries are."""


class Journal(Contents):
    """Gathers entries and events, and stores them in numbered writes. Once a write has failed, all later ones do."""

    def __init__(
        self, store: Store, lease: Lease, feed: Feed, entries: dict[Key[Any], Entry] | None = None, writes: int = 0
    ) -> None:
        super().__init__(entries)
        self.inherited = Contents(entries)
        """What earlier attempts recorded."""
        self._store = store
        self._lease = lease
        self._feed = feed
        self._next = JournalWrite(writes, lease.record.attempts)
        self._held: list[RunEvent] = []
        self._must_save = False
        self._unsettled = lease.took_over  # the last holder may have streamed more than it stored
        self._live_text: list[str] = []
        self._lock = asyncio.Lock()
        self._broken: Exception | None = None

    @classmethod
    async def load(cls, store: Store, lease: Lease, feed: Feed) -> Journal:
        """The journal of a run that earlier attempts may have worked on."""
        writes = await store.call(lease.journal)
        paused_until = 0.0
        if any(write.format == 1 for write in writes):
            stopped = await store.call(store.runs.result, lease.record)
            paused_until = (stopped and stopped.expires_at) or store.clock.now() + _WEEK
        return cls(store, lease, feed, decode(writes, paused_until), writes[-1].number + 1 if writes else 0)

    def record(self, key: Key[E], entry: E) -> None:
        """Add an entry to the next write."""
        self._entries[key] = entry
        name, data = encode(key, entry)
        self._next.entries[name] = data
        self._must_save |= entry.urgent

    def note_time(self, timed: Timed) -> None:
        self.record(Key(Timed, f"t{len(self._entries)}"), timed)

    def charge(self, account: str, spend: Spend) -> None:
        """Add to an account's spending with the next write."""
        self._next.spend[account] = spend.plus(self._next.spend.get(account, Spend()))
        self._must_save = True

    def release(self, reservation: Reservation) -> None:
        """Give up a reservation with the next write, and so not before the call's real cost is charged."""
        self._next.released |= {reservation}
        self._must_save = True

    def announce_agent(self, agent: str) -> None:
        """Tell readers who has the conversation, unless an earlier attempt has."""
        if (opened := self.get(OPENED)) and opened.agent != agent:  # it has changed hands during a detached call
            self.record(OPENED, Opened(agent))
            self.emit(AgentUpdated(agent))
        elif not opened:
            self.record(OPENED, Opened(agent))
            self._next.events.append(opening := RunEvent(OPENING, AgentUpdated(agent)))
            self._feed.put([opening])

    def emit(self, data: EventData) -> None:
        """Readers get this event once it is stored."""
        self._held.append(self._add_event(data))

    def emit_live(self, data: EventData) -> None:
        """Readers get this piece of a response at once. Until `settle_live`, a restart can take it back."""
        self._unsettled = True
        if isinstance(data, TextDelta):
            self._live_text.append(data.delta)
        event = self._add_event(data)
        if self._held:
            self._held.append(event)
        else:
            self._feed.put([event])

    @property
    def live_text(self) -> str:
        """What readers have been sent in this attempt of a response that is not recorded."""
        return "".join(self._live_text)

    def settle_live(self) -> None:
        self._unsettled, self._live_text = False, []

    def retract_live(self) -> None:
        """Have readers drop the pieces of a response that will not be recorded."""
        if self._unsettled:
            self.emit_live(Restart())
            self.settle_live()

    async def save(self, *, events_too: bool = False) -> None:
        """Return once everything urgent is stored. Concurrent callers share one write."""
        if self._lock.locked() or self._has_news(events_too):
            await asyncio.shield(self._save(events_too))
        if self._broken:
            raise self._broken

    @asynccontextmanager
    async def last_write(self, *events: EventData, entries: bool = True) -> AsyncIterator[JournalWrite]:
        """All that is not yet stored, and these events, for the transaction that ends the attempt.

        If the block succeeds, readers get the events and nothing more can be recorded, not even by a tool that outlives
        the attempt. If it fails, the journal is as it was. Without `entries`, the write has these events alone.
        """
        async with self._lock:
            if isinstance(self._broken, LeaseLost) or (self._broken and entries):
                raise self._broken
            pending = self._next
            write = replace(pending, entries=dict(pending.entries), events=[*pending.events])
            held = [*self._held]
            if not entries:
                write.entries = {}
            for data in events:
                held.append(RunEvent(write.next_event_id(), data))
                write.events.append(held[-1])
            yield write
            self._broken = LeaseLost()
            self._feed.put(held)

    def repeat_all_if_worthwhile(self, write: JournalWrite) -> None:
        """Have a pause's write hold every entry, or a run that waits often would read ever more rows at each wake."""
        rows_spared = write.number - self._lease.record.replay_from
        if rows_spared >= _FEWEST_ROWS_SPARED:
            entries = dict(encode(*each) for each in self._entries.items())
            if len(dumps(entries)) <= rows_spared * _CHARS_FOR_A_ROW_SPARED:
                write.entries, write.has_all_entries = entries, True

    def _add_event(self, data: EventData) -> RunEvent:
        event = RunEvent(self._next.next_event_id(), data)
        self._next.events.append(event)
        return event

    def _has_news(self, events_too: bool) -> bool:
        return self._must_save or (events_too and bool(self._next.events))

    async def _save(self, events_too: bool) -> None:
        async with self._lock:
            if self._broken or not self._has_news(events_too):
                return
            write, held = self._next, len(self._held)
            self._next, self._must_save = JournalWrite(write.number + 1, write.attempt), False
            try:
                await self._store.call(self._lease.append, write)
            except Exception as error:
                self._broken = error
                self._next, self._held = JournalWrite(write.number, write.attempt), []
            else:
                self._feed.put(self._held[:held])
                del self._held[:held]
