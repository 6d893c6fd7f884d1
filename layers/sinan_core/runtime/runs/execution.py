"""One attempt at a run, from taking its lease to letting go of it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from agents import Agent, get_current_trace
from agents.tracing import get_trace_provider

from sinan_core.errors import RunError, RunErrorKind, log_fields
from sinan_core.refusals import StorageUnavailable
from sinan_core.runtime.budgets import record_foreign_usage
from sinan_core.runtime.builder import Builder
from sinan_core.runtime.guardrails import call_user_code
from sinan_core.runtime.identity import acting_as
from sinan_core.runtime.journal.feed import Feed
from sinan_core.runtime.journal.journal import Entry, Journal
from sinan_core.runtime.loop.binding import reachable
from sinan_core.runtime.loop.conversation import Conversation, handoff_graph
from sinan_core.runtime.loop.scope import HandedOver, RunState, catalog_changed
from sinan_core.runtime.loop.window import weight
from sinan_core.runtime.providers import Providers
from sinan_core.runtime.runs.finalize import Ending
from sinan_core.runtime.runs.request import Attempt, RunRequest
from sinan_core.runtime.runs.run_view import run_view
from sinan_core.stores.history import Turn, as_lines
from sinan_core.stores.lease import Lease, LeaseLost
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import expired
from sinan_core.stores.store import Store

MAX_ATTEMPTS = 200
MAX_CRASHES = 10
TICK_SECONDS = 0.5
"""How often a run stores its events and looks for a cancellation."""
_TOOL_GRACE_SECONDS = 0.4

log = logging.getLogger("sinan")


def cancelled() -> RunError:
    return RunError(RunErrorKind.CANCELLED, "The run was cancelled.")


@dataclass
class Outcome:
    record: RunRecord
    run: dict[str, Any]
    output: Any = None
    """The final output as the agent's own type."""
    error: BaseException | None = None
    resume_in: float | None = None
    """Seconds after which the run needs a worker, if it has not stopped."""
    others_wait: bool = False
    entries: dict[str, Entry] = field(default_factory=dict)


class Execution:
    def __init__(
        self, store: Store, builder: Builder, providers: Providers, lease: Lease, attempt: Attempt, announce: bool
    ) -> None:
        self._store = store
        self._builder = builder
        self._providers = providers
        self._lease = lease
        self._attempt = attempt
        self._announce = announce
        self._started = time.monotonic()
        self._interrupt: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self.feed = Feed()

    def cancel(self) -> None:
        self._halt(cancelled())

    async def run(self, request: RunRequest | None = None) -> Outcome:
        """`request` is given for a run that has just been admitted, and so has nothing stored to read."""
        store, lease, entries = self._store, self._lease, {}
        try:
            steps = [] if request else await store.call(lease.steps)
            journal = Journal(store, lease, steps, self.feed)
            entries = journal.entries
            overdue = expired(lease.record.expires)
            stored = request or (RunRequest("", "", "") if overdue else RunRequest(**await store.call(lease.request)))
            run = RunState(
                lease.record, stored, self._attempt, journal, store, self._builder, self._providers, self._started
            )
            output, error = await self._supervise(run, fresh=bool(request and not request.session_id))
            record_foreign_usage(run)
            ending = Ending(run, lease, self.feed, self._announce)
            view, resume_in = await ending.store(output, error)
        except (LeaseLost, StorageUnavailable) as lost:
            log.warning("Left a run to be picked up elsewhere", extra=log_fields(lost))
            view = run_view(lease.record, "in_progress", entries)
            return Outcome(lease.record, view, error=lost, resume_in=lease.hold.seconds)
        return Outcome(lease.record, view, output, ending.error, resume_in, bool(lease.head.waiting), entries)

    async def _supervise(self, run: RunState, fresh: bool) -> tuple[Any, BaseException | None]:
        """Run the agents, while keeping the lease and watching for the deadline and for a cancellation."""
        work = asyncio.create_task(self._work(run, fresh))
        watch = asyncio.create_task(self._watch(run))
        left = self._attempt.deadline.last_work - time.time()
        try:
            await _first([work, self._interrupt], None if left == float("inf") else max(left, 0))
            if work.done():
                return (None, error) if (error := _error_of(work)) else (work.result(), None)
            run.halt = self._interrupt.result() if self._interrupt.done() else HandedOver()
            if run.tools_running and self._interrupt.done():
                await _first([work], _TOOL_GRACE_SECONDS)  # a result is worth more than an unknown outcome
            work.cancel()
            await _first([work], 0.1)
            return None, run.halt
        finally:
            watch.cancel()
            work.cancel()
            work.add_done_callback(_error_of)
            await run.connections.aclose()

    async def _watch(self, run: RunState) -> None:
        hold = self._lease.hold
        tick = min(TICK_SECONDS, hold.seconds / 3)

        async def every_tick(action: Callable[[], Any]) -> None:
            try:
                while True:
                    await asyncio.sleep(tick)
                    await action()
            except (LeaseLost, StorageUnavailable) as error:
                self._halt(error)

        async def keep() -> None:
            self.feed.put()
            with suppress(StorageUnavailable):  # the next step's write decides whether the run can go on
                await self._store.call(hold.keep)
                if (await self._store.call(hold.poll)).cancel:
                    self.cancel()

        await asyncio.gather(every_tick(keep), every_tick(lambda: run.journal.save(events_too=True)))

    def _halt(self, reason: Exception) -> None:
        if not self._interrupt.done():
            self._interrupt.set_result(reason)

    async def _work(self, run: RunState, fresh: bool) -> Any:
        self._check_may_go_on(run)
        await self._providers.open()
        request, catalog = run.request, self._builder.catalog
        entry = run.live.agent or self._builder.agent(request.agent)
        definition = self._builder.definition_of(entry)
        run.token_cap = definition.tokens_per_run or catalog.limits.tokens_per_run
        turns = await self._history(run, entry, fresh)
        active = self._active_agent(run, entry)
        run.journal.open(active.name)
        run.partial_text = self._lease.took_over  # the last holder may have streamed more than it stored
        run.retract_partial_text()
        with acting_as(run.info()), _traced(run, entry.name):
            run.context = run.live.context
            if not run.record.local:
                claims = request.context or {}
                factory = catalog.context_factory
                run.context = await call_user_code(factory, request.caller, claims) if factory else claims
            return await Conversation(run, entry, request.message, turns=turns).run(active)

    def _check_may_go_on(self, run: RunState) -> None:
        record, lease = run.record, self._lease
        if lease.head.cancel:
            raise cancelled()
        if lease.was_paused:
            raise RunError(RunErrorKind.APPROVAL_EXPIRED, "Nobody decided on the approval in time.")
        reasons = {
            "it outlived the retention period": expired(record.expires),
            "the program that started it ended": record.local and not run.attempt.live,
            f"it needed more than {MAX_ATTEMPTS} invocations": record.attempts > MAX_ATTEMPTS,
            f"its process died more than {MAX_CRASHES} times": record.crashes > MAX_CRASHES,
        }
        for reason, holds in reasons.items():
            if holds:
                raise RunError(RunErrorKind.INTERRUPTED, f"The run was given up because {reason}.")
        if not run.live.agent and not (record.agent in self._builder.catalog.agents and reachable(run, record.agent)):
            raise catalog_changed(f"the agent {record.agent} is gone")

    async def _history(self, run: RunState, entry: Agent[Any], fresh: bool) -> list[Turn]:
        definitions = [self._builder.definition_of(agent) for agent in handoff_graph(entry)]
        chars = max(definition.history_window.max_chars for definition in definitions)
        cap = min(definition.max_tool_result_chars for definition in definitions)
        turns = [] if fresh else await self._store.call(self._lease.history, chars, lambda turn: weight(turn, cap))
        if run.live.session:
            turns = [Turn.parse(0, as_lines(await run.live.session.get_items()))]
        return [Turn.parse(0, as_lines(run.request.history)), *turns] if run.request.history else turns

    def _active_agent(self, run: RunState, entry: Agent[Any]) -> Agent[Any]:
        """Who took the conversation over in an earlier turn, if the addressed agent can still hand off to them."""
        head = self._lease.head
        name = head.agent if head.entry == entry.name else entry.name
        return next((a for a in handoff_graph(entry) if a.name == name and reachable(run, a.name)), entry)


def _traced(run: RunState, name: str) -> AbstractContextManager[Any]:
    """One trace around guardrails too. Turned off, it also silences the agents that they and tools run themselves."""
    off = run.providers.settings.tracing == "off"
    if get_current_trace() and not off:
        return nullcontext()
    return get_trace_provider().create_trace(name, metadata={"run_id": run.record.run_id}, disabled=off)


async def _first(futures: list[asyncio.Future[Any]], timeout: float | None) -> None:
    await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)


def _error_of(task: asyncio.Future[Any]) -> BaseException | None:
    return cancelled() if task.cancelled() else task.exception()
