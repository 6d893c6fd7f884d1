"""The approvals that somebody may decide on, across all runs."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator, Sequence
from itertools import islice

from sinan_core.errors import StorageUnavailable, UnreadableRecord
from sinan_core.runtime.approvers import is_a_name, may_decide
from sinan_core.runtime.runs.reading import current_view, with_current_approvers
from sinan_core.runtime.runs.viewer import Viewer
from sinan_core.runtime.tool_calls import MAX_APPROVERS
from sinan_core.sdk.failures import log_fields
from sinan_core.stores.inbox import EVERYTHING, Listed, position_of
from sinan_core.stores.record import RunRecord
from sinan_core.stores.store import Store
from sinan_core.types.runs import Approval, ApprovalRequest

_MOST_LOOKED_AT = 2000
"""For one page. Lists hold others' approvals too, so a page can be short and still have a next."""

log = logging.getLogger("sinan")


def add_to_inbox(store: Store, record: RunRecord, approvals: Sequence[Approval]) -> None:
    """Who may decide can change with the catalog, so the lists go by whose run it is. It blocks."""
    for approval in approvals:
        names = [name for name in approval.approvers if is_a_name(name)][:MAX_APPROVERS]
        tenant = [] if record.identity.tenant is None else [f"tenant:{record.identity.tenant}"]
        store.inbox.add(record, approval, {f"owner:{record.owner}", *tenant, *(f"name:{name}" for name in names)})


def remove_from_inbox(store: Store, record: RunRecord, approvals: Sequence[Approval]) -> None:
    """It blocks. What it fails to remove goes when an inbox is read, or expires."""
    try:
        for approval in approvals:
            store.inbox.remove(position_of(record, approval))
    except StorageUnavailable as error:
        log.warning("An approval that has ended is still listed", extra=log_fields(error))


async def read_inbox(viewer: Viewer, limit: int, cursor: str | None) -> tuple[list[ApprovalRequest], str | None]:
    """Those of the oldest runs first, and the cursor of the next page if there may be one."""
    store, found, looked_at = viewer.dependencies.store, list[ApprovalRequest](), 0
    listed = await store.call(store.inbox.after, _lists_of(viewer), cursor or "")
    while len(found) < limit and looked_at < _MOST_LOOKED_AT:
        batch = await store.call(_take, listed, limit - len(found))
        if not batch:
            return found, None
        theirs = [each for each in batch if _is_theirs(viewer, each)]
        found += filter(None, await asyncio.gather(*(_if_open(viewer, each) for each in theirs)))
        looked_at, cursor = looked_at + len(batch), batch[-1].position
    return found, cursor if await store.call(_take, listed, 1) else None


def _lists_of(viewer: Viewer) -> list[str]:
    identity = viewer.identity
    if identity.name in viewer.dependencies.catalog.approvers or (identity.roles and identity.tenant is None):
        return [EVERYTHING]
    tenant = [f"tenant:{identity.tenant}"] if identity.roles else []
    return [f"owner:{identity.owner}", f"name:{identity.name}", *tenant]


def _take(listed: Iterator[Listed], number: int) -> list[Listed]:
    return list(islice(listed, number))


def _is_theirs(viewer: Viewer, listed: Listed) -> bool:
    approval = with_current_approvers(viewer.dependencies, listed.entry_agent, listed.requester, listed.approval)
    return may_decide(viewer.standing_for(listed.requester), approval.approvers)


async def _if_open(viewer: Viewer, listed: Listed) -> ApprovalRequest | None:
    store, approval_id = viewer.dependencies.store, listed.approval.id
    try:
        record = await store.call(store.runs.at, listed.run_pk)
        run = record and await current_view(viewer.dependencies, record)
    except UnreadableRecord as error:  # it must not close the inbox to all the others
        log.error("An inbox left out a run", extra={"pk": listed.run_pk, **log_fields(error)})
        return None
    if not (record and run) or record.ended or any(each.id == approval_id for each in run.decisions):
        await store.call(store.inbox.remove, listed.position)
        return None
    approval = next((each for each in run.approvals if each.id == approval_id), None)
    if approval is None:  # its run is about to pause
        return None
    requester = record.identity
    return ApprovalRequest(**vars(approval), run_id=record.run_id, requester=requester.name, tenant=requester.tenant)
