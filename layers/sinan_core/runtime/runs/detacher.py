"""Starting the runs that take over one attempt's detached calls, and keeping those calls' results true."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from sinan_core.catalog.resolved import ResolvedAgent
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.loop.detached_run import agents_of
from sinan_core.runtime.loop.detaching import detached_result, id_of_detached_run
from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs.finalize import Outcome
from sinan_core.stores.journal_rows import JournalWrite
from sinan_core.stores.lease import Lease
from sinan_core.stores.store import Store

Execute = Callable[[Lease, Attempt], Awaitable[Outcome]]
"""Makes an attempt at another run."""

_GRACE_SECONDS = 1
"""For a new run to reach its pause after this one has been stopped. If it does not, the sweep takes it up."""


class Detacher:
    def __init__(self, store: Store, lease: Lease, attempt: Attempt, execute: Execute) -> None:
        self._store = store
        self._lease = lease
        self._attempt = replace(attempt, job=False)
        self._execute = execute
        self._run_ids = set(lease.record.detached)
        self._starts: list[asyncio.Task[bool]] = []
        self._one_at_a_time = asyncio.Lock()  # each start changes this run's record, and would make the others retry

    async def start(self, entry: ResolvedAgent, request: RunRequest, first: JournalWrite, wait_ids: set[str]) -> bool:
        """Take the new run as far as its pause, so that its approval or question is there when this turn ends."""
        if not (request.origin and request.run_id and agents_of(request.origin, entry)):
            return False
        record, store = request.record(request.run_id, local=self._lease.record.local), self._store

        async def start() -> bool:
            async with self._one_at_a_time:
                lease = await store.call(
                    store.detaching.start, self._lease, record, request.to_stored(), first, wait_ids
                )
                if lease is None:
                    return False
                self._run_ids.add(record.run_id)
            await self._execute(lease, self._attempt)
            return True

        self._starts.append(asyncio.create_task(start()))
        return await asyncio.shield(self._starts[-1])

    async def correct_results(self, journal: Journal, request: RunRequest) -> None:
        """Call this before and after a pass. The other runs' records are the truth, which the journal can lag behind.

        A crash or a cancellation may have come just after a start, and a call may have been cancelled since.
        """
        if cut_off := [start for start in self._starts if not start.done()]:
            await asyncio.wait(cut_off, timeout=_GRACE_SECONDS)
        async with self._one_at_a_time:
            if not self._run_ids:
                return
        head = await self._store.call(self._lease.hold.poll)
        still_open = {*head.detached_runs, *head.open_runs}
        for call in list(journal.calls(sub_agents=True)):
            run_id = id_of_detached_run(request.info(self._lease.record, str(call)))
            if run_id in self._run_ids:
                recorded = journal.get(call.result)
                true = detached_result(run_id, self._store.clock.now(), has_ended=run_id not in still_open)
                if recorded is None or recorded.output != true.output:
                    journal.record(call.result, replace(recorded or true, output=true.output))
