"""A run's events as one unbroken sequence, across hand-overs and dropped connections."""

import json
from dataclasses import dataclass
from typing import Any, Self

import httpx2

from sinan_core.client import calls
from sinan_core.client.connection import Call, Connection, backoff
from sinan_core.client.errors import Unreachable
from sinan_core.client.waiting import EventReader
from sinan_core.types.runs import PAUSED, Run


@dataclass(frozen=True)
class Event:
    """One event of a run, as it came. Pass its `id` to the client's `events` to read on from it."""

    name: str
    data: dict[str, Any]
    id: str


@dataclass
class _Leg:
    """One of the responses that a stream is made of."""

    reader: EventReader
    after: str
    """The id of the last event before it."""
    handed_over: bool = False
    cut: bool = False


class AsyncStream:
    """Iterate for the events; `result()` gives the run. Closing the stream does not stop the run.

    `text` is the assistant's text so far. After a `restart` event it no longer holds the abandoned part.
    A read that fails or is cancelled closes the stream.
    """

    def __init__(self, connection: Connection, first: Call, run_id: str | None, after: str) -> None:
        self.run_id = run_id
        self.session_id: str | None = None
        self.last_event_id = after
        self._connection = connection
        self._first = first
        self._asked_after = after
        self._leg: _Leg | None = None
        self._failures = 0
        self._known_to_have_stopped = False
        self._run: Run | None = None
        self._pieces: list[str] = []
        self._settled = 0

    @classmethod
    async def open(cls, connection: Connection, first: Call, run_id: str | None = None, after: str = "") -> Self:
        stream = cls(connection, first, run_id, after)
        response = await connection.send(first, stream=True)
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            stream._leg = _Leg(connection.io.events(response), after)
        else:  # an approver who is not the owner gets no events
            stream._run = Run.parse(await connection.json_of(response))
        return stream

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        try:
            while leg := self._leg:
                if event := await self._read(leg):
                    self._note(event)
                    return event
                if self._leg:  # or it was closed meanwhile
                    await self._go_on_after(leg)
        except BaseException:
            await self.aclose()
            raise
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        leg, self._leg = self._leg, None
        if leg:
            await leg.reader.close()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    async def result(self) -> Run:
        """Read any remaining events and return the run, ended or paused. A closed stream gives it as it stands."""
        async for _ in self:
            pass
        return self._run or await self._fetch()

    async def _read(self, leg: _Leg) -> Event | None:
        """`None` when the response has ended or broken off."""
        try:
            while sent := await leg.reader.read():
                if sent.event == "handover":
                    self.run_id, leg.handed_over = json.loads(sent.data)["run_id"], True
                elif sent.data:
                    return Event(sent.event, json.loads(sent.data), sent.id)
        except httpx2.TransportError:
            leg.cut = True
        return None

    def _note(self, event: Event) -> None:
        self.last_event_id = event.id or self.last_event_id
        self._run = Run.parse(event.data) if event.name in ("answer", "error", *PAUSED) else None
        if event.name == "run":
            self.run_id, self.session_id = event.data["run_id"], event.data["session_id"]
        elif event.name == "text_delta":
            self._pieces.append(event.data["delta"])
        elif event.name in ("message_output", "tool_call"):
            self._settled = len(self._pieces)
        elif event.name == "restart":
            del self._pieces[self._settled :]

    async def _go_on_after(self, leg: _Leg) -> None:
        """Rejoin the run, unless that response held the last of its events."""
        await leg.reader.close()
        moved_on = leg.handed_over or self.last_event_id != leg.after
        # A pause is the end only if the stream closes after it: a replay can hold pauses that have ended since.
        has_stopped = self._run and (self._run.status not in PAUSED or not (leg.cut or leg.handed_over))
        asked_beyond_the_end = self._known_to_have_stopped and not (moved_on or leg.cut)
        if has_stopped or asked_beyond_the_end:
            self._leg = None
            return
        if moved_on:
            self._failures = 0
        else:
            await self._back_off()
            may_be_beyond_the_end = not leg.cut and leg.after == self._asked_after != ""
            self._known_to_have_stopped = may_be_beyond_the_end and (await self._fetch()).stopped
        reader = self._connection.io.events(await self._connection.send(self._rejoin(), stream=True))
        if self._leg:
            self._leg = _Leg(reader, self.last_event_id)
        else:  # it was closed meanwhile
            await reader.close()

    async def _back_off(self) -> None:
        if self._failures >= self._connection.retries:
            key = self._first.headers.get("Idempotency-Key")
            raise Unreachable(f"The stream from {self._connection.url} keeps breaking off.", key)
        await self._connection.io.sleep(backoff(self._failures))
        self._failures += 1

    def _rejoin(self) -> Call:
        if self.run_id is None or not self.last_event_id:
            return self._first
        return calls.events(self.run_id, self.last_event_id)

    async def _fetch(self) -> Run:
        return Run.parse(await self._connection.json(calls.get_run(self.run_id or "")))
