"""A run's events as one unbroken sequence, across hand-overs and dropped connections."""

import json
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Self

import httpx2

from sinan_core.client.connection import Call, Connection, backoff, json_of
from sinan_core.client.errors import Unreachable
from sinan_core.types.runs import PAUSED, Run


@dataclass(frozen=True)
class Event:
    """One event of a run, as it came. Pass its `id` to `Client.events` to read on from it."""

    name: str
    data: dict[str, Any]
    id: str


class Stream:
    """Iterate for the events; `result()` gives the run. Closing the stream does not stop the run.

    `text` is the assistant's text so far. After a `restart` event it no longer holds the abandoned part.
    """

    def __init__(self, connection: Connection, first: Call, run_id: str | None = None, after: str = "") -> None:
        self.run_id = run_id
        self.session_id: str | None = None
        self.last_event_id = after
        self._connection = connection
        self._run: Run | None = None
        self._pieces: list[str] = []
        self._settled = 0
        self._first = first
        self._response = connection.send(first, stream=True)
        self._events = self._follow()

    def __iter__(self) -> Iterator[Event]:
        return self

    def __next__(self) -> Event:
        return next(self._events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._events.close()
        self._response.close()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def result(self) -> Run:
        """Read any remaining events and return the run, ended or paused. A closed stream gives it as it stands."""
        for _ in self:
            pass
        return self._run or self._fetch()

    def _follow(self) -> Generator[Event, None, None]:
        if not self._response.headers.get("content-type", "").startswith("text/event-stream"):
            self._run = Run.parse(json_of(self._response))  # an approver who is not the owner gets no events
            return
        failures, stopped, after = 0, False, self.last_event_id
        while True:
            position, handed_over, whole = self.last_event_id, False, False
            with closing(self._response), suppress(httpx2.TransportError):
                for event in self._read():
                    if event.name == "handover":
                        self.run_id, handed_over = event.data["run_id"], True
                    else:
                        self._note(event)
                        yield event
                whole = True
            # A pause is the end only if the stream closes after it: a replay can hold pauses that have ended since.
            if self._run and (self._run.status not in PAUSED or (whole and not handed_over)):
                return
            if handed_over or self.last_event_id != position:
                failures = 0
            elif whole and stopped:
                return  # the reader asked for what follows the last event
            elif failures >= self._connection.retries:
                key = self._first.headers.get("Idempotency-Key")
                raise Unreachable(f"The stream from {self._connection.url} keeps breaking off.", key)
            else:
                time.sleep(backoff(failures))
                failures += 1
                stopped = whole and position == after != "" and self._fetch().stopped
            self._response = self._connection.send(self._rejoin(), stream=True)

    def _read(self) -> Iterator[Event]:
        for sent in httpx2.EventSource(self._response, max_event_size=None):
            if sent.data:
                yield Event(sent.event, json.loads(sent.data), sent.id)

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

    def _rejoin(self) -> Call:
        if self.run_id is None or not self.last_event_id:
            return self._first
        return Call("GET", ("v1", "runs", self.run_id, "events"), headers={"Last-Event-ID": self.last_event_id})

    def _fetch(self) -> Run:
        return Run.parse(self._connection.json(Call("GET", ("v1", "runs", self.run_id or ""))))
