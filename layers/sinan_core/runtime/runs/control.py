"""Stopping runs from outside: cancelling one, and deleting a session with all of its runs."""

from __future__ import annotations

from sinan_core.errors import NotFound, SessionBusy
from sinan_core.runtime.deadline import Deadline
from sinan_core.runtime.failures import cancelled
from sinan_core.runtime.request import Attempt
from sinan_core.runtime.runs.finalize import Outcome
from sinan_core.runtime.runs.reading import current_view, find
from sinan_core.runtime.runs.run_view import run_view, with_failure
from sinan_core.runtime.runs.runtime import Runtime
from sinan_core.stores.head import SessionKey
from sinan_core.stores.lease import Lease
from sinan_core.stores.record import RunRecord
from sinan_core.types.runs import Run

_CANCEL_WAIT_SECONDS = 3


async def cancel(runtime: Runtime, record: RunRecord, attempt: Attempt) -> Run:
    """Stop a run and return it. If its process has not answered within a few seconds, it will stop later."""
    store, line, clock = runtime.store, runtime.store.line, runtime.clock
    give_up, asked = clock.now() + _CANCEL_WAIT_SECONDS, False
    while not record.ended and not clock.has_passed(give_up):
        if not record.attempts:
            run = with_failure(run_view(record, "cancelled"), cancelled())
            if ended := await store.call(line.withdraw, record, run, runtime.announces):
                await runtime.follow_up(Outcome(ended, run))
                return run
        asked = asked or await store.call(line.ask_to_cancel, record)
        claimed = await store.call(line.claim, record.session, record.run_id)
        if isinstance(claimed, Lease):
            return await runtime.execute(claimed, attempt).result()
        await clock.sleep(0.1)
        record = await find(store, record.caller, record.run_id)
    return await current_view(runtime, record)


async def delete_session(runtime: Runtime, session: SessionKey, deadline: Deadline) -> None:
    """Cancel the session's runs, last first so that none starts, and delete it."""
    store = runtime.store
    head = await store.call(store.line.head, session)
    for run_id in reversed(head.open_runs):
        if record := await store.call(store.runs.get, session.caller, run_id):
            await cancel(runtime, record, Attempt(deadline))
    if head.open_runs and (await store.call(store.line.head, session)).waiting:
        raise SessionBusy
    if not await store.call(store.sessions.delete, session, seen=head):
        raise NotFound("session")
