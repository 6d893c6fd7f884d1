"""An attempt's last write: the run finishes, waits for a decision, or is left for a worker."""

from __future__ import annotations

import json
import logging
import random
from typing import Any

from sinan_core.errors import TRANSIENT, RunErrorKind, classify_run_error, log_fields, safe_message
from sinan_core.refusals import StorageUnavailable
from sinan_core.runtime.guardrails import guardrail_report
from sinan_core.runtime.journal.feed import ENDINGS, Feed
from sinan_core.runtime.journal.journal import of_kind
from sinan_core.runtime.loop.scope import HandedOver, Paused, RunState
from sinan_core.runtime.runs.run_view import WITHHELD, run_view, turn_items
from sinan_core.runtime.tool_calls import as_text
from sinan_core.stores.lease import Lease, LeaseLost
from sinan_core.stores.rows import now_ms

MAX_JOB_RETRIES = 3

log = logging.getLogger("sinan")


def failure_fields(error: BaseException) -> dict[str, Any]:
    report = guardrail_report(error)
    kind = classify_run_error(error).value
    return {"error": safe_message(error), "error_kind": kind, **({"guardrail": report} if report else {})}


class Ending:
    def __init__(self, run: RunState, lease: Lease, feed: Feed, announce: bool) -> None:
        self._run = run
        self._lease = lease
        self._feed = feed
        self._announce = announce
        self.error: BaseException | None = None

    async def store(self, output: Any, error: BaseException | None) -> tuple[dict[str, Any], float | None]:
        """The run as it now stands, and the seconds after which it needs a worker, if it does."""
        run = self._run
        if isinstance(error, LeaseLost | StorageUnavailable):
            raise error
        await run.journal.settle()
        if isinstance(error, Paused):
            return await self._pause(), None
        if isinstance(error, HandedOver):
            return await self._leave(0), 0
        if error:
            log.warning("A run failed", extra={"error_kind": classify_run_error(error).value, **log_fields(error)})
            if run.attempt.job and classify_run_error(error) in TRANSIENT and run.record.failures < MAX_JOB_RETRIES:
                delay = run.providers.settings.retry_seconds * 3**run.record.failures * random.uniform(1, 1.25)
                return await self._leave(delay, failures=run.record.failures + 1), delay
        return await self._finish(output, error), None

    async def _finish(self, output: Any, error: BaseException | None) -> dict[str, Any]:
        run, entries = self._run, self._run.journal.entries
        kind = classify_run_error(error) if error else None
        message = WITHHELD if kind is RunErrorKind.INPUT_GUARDRAIL_TRIPWIRE else run.request.message
        answer = None if error or isinstance(output, str) else as_text(output)
        items = turn_items(message, entries, completed=not error, answer=answer)
        if items and run.live.session:
            try:
                await run.live.session.add_items(items)  # type: ignore[arg-type]
            except Exception as failure:
                error, kind = failure, RunErrorKind.UNKNOWN
        self.error = error
        if error:
            status = "cancelled" if kind is RunErrorKind.CANCELLED else "failed"
            view = run_view(run.record, status, entries, **failure_fields(error))
        else:
            view = run_view(run.record, "completed", entries, response=json.loads(answer) if answer else output)
        if "reasoning" in view:
            run.journal.emit("reasoning", {"summary": view["reasoning"]})
        due = self._soon() if self._announce else None
        await self._write(self._lease.finish, view, items, view["agent"], due=due, unannounced=self._announce)
        return view

    async def _pause(self) -> dict[str, Any]:
        run, entries = self._run, self._run.journal.entries
        asks = [
            ask
            for place, ask in of_kind(entries, "ask")
            if ask["id"] not in run.record.decisions and f"result:{place}" not in entries
        ]
        until = now_ms() + int(run.builder.catalog.limits.approval_hours * 3_600_000)
        until = min(until, (run.record.expires or until) * 1000)
        approvals = [
            {name: ask[name] for name in ("id", "tool", "arguments", "approvers") if name != "approvers" or ask[name]}
            for ask in asks
        ]
        view = run_view(run.record, "requires_action", entries, approvals=approvals, expires_at=until / 1000)
        approvers = sorted({*run.record.approvers, *(name for ask in asks for name in ask["approvers"])})
        due = min(self._soon(), until) if self._announce else until
        await self._write(self._lease.suspend, view, until, due=due, unannounced=self._announce, approvers=approvers)
        return view

    async def _leave(self, delay: float, **changes: Any) -> dict[str, Any]:
        self._run.retract_partial_text()
        view = run_view(self._run.record, "in_progress", self._run.journal.entries)
        until = now_ms() + int(delay * 1000)
        await self._write(self._lease.suspend, view, until, due=until, **changes)
        return view

    async def _write(self, write: Any, view: dict[str, Any], *args: Any, **changes: Any) -> None:
        run = self._run
        if name := ENDINGS.get(view["status"]):
            run.journal.emit(name, view)
        step, events = run.journal.take()
        await run.store.call(write, step, view, *args, status=view["status"], busy_ms=run.busy_ms(), **changes)
        self._feed.put(events)

    def _soon(self) -> int:
        return now_ms() + int(self._lease.hold.seconds * 1000)
