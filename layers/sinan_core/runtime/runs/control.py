"""Stopping runs from outside: cancelling one, and deleting a session with all of its runs."""

from __future__ import annotations

from dataclasses import replace

from sinan_core.errors import NotFound, SessionBusy
from sinan_core.runtime.deadline import Deadline
from sinan_core.runtime.failures import cancelled
from sinan_core.runtime.files.run_files import RunFiles
from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.journal.history import OUTCOME_NOTICE, turn_items
from sinan_core.runtime.request import Attempt
from sinan_core.runtime.runs.finalize import Outcome
from sinan_core.runtime.runs.reading import current_view, find, journal_of, stored_request
from sinan_core.runtime.runs.run_view import run_view, turn_of, with_failure
from sinan_core.runtime.runs.runtime import Runtime
from sinan_core.stores.head import SessionKey
from sinan_core.stores.lease import Lease
from sinan_core.stores.record import RunRecord
from sinan_core.stores.turn_rows import EndedTurn
from sinan_core.types.runs import Run

_CANCEL_WAIT_SECONDS = 3


async def cancel(runtime: Runtime, record: RunRecord, attempt: Attempt) -> Run:
    """Stop a run and return it. If its process has not answered within a few seconds, it will stop later."""
    store, line, clock = runtime.store, runtime.store.line, runtime.clock
    give_up, asked_in = clock.now() + _CANCEL_WAIT_SECONDS, None
    while not record.ended and not clock.has_passed(give_up):
        if record.status == "queued" and (withdrawn := await _withdraw(runtime, record)):
            return withdrawn
        if asked_in != record.line and await store.call(line.ask_to_cancel, record):
            asked_in = record.line  # the run of a detached call may yet move to its session's line
        claimed = await store.call(line.claim, record.line, record.run_id)
        if isinstance(claimed, Lease):
            return await runtime.execute(claimed, attempt).result()
        await clock.sleep(0.1)
        record = await find(store, record.owner, record.run_id)
    return await current_view(runtime, record)


async def cancel_all(runtime: Runtime, session: SessionKey, run_ids: list[str], attempt: Attempt) -> None:
    """The last one first, so that none starts when the one before it ends."""
    for run_id in reversed(run_ids):
        if record := await runtime.store.call(runtime.store.runs.get, session.owner, run_id):
            await cancel(runtime, record, attempt)


async def delete_session(runtime: Runtime, session: SessionKey, deadline: Deadline) -> None:
    """Cancel the session's runs, and delete it."""
    store = runtime.store
    head = seen = await store.call(store.line.head, session)
    for _ in range(2):  # a run may detach a call just as it is cancelled
        if not (run_ids := [*head.open_runs, *head.detached_runs]):
            break
        await cancel_all(runtime, session, run_ids, Attempt(deadline))
        head = await store.call(store.line.head, session)
        if not head.detached:
            break
    if head.waiting:
        raise SessionBusy
    if not await store.call(store.sessions.delete, session, seen=seen):
        raise NotFound("session")


async def _withdraw(runtime: Runtime, record: RunRecord) -> Run | None:
    """End a run that waits in line. If it has a detached call's outcome to report, that stays in the history."""
    store = runtime.store
    if record.run_id not in (await store.call(store.line.head, record.session)).queue:
        return None
    journal = await journal_of(store, record) if record.attempts else Contents()
    run = with_failure(run_view(record, "cancelled", journal), cancelled())
    request = await store.call(stored_request, store, record)
    turn = replace(turn_of(record, run, request, None), ended_at=store.clock.now())
    items = turn_items(OUTCOME_NOTICE, journal, completed=False)
    ended = await store.call(store.line.withdraw, record, run, EndedTurn(turn, items), runtime.announces)
    if ended is None:
        return None
    if request:
        await RunFiles(store, record, request, journal).prune(turn.files)
    await runtime.follow_up(Outcome(ended, run, journal=journal))
    return await current_view(runtime, ended)
