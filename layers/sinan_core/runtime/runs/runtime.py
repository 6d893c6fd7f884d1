"""Starting runs and carrying them on. Every door goes through here."""

from __future__ import annotations

import asyncio
import logging
import secrets
from collections.abc import Awaitable
from contextvars import ContextVar
from typing import Any, Protocol

from sinan_core.errors import log_fields
from sinan_core.refusals import NotFound, Refusal, SessionBusy
from sinan_core.runtime.builder import Builder
from sinan_core.runtime.journal.feed import BEFORE_ALL, EventId
from sinan_core.runtime.loop.binding import may_use
from sinan_core.runtime.providers import Providers
from sinan_core.runtime.runs.execution import Execution, Outcome
from sinan_core.runtime.runs.handles import FollowedRun, LiveRun, RunHandle, current_view
from sinan_core.runtime.runs.request import Attempt, Deadline, RunRequest
from sinan_core.stores.head import Head, SessionKey
from sinan_core.stores.lease import Lease
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import now_ms
from sinan_core.stores.runs import Duplicate
from sinan_core.stores.store import Store

_RECHECK_SECONDS = 5
_RUNNING: set[asyncio.Task[Outcome]] = set()  # the loop holds its tasks only weakly

log = logging.getLogger("sinan")
executing: ContextVar[str | None] = ContextVar("sinan_executing", default=None)
"""The id of the run that the current task works on, for log records."""


class Surroundings(Protocol):
    """What a deployment has and a library user has not."""

    announces: bool

    async def wake(self, session: SessionKey) -> None:
        """Have a worker look at the session."""

    async def announce(self, record: RunRecord, run: dict[str, Any]) -> None:
        """Publish that a run has finished or paused."""

    async def report(self, outcome: Outcome) -> None:
        """Log and measure an attempt."""


class Runtime:
    def __init__(
        self, store: Store, builder: Builder, providers: Providers, surroundings: Surroundings | None = None
    ) -> None:
        self.store = store
        self.builder = builder
        self.providers = providers
        self._surroundings = surroundings
        self.announces = bool(surroundings and surroundings.announces)

    async def start(self, request: RunRequest, attempt: Attempt) -> RunHandle:
        """Begin a run here and now, or follow the one that has its id already. Raises a `Refusal` otherwise."""
        runs, record = self.store.runs, self._record_for(request, attempt)
        cleared = False
        while True:
            try:
                return self.execute(await self.store.call(runs.admit, record, vars(request)), attempt, request)
            except Duplicate as duplicate:
                return self.follow(_same_request(duplicate.record, record), attempt.deadline)
            except SessionBusy:
                head = await self.store.call(runs.head, record.session)
                if cleared or not head.free or not await self._clear(record.session, head, attempt.deadline):
                    raise _busy(head) from None
                cleared = True

    async def submit(self, request: RunRequest) -> dict[str, Any]:
        """Accept a run for a worker. Once it is stored the sweep will find it, even if the wake-up is lost."""
        record = await self.enqueue(request)
        if record.running:
            await self.wake(record.session)
        return await current_view(self.store, record)

    async def enqueue(self, request: RunRequest) -> RunRecord:
        record = self._record_for(request, Attempt())
        try:
            return await self.store.call(self.store.runs.enqueue, record, vars(request))
        except Duplicate as duplicate:
            return _same_request(duplicate.record, record)

    async def work(self, request: RunRequest, deadline: Deadline) -> float | None:
        """Carry out a job, after whatever is ahead of it. Returns the seconds after which to try again, if need be."""
        attempt = Attempt(deadline, stream=True, job=True)
        record = self._record_for(request, attempt)
        try:
            lease = await self.store.call(self.store.runs.admit, record, vars(request))
        except Duplicate as duplicate:
            if duplicate.record.status != "deleted":
                _same_request(duplicate.record, record)
            return await self.drain(duplicate.record.session, deadline)
        except SessionBusy:
            await self.enqueue(request)
            return await self.drain(record.session, deadline, just_queued=True)
        outcome = await self.execute(lease, attempt, request).outcome()
        if outcome.resume_in is None and outcome.others_wait:
            return await self.drain(record.session, deadline)
        return outcome.resume_in

    async def drain(self, session: SessionKey, deadline: Deadline, *, just_queued: bool = False) -> float | None:
        """Carry out the session's current run and then those that wait, in order. Returns as `work` does."""
        while not deadline.near:
            claimed = await self.store.call(self.store.runs.claim, session)
            if isinstance(claimed, Head):
                # A living holder wakes a worker when it finishes, and so does a decision. But a message that has
                # come again may be the one whose worker died, and must then outlast that worker's lease.
                if claimed.free or claimed.paused or (just_queued and claimed.run):
                    return None
                return min(((claimed.until or 0) - now_ms()) / 1000, _RECHECK_SECONDS if claimed.holder else 3600)
            outcome = await self.execute(claimed, Attempt(deadline, stream=True, job=True)).outcome()
            if outcome.resume_in is not None or not outcome.others_wait:
                return outcome.resume_in
        return 0

    def execute(self, lease: Lease, attempt: Attempt, request: RunRequest | None = None) -> LiveRun:
        execution = Execution(self.store, self.builder, self.providers, lease, attempt, self.announces)

        async def run() -> Outcome:
            executing.set(lease.record.run_id)
            outcome = await execution.run(request)
            if not attempt.job and (outcome.resume_in == 0 or (outcome.others_wait and outcome.record.ended)):
                await self.wake(lease.record.session)
            await self.follow_up(outcome)
            return outcome

        task = asyncio.create_task(run())
        _RUNNING.add(task)
        task.add_done_callback(_RUNNING.discard)
        return LiveRun(lease.record, execution, task)

    def follow(self, record: RunRecord, deadline: Deadline, after: EventId = BEFORE_ALL) -> RunHandle:
        return FollowedRun(self.store, record, deadline, self.revive, after)

    async def revive(self, record: RunRecord) -> None:
        """Call a worker if the run is overdue and nothing is working on its session."""
        overdue = not record.ended and (record.due or 0) <= now_ms()
        if overdue and (await self.store.call(self.store.runs.head, record.session)).stalled:
            await self.wake(record.session)

    async def sweep(self, deadline: Deadline) -> None:
        """Look after runs whose process died, whose approval expired, or whose event was never published."""
        due, woken = self.store.runs.due(), set()
        while not deadline.near and (record := await self.store.call(next, due, None)):
            if record.unannounced and not record.running:
                await _logged(self._announce(record, await current_view(self.store, record)))
            if not record.ended and record.session not in woken:
                woken.add(record.session)
                await self.revive(record)

    async def wake(self, session: SessionKey) -> None:
        if self._surroundings:
            await _logged(self._surroundings.wake(session))

    async def follow_up(self, outcome: Outcome) -> None:
        if self._surroundings:
            await _logged(self._surroundings.report(outcome))
            await _logged(self._announce(outcome.record, outcome.run))

    async def _announce(self, record: RunRecord, run: dict[str, Any]) -> None:
        if self._surroundings and record.unannounced and not record.running:
            await self._surroundings.announce(record, run)
            due = None if record.ended else int(run["expires_at"] * 1000)
            await self.store.call(self.store.runs.announced, record, due)

    def _record_for(self, request: RunRequest, attempt: Attempt) -> RunRecord:
        if attempt.live is None:
            definition = self.builder.catalog.agents.get(request.agent)
            if definition is None or not may_use(definition, request.caller):
                raise NotFound("agent")
        return request.record(request.run_id or f"run_{secrets.token_hex(16)}", local=attempt.live is not None)

    async def _clear(self, session: SessionKey, head: Head, deadline: Deadline) -> bool:
        """Finish a run that is in a new turn's way although its process died or its approval expired."""
        current = await self.store.call(self.store.runs.get, session.caller, head.run) if head.run else None
        abandoned = not head.run or head.holder or head.paused or (current and current.local)
        ours = self._surroundings or not current or current.local  # a library has no deployment's catalog
        if head.waiting or not (abandoned and ours):
            await self.wake(session)
            return False
        claimed = await self.store.call(self.store.runs.claim, session, head.run or "")
        if isinstance(claimed, Lease):
            await self.execute(claimed, Attempt(deadline, stream=True)).outcome()
        return True


def _same_request(existing: RunRecord, record: RunRecord) -> RunRecord:
    if existing.status == "deleted":
        raise Refusal("run_deleted", "A run with this id has been carried out, and its session deleted since.")
    if existing.fingerprint != record.fingerprint:
        raise Refusal("idempotency_conflict", "This Idempotency-Key or run_id was used for a different request.")
    return existing


def _busy(head: Head) -> SessionBusy:
    if head.paused:
        return SessionBusy(f"Run {head.run} of this session is waiting for an approval. Decide on it or cancel it.")
    return SessionBusy()


async def _logged(chore: Awaitable[None]) -> None:
    """The run is stored already, and the sweep makes up for a lost wake-up or event."""
    try:
        await chore
    except Exception as error:
        log.error("A follow-up to a run failed", extra=log_fields(error))
