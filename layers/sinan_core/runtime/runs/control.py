"""Acting on a run that exists: finding it, deciding its approvals, cancelling it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

from sinan_core.refusals import NotFound, Refusal, SessionBusy
from sinan_core.runtime.runs.execution import Outcome, cancelled
from sinan_core.runtime.runs.finalize import failure_fields
from sinan_core.runtime.runs.handles import RunHandle, current_view
from sinan_core.runtime.runs.request import Attempt, Deadline
from sinan_core.runtime.runs.run_view import run_view
from sinan_core.runtime.runs.runtime import Runtime
from sinan_core.stores.head import SessionKey
from sinan_core.stores.lease import Lease
from sinan_core.stores.record import RunRecord

_CANCEL_WAIT_SECONDS = 3


async def find(runtime: Runtime, caller: str, run_id: str) -> RunRecord:
    record = await runtime.store.call(runtime.store.runs.get, caller, run_id)
    if record is None or record.status == "deleted":
        raise NotFound("run")
    return record


async def find_visible(runtime: Runtime, caller: str, run_id: str, approval_id: str | None = None) -> RunRecord:
    """The caller's own run, or one that has asked the caller for a decision."""
    store = runtime.store
    own = await store.call(store.runs.get, caller, run_id)
    if own and own.status != "deleted" and approval_id is None:
        return own
    shared = await store.call(store.runs.shared_with, caller, run_id)
    records = [record for record in (own, *shared) if record and record.status != "deleted"]
    for record in records[1:]:  # owners choose their jobs' ids, so several may share one
        if approval_id in (*record.decisions, *await _pending(runtime, record)):
            return record
    if not records:
        raise NotFound("run")
    return records[0]


async def view_for(runtime: Runtime, caller: str, record: RunRecord) -> dict[str, Any]:
    """An approver sees the calls that are theirs to decide, and nothing of the conversation."""
    view = await current_view(runtime.store, record)
    if caller == record.caller:
        return view
    theirs = [approval for approval in view.get("approvals", ()) if caller in approval.get("approvers", ())]
    waiting = {"approvals": theirs, "expires_at": view["expires_at"]} if theirs else {}
    return run_view(record, record.status, {}, session_id="", **waiting)


async def decide(
    runtime: Runtime, record: RunRecord, decisions: Sequence[Mapping[str, Any]], by: str | None
) -> RunRecord:
    """Store decisions, each at most once. `by` is `None` for the program that owns the run."""
    while True:
        pending = await _pending(runtime, record)
        new: dict[str, dict[str, Any]] = {}
        for decision in decisions:
            earlier = new.get(decision["id"]) or record.decisions.get(decision["id"])
            if earlier and earlier["approve"] != decision["approve"]:
                raise Refusal("already_decided", "This approval has been decided the other way.")
            if not earlier:
                _check_may_decide(record, pending.get(decision["id"]), by)
                new[decision["id"]] = {"approve": decision["approve"], "reason": decision.get("reason"), "by": by}
        if not new:
            return record
        if decided := await runtime.store.call(runtime.store.runs.decide, record, new):
            return decided
        record = await find(runtime, record.caller, record.run_id)


async def carry_on(runtime: Runtime, record: RunRecord, attempt: Attempt) -> RunHandle:
    """Continue a run that has just been decided, unless a worker has got to it first."""
    claimed = await runtime.store.call(runtime.store.runs.claim, record.session, record.run_id)
    if isinstance(claimed, Lease):
        return runtime.execute(claimed, attempt)
    return runtime.follow(record, attempt.deadline)


async def cancel(runtime: Runtime, record: RunRecord, attempt: Attempt) -> dict[str, Any]:
    """Stop a run and return it. If its process has not answered within a few seconds, it will stop later."""
    store, runs = runtime.store, runtime.store.runs
    give_up, asked = time.monotonic() + _CANCEL_WAIT_SECONDS, False
    while not record.ended and time.monotonic() < give_up:
        view = run_view(record, "cancelled", {}, **failure_fields(cancelled()))
        if not record.attempts and (ended := await store.call(runs.withdraw, record, view, runtime.announces)):
            await runtime.follow_up(Outcome(ended, view))
            return view
        asked = asked or await store.call(runs.ask_to_cancel, record)
        claimed = await store.call(runs.claim, record.session, record.run_id)
        if isinstance(claimed, Lease):
            return await runtime.execute(claimed, attempt).result()
        await asyncio.sleep(0.1)
        record = await find(runtime, record.caller, record.run_id)
    return await current_view(store, record)


async def delete_session(runtime: Runtime, session: SessionKey, deadline: Deadline) -> None:
    """Cancel the session's runs, last first so that none starts, and delete it."""
    store = runtime.store
    head = await store.call(store.runs.head, session)
    for run_id in filter(None, [*reversed(head.queue), head.run]):
        await cancel(runtime, await find(runtime, session.caller, run_id), Attempt(deadline))
    if (head.run or head.waiting) and (await store.call(store.runs.head, session)).waiting:
        raise SessionBusy
    if not await store.call(store.sessions.delete, session):
        raise NotFound("session")


async def _pending(runtime: Runtime, record: RunRecord) -> dict[str, dict[str, Any]]:
    view = await current_view(runtime.store, record)
    in_time = view.get("expires_at", 0) > time.time()
    return {approval["id"]: approval for approval in view.get("approvals", ()) if in_time}


def _check_may_decide(record: RunRecord, approval: dict[str, Any] | None, by: str | None) -> None:
    if approval is None and record.status == "requires_action":
        raise NotFound("pending_approval")
    if approval is None:
        raise Refusal("not_awaiting_approval", f"The run is {record.status}, and is not waiting for this decision.")
    if by is not None and by not in approval.get("approvers", [record.caller]):
        raise Refusal("forbidden", "This approval is not yours to decide.")
