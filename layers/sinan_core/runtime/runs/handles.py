"""A door's view of a run, the same whether this process is executing it or only following its records."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol

from sinan_core.refusals import NotFound
from sinan_core.runtime.journal.feed import BEFORE_ALL, Event, EventId, events_of, first_event, handover_event
from sinan_core.runtime.runs.execution import Execution, Outcome
from sinan_core.runtime.runs.request import Deadline
from sinan_core.runtime.runs.run_view import run_view
from sinan_core.stores.record import RunRecord
from sinan_core.stores.store import Store

POLL_SECONDS = 0.25


class RunHandle(Protocol):
    record: RunRecord

    def batches(self) -> AsyncIterator[list[Event]]:
        """Events as they come, to the last. An empty batch only says that the run is still going."""

    async def result(self) -> dict[str, Any]:
        """The run, once it has stopped or this invocation can wait no longer."""


class LiveRun:
    """Goes on to its end whether or not anybody reads it."""

    def __init__(self, record: RunRecord, execution: Execution, task: asyncio.Task[Outcome]) -> None:
        self.record = record
        self.cancel = execution.cancel
        self._feed = execution.feed
        self._task = task
        task.add_done_callback(lambda _: self._feed.close())

    async def batches(self) -> AsyncIterator[list[Event]]:
        first = first_event(self.record)
        yield [first if self.record.attempts == 1 else first._replace(id=None)]  # never send a reader backwards
        while not self._feed.drained:
            yield await self._feed.take()
        if (await self.outcome()).resume_in is not None:
            yield [handover_event(self.record)]

    async def outcome(self) -> Outcome:
        return await asyncio.shield(self._task)

    async def result(self) -> dict[str, Any]:
        return (await self.outcome()).run


async def current_view(store: Store, record: RunRecord) -> dict[str, Any]:
    view = await store.call(store.runs.result, record) or run_view(record, record.status, {})
    if record.running:  # the stored view is the one from when it last stopped
        view = {name: value for name, value in view.items() if name not in ("approvals", "expires_at")}
    return {**view, "status": record.status}


class FollowedRun:
    def __init__(
        self,
        store: Store,
        record: RunRecord,
        deadline: Deadline,
        revive: Callable[[RunRecord], Awaitable[None]],
        after: EventId = BEFORE_ALL,
    ) -> None:
        self.record = record
        self._store = store
        self._deadline = deadline
        self._revive = revive
        self._after = after
        self._checked = 0.0

    async def batches(self) -> AsyncIterator[list[Event]]:
        # A live reader's last event may belong to a step after the one that a successor goes on from.
        number = max(self._after[1] - 1, 0)
        events = [first_event(self.record)]
        while True:
            steps = await self._store.call(self._store.runs.steps, self.record, number)
            number = steps[-1].number + 1 if steps else number
            events += [event for step in steps for event in events_of(step)]
            if self.record.ended and not self.record.attempts:  # cancelled before it started
                events.append(Event((1, 0, 0), "error", await current_view(self._store, self.record)))
            yield [event for event in events if event.id and event.id > self._after]
            events = []
            if not self.record.running:  # read before the steps, so they were all there
                return
            if not await self._wait():
                yield [handover_event(self.record)]
                return

    async def result(self) -> dict[str, Any]:
        while self.record.running and await self._wait():
            pass
        return await current_view(self._store, self.record)

    async def _wait(self) -> bool:
        if time.time() + POLL_SECONDS >= self._deadline.last_work:
            return False
        if time.monotonic() - self._checked >= min(self._store.runs.lease_seconds, 5):
            self._checked = time.monotonic()
            await self._revive(self.record)
        await asyncio.sleep(POLL_SECONDS)
        record = await self._store.call(self._store.runs.get, self.record.caller, self.record.run_id)
        if record is None or record.status == "deleted":
            raise NotFound("run")
        self.record = record
        return True
