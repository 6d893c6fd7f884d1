"""One attempt at a run, from taking its lease to letting go of it."""

from __future__ import annotations

import logging
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from functools import partial
from typing import Any

from agents import RunContextWrapper, get_current_trace
from agents.tracing import get_trace_provider

from sinan_core.catalog.resolved import ResolvedAgent
from sinan_core.errors import StorageUnavailable
from sinan_core.items import user_message
from sinan_core.plain_json import made_plain
from sinan_core.run_info import acting_as
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.failures import cancelled, catalog_changed
from sinan_core.runtime.files.for_model import ModelFiles
from sinan_core.runtime.files.run_files import RunFiles
from sinan_core.runtime.journal.feed import Feed
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.steps import Steps
from sinan_core.runtime.journal.waits import Waits
from sinan_core.runtime.loop.conversation import Conversation
from sinan_core.runtime.loop.detached_run import DetachedCall, OutcomeTurn
from sinan_core.runtime.loop.model_input import ModelInput
from sinan_core.runtime.loop.scope import RunScope
from sinan_core.runtime.meter import Meter
from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs.cuts import Cut, cut_for
from sinan_core.runtime.runs.detacher import Detacher, Execute
from sinan_core.runtime.runs.finalize import Finalizer, Outcome
from sinan_core.runtime.runs.giving_up import check_may_go_on
from sinan_core.runtime.runs.reading import stored_request
from sinan_core.runtime.runs.run_view import run_view
from sinan_core.runtime.runs.watch import Watch
from sinan_core.sdk.failures import log_fields
from sinan_core.sdk.nested_runs import counting_nested_runs
from sinan_core.stores.hold import LeaseLost
from sinan_core.stores.lease import Answered, Lease
from sinan_core.stores.turn_rows import TurnItems
from sinan_core.user_code import call_user_code

log = logging.getLogger("sinan")


class Execution:
    """Replays what is recorded, goes on as far as this invocation can, and stores where the run then stands."""

    def __init__(
        self, dependencies: Dependencies, lease: Lease, attempt: Attempt, announce: bool, execute: Execute
    ) -> None:
        self._dependencies = dependencies
        self._store = dependencies.store
        self._lease = lease
        self._attempt = attempt
        self._announce = announce
        self._started = dependencies.clock.now()
        self._detacher = Detacher(self._store, lease, attempt, execute)
        self.feed = Feed()
        self._watch = Watch(self._store, lease.hold, self.feed, attempt.deadline)

    def cancel(self) -> None:
        self._watch.interrupt(cancelled())

    async def run(self, request: RunRequest | None = None) -> Outcome:
        """`request` is given for a run that has just been admitted, and so has nothing stored to read."""
        store, lease, journal = self._store, self._lease, None
        try:
            journal = Journal(store, lease, self.feed) if request else await Journal.load(store, lease, self.feed)
            is_new_session = bool(request and not request.session_id)
            return await self._see_out(request or await self._stored_request(), journal, is_new_session)
        except (LeaseLost, StorageUnavailable) as lost:
            log.warning("Left a run to be picked up elsewhere", extra=log_fields(lost))
            run = run_view(lease.record, "in_progress", journal)
            return Outcome(lease.record, run, error=lost, resume_in=lease.hold.seconds)

    async def _see_out(self, request: RunRequest, journal: Journal, is_new_session: bool) -> Outcome:
        """Make one pass through the run, and another for each time that a wait ends just as it would pause."""
        dependencies, store, lease, deadline = self._dependencies, self._store, self._lease, self._attempt.deadline
        steps, meter = Steps(journal, deadline), Meter(store, dependencies.catalog, lease.record, journal, deadline)
        while True:
            answers = (
                await store.call(store.runs.answers, lease.record)
                if lease.record.answers and not self._outlived
                else {}
            )
            waits = Waits(journal, answers, store.clock)
            await self._detacher.correct_results(journal, request)
            async with AsyncExitStack() as connections:
                work = self._work(request, journal, steps, waits, meter, connections, is_new_session)
                output, error = await self._watch.over(work, journal, steps)
            meter.close_all()
            await self._detacher.correct_results(journal, request)
            finalizer = Finalizer(
                dependencies, lease, journal, request, self._attempt, self._announce, self._busy_ms, waits
            )
            try:
                return await finalizer.store(output, error)
            except Answered:
                continue
            except (LeaseLost, StorageUnavailable):
                raise
            except Exception as failure:
                return await finalizer.give_up(failure)

    async def _work(
        self,
        request: RunRequest,
        journal: Journal,
        steps: Steps,
        waits: Waits,
        meter: Meter,
        connections: AsyncExitStack,
        is_new_session: bool,
    ) -> Any:
        dependencies, record = self._dependencies, self._lease.record
        check_may_go_on(self._lease, self._attempt, waits, has_outlived_retention=self._outlived)
        entry = self._entry_agent(request)
        await dependencies.providers.open()
        cut = await cut_for(self._store, self._lease, request.replace)
        model_input = ModelInput() if record.apart else await self._model_input(request, entry, is_new_session, cut)
        connections.callback(model_input.release_files)
        active = self._active_agent(entry, request, cut)
        if not record.apart:
            journal.announce_agent(active.name)
        journal.retract_live()
        files = RunFiles(self._store, record, request, journal, cut.head if cut else None, cut.lasting if cut else ())
        with acting_as(files.info()), counting_nested_runs(meter), self._traced(entry.name):
            scope = RunScope(
                dependencies=dependencies,
                record=record,
                request=request,
                attempt=self._attempt,
                journal=journal,
                steps=steps,
                waits=waits,
                files=files,
                meter=meter,
                context=RunContextWrapper(await self._context(request)),
                token_cap=entry.definition.tokens_per_run or dependencies.catalog.limits.tokens_per_run,
                took_over=self._lease.took_over,
                busy_ms=self._busy_ms,
                connections=connections,
                start_detached=partial(self._detacher.start, entry),
            )
            if request.origin and record.apart:
                await DetachedCall(scope, entry).make(request.origin)
            if request.origin:
                turn = OutcomeTurn(scope, entry, active, request.origin, model_input)
                return (await turn.answer(active)).final_output
            conversation = Conversation(scope, entry, user_message(request.message), model_input)
            return (await conversation.answer(active)).final_output

    def _entry_agent(self, request: RunRequest) -> ResolvedAgent:
        """The agent that the run is addressed to."""
        record, live = self._lease.record, self._attempt.live
        if live and live.agent:
            return live.agent
        definition = self._dependencies.catalog.agents.get(record.agent)
        if definition is None or not (record.local or definition.can_be_addressed_by(request.identity)):
            raise catalog_changed(f"the agent {record.agent} is gone")
        return self._dependencies.resolver.agent(record.agent)

    @property
    def _outlived(self) -> bool:
        """If so, the parts of its large payloads may be gone."""
        return self._store.clock.has_passed(self._lease.record.expires)

    async def _stored_request(self) -> RunRequest:
        record = self._lease.record
        return await self._store.call(stored_request, self._store, record) or RunRequest("", "", record.identity)

    async def _context(self, request: RunRequest) -> Any:
        if self._attempt.live:
            return self._attempt.live.context
        sent, factory = request.context or {}, self._dependencies.catalog.context_factory
        return await call_user_code(factory, request.identity.caller, sent) if factory else sent

    async def _model_input(
        self, request: RunRequest, entry: ResolvedAgent, is_new_session: bool, cut: Cut | None
    ) -> ModelInput:
        store, chars = self._store, max(agent.definition.history_window.max_chars for agent in entry.reachable())
        if cut:
            earlier = await store.call(store.history.uncached, cut.head, chars)
            turns = [TurnItems.of(cut.lasting), *earlier]
        else:
            turns = [] if is_new_session else await store.call(self._lease.history, chars)
        if (live := self._attempt.live) and live.session:
            turns = [TurnItems.of(made_plain(await live.session.get_items()))]
        supplied = [TurnItems.of(request.history)] if request.history else []
        return ModelInput([*turns, *supplied], self._lease.head.repairs, ModelFiles(store, self._lease.record.session))

    def _active_agent(self, entry: ResolvedAgent, request: RunRequest, cut: Cut | None) -> ResolvedAgent:
        """Who took the conversation over in an earlier turn, if the addressed agent can still hand off to them."""
        head, record = self._lease.head, self._lease.record
        name = cut.agent if cut else head.agent
        if head.entry == entry.name:
            for agent in entry.reachable():
                if agent.name == name and (record.local or agent.definition.admits(request.identity)):
                    return agent
        return entry

    def _traced(self, name: str) -> AbstractContextManager[Any]:
        """One trace around guardrails too. Turned off, it also silences the agents that they and tools run."""
        off = self._dependencies.settings.tracing == "off"
        if get_current_trace() and not off:
            return nullcontext()
        return get_trace_provider().create_trace(name, metadata={"run_id": self._lease.record.run_id}, disabled=off)

    def _busy_ms(self) -> int:
        return self._lease.record.busy_ms + max(int((self._store.clock.now() - self._started) * 1000), 0)
