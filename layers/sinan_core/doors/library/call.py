"""The pipeline for a call from the user's own program, on the store that the session brings."""

from __future__ import annotations

import asyncio
import inspect
import secrets
import weakref
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from agents import Session

from sinan_core.catalog import Catalog, registered_catalog
from sinan_core.doors.library.sessions import AgentSession, StoredSession
from sinan_core.hosting.tracing import export_traces
from sinan_core.refusals import Refusal, SessionBusy
from sinan_core.runtime.builder import Builder
from sinan_core.runtime.journal.feed import ENDINGS, Event
from sinan_core.runtime.providers import Providers
from sinan_core.runtime.runs import control
from sinan_core.runtime.runs.execution import Outcome
from sinan_core.runtime.runs.finalize import failure_fields
from sinan_core.runtime.runs.handles import LiveRun
from sinan_core.runtime.runs.request import Attempt, LiveObjects, RunRequest
from sinan_core.runtime.runs.run_view import run_view
from sinan_core.runtime.runs.runtime import Runtime
from sinan_core.settings import Settings

OnEvent = Callable[[dict[str, Any]], Any]

_companions: dict[int, StoredSession] = {}


@lru_cache(8)
def _parts(catalog: Catalog, settings: Settings) -> tuple[Builder, Providers]:
    if settings.tracing.startswith("otel"):
        export_traces(settings.tracing)
    return Builder(catalog), Providers(catalog.providers, settings)


def library_parts(catalog: Catalog | None) -> tuple[Builder, Providers]:
    return _parts(catalog or registered_catalog(), Settings.from_env())


def _stored(session: Session | None) -> StoredSession:
    """Another kind of session keeps its own history, and gets a companion in memory for its lease and runs."""
    if session is None:
        return AgentSession(f"session_{secrets.token_hex(16)}")
    if isinstance(session, StoredSession):
        return session
    if id(session) not in _companions:
        _companions[id(session)] = AgentSession(session.session_id)
        weakref.finalize(session, _companions.pop, id(session))
    return _companions[id(session)]


@dataclass
class Call:
    """One library call: a new turn, or the rest of a paused one."""

    session: Session | None
    catalog: Catalog | None
    live: LiveObjects
    stream: bool = False
    outcome: Outcome = field(init=False)

    def __post_init__(self) -> None:
        self._stored = _stored(self.session)
        self._runtime = Runtime(self._stored.store, *library_parts(self.catalog))
        foreign = None if isinstance(self.session, StoredSession) else self.session
        self._attempt = Attempt(stream=self.stream, live=replace(self.live, session=foreign))

    async def turn(self, agent_name: str | None, message: str, **options: Any) -> AsyncGenerator[Event, None]:
        if not (name := self.live.agent.name if self.live.agent else agent_name):
            raise ValueError("Name an agent with agent_name, or pass one as agent.")
        key = self._stored.key
        request = RunRequest(name, message, key.caller, key.session_id, **options)
        try:
            if not self.live.agent:
                self._runtime.builder.agent(name)
            run = await self._runtime.start(request, self._attempt)
        except Exception as error:
            record = request.record("")
            yield self._ending(Outcome(record, run_view(record, "failed", {}), error=error))
        else:
            async with aclosing(self._events(run)) as events:
                async for event in events:
                    yield event

    async def resume(self, run_id: str, decisions: Sequence[Mapping[str, Any]]) -> AsyncGenerator[Event, None]:
        for decision in decisions:
            if not isinstance(decision.get("approve"), bool) or "id" not in decision:
                raise ValueError("Each decision needs an 'id', and 'approve' as True or False.")
        record = await control.find(self._runtime, self._stored.key.caller, run_id)
        if not record.local:
            raise Refusal("forbidden", "This run belongs to a deployment. Decide on it through the HTTP API.")
        record = await control.decide(self._runtime, record, decisions, by=None)
        if record.running:
            async with aclosing(self._events(await control.carry_on(self._runtime, record, self._attempt))) as events:
                async for event in events:
                    yield event
        else:
            view = await control.view_for(self._runtime, record.caller, record)
            yield self._ending(Outcome(record, view, view["response"]))

    async def cancel(self, run_id: str) -> dict[str, Any]:
        record = await control.find(self._runtime, self._stored.key.caller, run_id)
        return await control.cancel(self._runtime, record, self._attempt)

    async def _events(self, run: Any) -> AsyncGenerator[Event, None]:
        if not isinstance(run, LiveRun):
            raise SessionBusy
        try:
            async for batch in run.batches():
                for event in batch:
                    if event.name not in ("run", "handover", *ENDINGS.values()):
                        yield event
        except asyncio.CancelledError:
            run.cancel()
            raise
        finally:  # also when the reader leaves early: the turn is finished and stored
            outcome = await run.outcome()
        yield self._ending(outcome)

    def _ending(self, outcome: Outcome) -> Event:
        """The program that owns a run may see its output as an object, and an error in full."""
        self.outcome = outcome
        run = {**outcome.run, "response": outcome.output}
        if error := outcome.error:
            run |= failure_fields(error)
            run["error"] = str(error) or run["error"]
            run["status"] = "cancelled" if run["status"] == "cancelled" else "failed"
        return Event(None, ENDINGS[run["status"]], run)


async def relay(events: AsyncGenerator[Event, None], on_event: OnEvent | None = None) -> dict[str, Any]:
    """Pass each event to a callback, which may be async, and return the run."""
    async with aclosing(events):
        async for _, name, data in events:
            if on_event and inspect.isawaitable(handled := on_event({"event": name, "data": data})):
                await handled
    return data
