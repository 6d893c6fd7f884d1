"""An attempt's last write: the run finishes, waits for an answer, or is left for a worker."""

from __future__ import annotations

import logging
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sinan_core.errors import RunError, RunErrorKind, StorageUnavailable
from sinan_core.items import WITHHELD, Item, abridged
from sinan_core.plain_json import as_text, loads_stored, made_plain
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.journal.history import turn_items
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.places import ROOT
from sinan_core.runtime.journal.steps import HandedOver
from sinan_core.runtime.journal.waits import Paused
from sinan_core.runtime.loop.repairs import Repair
from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs.reading import with_current_approvers
from sinan_core.runtime.runs.run_view import run_view, with_failure, with_open_waits
from sinan_core.sdk.failures import TRANSIENT, classify_run_error, log_fields
from sinan_core.stores.head import HeadFields
from sinan_core.stores.hold import LeaseLost
from sinan_core.stores.lease import Lease, Stop
from sinan_core.stores.record import RunRecord
from sinan_core.types.events import STOP_EVENTS, EventData, Reasoning, RunFailed, RunPaused
from sinan_core.types.runs import Run, Status
from sinan_core.types.sessions import Turn, text_in

MAX_JOB_RETRIES = 3

log = logging.getLogger("sinan")


@dataclass(frozen=True)
class Outcome:
    """How an attempt ended."""

    record: RunRecord
    run: Run
    output: Any = None
    """The final output as the agent's own type."""
    error: BaseException | None = None
    resume_in: float | None = None
    """Seconds after which the run needs a worker, if it has not stopped."""
    others_wait: bool = False
    journal: Contents | None = None


@dataclass(frozen=True)
class Finalizer:
    """Stores the end of one attempt."""

    dependencies: Dependencies
    lease: Lease
    journal: Journal
    request: RunRequest
    attempt: Attempt
    announce: bool
    busy_ms: Callable[[], int]

    async def store(self, output: Any, error: BaseException | None, answered: set[str]) -> Outcome:
        """Raises `Answered` instead of pausing if there are more answers than those in `answered`."""
        if isinstance(error, LeaseLost | StorageUnavailable):
            raise error
        if isinstance(error, Paused):
            return await self._pause(answered)
        if isinstance(error, HandedOver):
            return await self._leave(0, answered)
        if error:
            kind, failures = classify_run_error(error), self.lease.record.failures
            log.warning("A run failed", extra={"error_kind": kind.value, **log_fields(error)})
            if self.attempt.job and kind in TRANSIENT and failures < MAX_JOB_RETRIES:
                delay = self.dependencies.settings.retry_seconds * 3**failures * random.uniform(1, 1.25)
                return await self._leave(delay, answered, failed=True)
            if kind is RunErrorKind.OUTPUT_GUARDRAIL_TRIPWIRE:
                self.journal.retract_live()
        return await self._finish(output, error)

    async def give_up(self, error: Exception) -> Outcome:
        """End a run whose proper ending could not be made or stored. Its turn keeps the calls that ran, abridged."""
        log.error("A run could not be ended in the usual way", extra=log_fields(error))
        message = "The result of the run could not be stored. The logs hold the cause under its run id."
        run = with_failure(
            replace(run_view(self.lease.record, "failed", self.journal), reasoning=[], citations=[]),
            RunError(RunErrorKind.UNKNOWN, message),
        )
        items = [abridged(item) for item in turn_items(self._message(error), self.journal, completed=False)]
        await self._end(run, items, [RunFailed(run)], entries=False)
        return self._outcome(run, error=error)

    async def _finish(self, output: Any, error: BaseException | None) -> Outcome:
        text = None if error else as_text(output)
        structured = None if isinstance(output, str) else text
        items = turn_items(self._message(error), self.journal, completed=not error, answer=structured)
        live = self.attempt.live
        if items and live and live.session:
            try:
                await live.session.add_items(items)  # type: ignore[arg-type]
            except Exception as failure:
                error = failure
        run = run_view(self.lease.record, "completed", self.journal)
        if error:
            run = with_failure(run, error)
        else:
            run = replace(run, response=made_plain(loads_stored(structured)) if structured else text)
        reasoning = [Reasoning(run.reasoning)] if run.reasoning else []
        await self._end(run, items, [*reasoning, STOP_EVENTS[run.status](run)])
        return self._outcome(run, output=None if error else output, error=error)

    async def _end(self, run: Run, items: list[Item], events: list[EventData], *, entries: bool = True) -> None:
        record, first = self.lease.record, ROOT.turn(0)
        admitted = first.admitted in self.journal or first.response in self.journal
        blocked = run.error_kind is RunErrorKind.INPUT_GUARDRAIL_TRIPWIRE
        message = self.request.message if admitted and not blocked else None
        turn = Turn(record.run_id, record.created / 1000, record.caller, run.agent, run.status, message, run.response)
        async with self.journal.last_write(*events, entries=entries) as write:
            stop = Stop(run, write, self.busy_ms(), self.announce)
            await self.dependencies.store.call(self.lease.finish, stop, turn, items, self._repairs())

    async def _pause(self, answered: set[str]) -> Outcome:
        run = self._unfinished("requires_action", answered)
        async with self.journal.last_write(RunPaused(run)) as write:
            stop = Stop(run, write, self.busy_ms(), self.announce)
            await self.dependencies.store.call(self.lease.suspend, stop, math.ceil((run.expires_at or 0) * 1000))
        return self._outcome(run)

    async def _leave(self, delay: float, answered: set[str], *, failed: bool = False) -> Outcome:
        self.journal.retract_live()
        run = self._unfinished("in_progress", answered)
        until = self.dependencies.clock.now_ms() + int(delay * 1000)
        async with self.journal.last_write() as write:
            await self.dependencies.store.call(
                self.lease.suspend, Stop(run, write, self.busy_ms()), until, failed=failed
            )
        return self._outcome(run, resume_in=delay)

    def _unfinished(self, status: Status, answered: set[str]) -> Run:
        run = with_open_waits(run_view(self.lease.record, status, self.journal), self.journal, answered)
        return with_current_approvers(self.dependencies, self.lease.record, run)

    def _message(self, error: BaseException | None) -> str:
        blocked = error and classify_run_error(error) is RunErrorKind.INPUT_GUARDRAIL_TRIPWIRE
        return WITHHELD if blocked else text_in(self.request.message)

    def _repairs(self) -> HeadFields:
        """Have later turns sent in the form that the provider has just taken, without being refused first."""
        repair = max((response.repair for _, response in self.journal.responses()), default=Repair.NONE)
        fields: HeadFields = {}
        if repair >= Repair.PLAIN:
            fields["plain"] = self.lease.head.turns + 1
        if repair >= Repair.BARE:
            fields["bare"] = self.lease.head.turns
        return fields

    def _outcome(
        self, run: Run, output: Any = None, error: BaseException | None = None, resume_in: float | None = None
    ) -> Outcome:
        return Outcome(self.lease.record, run, output, error, resume_in, bool(self.lease.head.waiting), self.journal)
