"""The approvals that somebody may decide on, across all runs."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator, Sequence
from itertools import islice

from sinan_core.errors import StorageUnavailable, UnreadableRecord
from sinan_core.runtime.approvers import may_decide
from sinan_core.runtime.runs.reading import current_view, with_current_approvers
from sinan_core.runtime.runs.viewer import Viewer
from sinan_core.sdk.failures import log_fields
from sinan_core.stores.inbox import EVERYTHING, Listed, name_list, owner_list, tenant_list
from sinan_core.stores.store import Store
from sinan_core.types.runs import ApprovalRequest

_MOST_LOOKED_AT = 2000
"""For one page. Lists hold others' approvals too, so a page can be short and still have a next."""

log = logging.getLogger("sinan")


async def remove_from_inbox(store: Store, approvals: Sequence[Listed]) -> None:
    """What this fails to remove goes when an inbox is next read, or expires."""
    try:
        await store.call(store.inbox.remove, approvals)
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
    tenant = [tenant_list(identity.tenant)] if identity.roles and identity.tenant is not None else []
    return [owner_list(identity.owner), name_list(identity.name), *tenant]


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
        await remove_from_inbox(store, [listed])
        return None
    approval = next((each for each in run.approvals if each.id == approval_id), None)
    if approval is None:  # its run is about to pause
        return None
    requester = record.identity
    return ApprovalRequest(**vars(approval), run_id=record.run_id, requester=requester.name, tenant=requester.tenant)
