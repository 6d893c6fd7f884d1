"""Reading a run as parts: from its start, through hand-overs, for as long as this invocation lasts."""

from __future__ import annotations

import logging
import math
from collections.abc import AsyncIterator, Iterable
from typing import Protocol

from sinan_core.doors.http.exchange import EventStream, Exchange
from sinan_core.doors.http.protocols.attachments import with_address
from sinan_core.doors.http.protocols.narrator import Background, Narrator
from sinan_core.doors.http.protocols.parts import Attached, Ending, Part
from sinan_core.errors import Refusal, StorageUnavailable
from sinan_core.runtime.runs.handles import LiveRun, RunHandle
from sinan_core.runtime.runs.reading import current_view, stored_request
from sinan_core.runtime.runs.run_view import run_view
from sinan_core.sdk.failures import log_fields
from sinan_core.sdk.outputs import output_schema
from sinan_core.stores.record import RunRecord
from sinan_core.types.events import BEFORE_ALL, RunEvent
from sinan_core.types.runs import PAUSED, Run

log = logging.getLogger("sinan")


class Writer(Protocol):
    """A protocol's words for one run. Each method gives Server-Sent Events, or no text."""

    def begin(self) -> str: ...

    def write(self, parts: list[Part]) -> str: ...

    def end(self, ending: Ending) -> str: ...


class Following:
    """Made by `follow`."""

    def __init__(self, exchange: Exchange, run: RunHandle, narrator: Narrator) -> None:
        self.record = run.record
        self.past: list[Part] = []
        """What was stored before this request."""
        self._exchange = exchange
        self._live = run if isinstance(run, LiveRun) else None
        self._narrator = narrator
        self._last = BEFORE_ALL

    @property
    def executes(self) -> bool:
        """If so, `rest` must be read to its end."""
        return self._live is not None

    def stream(self, writer: Writer, past: list[Part], headers: Iterable[tuple[str, str]] = ()) -> EventStream:
        """`past` is what the client lacks of `self.past`."""

        async def pieces() -> AsyncIterator[str]:
            yield writer.begin() + writer.write(past)
            async for each in self.rest():  # to its end even if the client has gone: the run must be seen out
                yield writer.end(each) if isinstance(each, Ending) else writer.write(each)

        return EventStream(pieces(), executes=self.executes, headers=tuple(headers))

    async def rest(self) -> AsyncIterator[list[Part] | Ending]:
        """The parts after `past` as they come, and last, whatever happens, the ending."""
        try:
            run = None
            if self._live:
                async for batch in self._live.batches():
                    yield await self.take(batch)
                run = await self._live.result()
            if run is None or not run.stopped:
                followed = self._exchange.runtime.follow(self.record, self._exchange.deadline, self._last, math.inf)
                if self.record.running:
                    async for batch in followed.batches():
                        yield await self.take(batch)
                run = await current_view(self._exchange.runtime, followed.record)
            ending = self._ending(run)
        except (Refusal, StorageUnavailable) as error:
            log.warning("A run could not be followed", extra=log_fields(error))
            ending = Ending(run_view(self.record, "in_progress"), lost=True)
        yield ending

    async def result(self) -> Ending:
        """For a client that wants no parts."""
        [ending] = [each async for each in self.rest() if isinstance(each, Ending)]
        return ending

    async def so_far(self) -> Ending:
        """How the run stood at the end of `past`."""
        return self._ending(await current_view(self._exchange.runtime, self.record))

    def _ending(self, run: Run) -> Ending:
        return Ending(self._exchange.viewer.own_run(run), self._narrator.pause(run) if run.status in PAUSED else None)

    async def take(self, batch: list[RunEvent]) -> list[Part]:
        new = [event for event in batch if event.id and event.id > self._last]
        self._last = (new[-1].id if new else None) or self._last
        parts = self._narrator.take(new)
        return [await with_address(self._exchange, part.file) if isinstance(part, Attached) else part for part in parts]


async def follow(exchange: Exchange, run: RunHandle | RunRecord, *, verbatim: bool = False) -> Following:
    """One of the caller's own runs. If this process is executing it and it is new, nothing is read."""
    runtime, store = exchange.runtime, exchange.runtime.store
    if isinstance(run, RunRecord):
        run = runtime.follow(run, exchange.deadline)
    record, is_live = run.record, isinstance(run, LiveRun)
    try:
        attempts = record.attempts - is_live
        writes = await store.call(store.runs.journal, record) if attempts or record.ended else []
        # A later attempt is news, which the record knows nothing of.
        stored = [event for write in writes if record.ended or write.attempt <= attempts for event in write.events]
        background = await store.call(_background, exchange, record)
        following = Following(exchange, run, Narrator(exchange.viewer, background, verbatim=verbatim))
        following.past = await following.take(stored)
    except StorageUnavailable:
        if is_live:
            await run.result()
        raise
    return following


def _background(exchange: Exchange, record: RunRecord) -> Background:
    runtime = exchange.runtime
    request = stored_request(runtime.store, record)
    answers = runtime.store.runs.answers(record) if record.answers else {}
    agents = runtime.resolver.agent(record.agent).reachable() if record.agent in runtime.catalog.agents else []
    return Background(
        record.run_id,
        structured_agents={agent.name for agent in agents if output_schema(agent.sdk_agent, recover=False)},
        client_tools={tool["name"] for tool in (request and request.client_tools) or ()},
        rejected={key for key, answer in answers.items() if answer.kind == "decision" and not answer.value["approve"]},
    )
