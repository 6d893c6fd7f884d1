"""The sweep: looking after runs whose process died, whose wait has lapsed, or whose event was never published."""

from __future__ import annotations

import logging

from sinan_core.runtime.deadline import Deadline
from sinan_core.runtime.runs.reading import current_view
from sinan_core.runtime.runs.runtime import Runtime
from sinan_core.sdk.failures import log_fields
from sinan_core.stores.head import SessionKey

log = logging.getLogger("sinan")


async def sweep(runtime: Runtime, deadline: Deadline) -> None:
    """A run that cannot be looked after is skipped, so that it holds up no other."""
    store = runtime.store
    overdue = store.runs.overdue()
    woken: set[SessionKey] = set()
    while not deadline.near and (pk := await store.call(next, overdue, None)):
        try:
            await _look_after(runtime, pk, woken)
        except Exception as error:
            log.error("The sweep skipped a run", extra={"pk": pk, **log_fields(error)})
            if runtime.host:
                runtime.host.report_skipped()


async def _look_after(runtime: Runtime, pk: str, woken: set[SessionKey]) -> None:
    if not (record := await runtime.store.call(runtime.store.runs.at, pk)):
        return
    if record.unannounced and not record.running:
        await runtime.announce(record, await current_view(runtime, record))
    if not record.ended and record.session not in woken:
        woken.add(record.session)
        await runtime.revive(record)
