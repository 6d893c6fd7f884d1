"""All of one run's state: `RunState` for the whole, and a `Frame` for the conversation and for each sub-agent call."""

from __future__ import annotations

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from agents import OutputGuardrail, ToolInputGuardrail, Usage

from sinan_core.errors import RunError, RunErrorKind
from sinan_core.runtime.builder import Builder
from sinan_core.runtime.identity import RunInfo
from sinan_core.runtime.journal.journal import Entry, Journal
from sinan_core.runtime.loop.steering import Steering
from sinan_core.runtime.providers import Providers
from sinan_core.runtime.runs.request import Attempt, LiveObjects, RunRequest
from sinan_core.stores.history import Item, Turn
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import digest
from sinan_core.stores.store import Store


class Suspended(Exception):
    """The run stops here, to be carried on from its journal."""


class Paused(Suspended):
    """Until somebody decides."""


class HandedOver(Suspended):
    """Until a worker picks it up."""


def catalog_changed(what: str) -> RunError:
    return RunError(RunErrorKind.CATALOG_CHANGED, f"The catalog changed while this run was stopped: {what}.")


@dataclass
class RunState:
    record: RunRecord
    request: RunRequest
    attempt: Attempt
    journal: Journal
    store: Store
    builder: Builder
    providers: Providers
    started: float
    context: Any = None
    token_cap: int | None = None
    halt: Exception | None = None
    """Set from outside to stop every frame at its next step."""
    progressed: bool = False
    partial_text: bool = False
    """Readers have been sent text of a model response that is not recorded."""
    tools_running: int = 0
    sdk_usage: Usage = field(default_factory=Usage)
    """What the SDK has counted, which includes runs that tools start by themselves."""
    own_usage: Usage = field(default_factory=Usage)
    connections: AsyncExitStack = field(default_factory=AsyncExitStack)

    @property
    def live(self) -> LiveObjects:
        return self.attempt.live or _NOTHING

    def info(self, place: str = "") -> RunInfo:
        record = self.record
        key = digest(record.caller, record.run_id, record.created, place)
        return RunInfo(record.caller, record.run_id, record.session_id, key)

    def before_step(self) -> None:
        if self.halt:
            raise self.halt
        if self.progressed and self.attempt.deadline.near:  # each invocation takes at least one step
            raise HandedOver

    def note_first_token(self) -> None:
        if "first_token" not in self.journal.entries:
            self.journal.record("first_token", {"ms": self.busy_ms()}, urgent=False)

    def retract_partial_text(self) -> None:
        if self.partial_text:
            self.partial_text = False
            self.journal.emit("restart", {}, live=True)

    def busy_ms(self) -> int:
        return self.record.busy_ms + int((time.monotonic() - self.started) * 1000)


_NOTHING = LiveObjects()


@dataclass
class Frame:
    run: RunState
    path: str
    message: str
    steering: Steering
    turns: list[Turn] = field(default_factory=list)
    """History, newest first."""
    window_chars: int | None = None
    """Set once the provider has found the configured window too large."""
    number: int = 0
    """Of model responses so far."""
    calls: dict[str, tuple[str, Item]] = field(default_factory=dict)
    """The last response's calls and their places, by call id."""
    content: dict[str, Any] = field(default_factory=dict)
    """Results that are images or files, by call id."""
    output_guardrails: list[OutputGuardrail[Any]] = field(default_factory=list)
    tool_guardrails: list[ToolInputGuardrail[Any]] = field(default_factory=list)
    admission: asyncio.Task[None] | None = None
    """Input guardrails that are running beside the first model call."""
    unrecorded: Entry | None = None
    """A response that is paid for and has yet to pass its checks."""
    instructions: str = ""
    rescuing: bool = False
    stop: Exception | None = None

    @property
    def is_root(self) -> bool:
        return not self.path

    @property
    def place(self) -> str:
        return f"{self.path}{self.number}"

    @property
    def recorded(self) -> Entry | None:
        """The next model response, if an earlier attempt got it."""
        return self.run.journal.entries.get(f"model:{self.place}")

    def emit(self, name: str, data: dict[str, Any], *, live: bool = False) -> None:
        if self.is_root:
            self.run.journal.emit(name, data, live=live)

    def defer(self, error: Exception) -> None:
        """Raise this after the step's other tools have finished; raising now would have the SDK cancel them."""
        if self.stop is None or (isinstance(self.stop, Suspended) and not isinstance(error, Paused)):
            self.stop = error

    def raise_deferred(self) -> None:
        if self.stop:
            raise self.stop

    async def admitted(self) -> None:
        if self.admission:
            await asyncio.shield(self.admission)
