"""Deciding on a run's approvals, and what an approver may see of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sinan_core.errors import NotFound, Refusal
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.runs.reading import current_view, find
from sinan_core.runtime.runs.run_view import run_view
from sinan_core.stores.record import Answer, RunRecord
from sinan_core.text import clean_text
from sinan_core.types.runs import Approval, Decision, Run


async def find_visible(
    dependencies: Dependencies, caller: str, run_id: str, approval_id: str | None = None
) -> RunRecord:
    """The caller's own run, or one that asks or has asked the caller for a decision."""
    store = dependencies.store
    own = await store.call(store.runs.get, caller, run_id)
    if own and (approval_id is None or await _has_approval(dependencies, own, approval_id)):
        return own
    others = await store.call(store.runs.that_waited, run_id, caller)
    if not others and any(caller in tool.approvers for tool in dependencies.catalog.tools.values()):
        others = await store.call(store.runs.open_in_format_1, run_id)
    visible = [record for record in others if await _is_asked(dependencies, record, caller)]
    for record in visible if approval_id else ():  # owners choose their jobs' ids, so several may share one
        if await _has_approval(dependencies, record, approval_id):
            return record
    if not (own or visible):
        raise NotFound("run")
    return own or visible[0]


async def view_for(dependencies: Dependencies, caller: str, record: RunRecord) -> Run:
    """An approver sees the calls that are theirs to decide, and nothing of the conversation."""
    run = await current_view(dependencies, record)
    if caller == record.caller:
        return run
    theirs = [approval for approval in run.approvals if caller in approval.approvers]
    return replace(
        run_view(record, run.status), session_id="", approvals=theirs, expires_at=run.expires_at if theirs else None
    )


async def decide(
    dependencies: Dependencies, record: RunRecord, decisions: Sequence[Decision], by: str | None
) -> RunRecord:
    """Store decisions, each at most once, also while the run is busy with other calls.

    `by` is `None` for the program that owns the run.
    """
    store = dependencies.store
    while True:
        run = await current_view(dependencies, record)
        pending = {} if store.clock.has_passed(run.expires_at) else {each.id: each for each in run.approvals}
        answers = await store.call(store.runs.answers, record)
        known = len(answers)
        for decision in decisions:
            if earlier := answers.get(decision.id):
                if earlier.value["approve"] != decision.approve:
                    raise Refusal("already_decided", "This approval has been decided the other way.")
            else:
                _check_may_decide(record, pending.get(decision.id), by)
                reason = decision.reason and clean_text(decision.reason)
                answers[decision.id] = Answer({"approve": decision.approve}, reason, by, store.clock.now())
        if len(answers) == known:
            return record
        if decided := await store.call(store.runs.answer, record, answers):
            return decided
        record = await find(store, record.caller, record.run_id)


async def _is_asked(dependencies: Dependencies, record: RunRecord, caller: str) -> bool:
    return caller in record.approvers or bool((await view_for(dependencies, caller, record)).approvals)


async def _has_approval(dependencies: Dependencies, record: RunRecord, approval_id: str | None) -> bool:
    store = dependencies.store
    if approval_id in await store.call(store.runs.answers, record):
        return True
    return any(approval.id == approval_id for approval in (await current_view(dependencies, record)).approvals)


def _check_may_decide(record: RunRecord, approval: Approval | None, by: str | None) -> None:
    if approval is None and record.status == "requires_action":
        raise NotFound("pending_approval")
    if approval is None:
        raise Refusal("not_awaiting_approval", f"The run is {record.status}, and is not waiting for this decision.")
    if by is not None and by not in (approval.approvers or [record.caller]):
        raise Refusal("forbidden", "This approval is not yours to decide.")
