"""What the parts of the loop work with. Both scopes are frozen: whatever changes has an owner among their fields."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from agents import RunContextWrapper

from sinan_core.catalog import AgentDefinition
from sinan_core.run_info import RunInfo
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.files.run_files import RunFiles
from sinan_core.runtime.journal.entries import Settled, Timed
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.places import Place
from sinan_core.runtime.journal.steps import MAX_RETRIES, Steps
from sinan_core.runtime.journal.waits import Waits
from sinan_core.runtime.loop.cursor import Cursor
from sinan_core.runtime.loop.guardrails import Guardrails
from sinan_core.runtime.loop.model_input import ModelInput
from sinan_core.runtime.loop.steering import Steering
from sinan_core.runtime.meter import Meter
from sinan_core.runtime.request import Attempt, LiveObjects, RunRequest
from sinan_core.stores.journal_rows import JournalWrite
from sinan_core.stores.record import RunRecord
from sinan_core.types.events import EventData

MAX_TOOL_THREADS = 64
_NO_OBJECTS = LiveObjects()
_WORTH_TIMING_SECONDS = 0.05


@dataclass(frozen=True)
class RunScope:
    """One pass through a run, which its conversation and all sub-agents share."""

    dependencies: Dependencies
    record: RunRecord
    request: RunRequest
    attempt: Attempt
    journal: Journal
    steps: Steps
    waits: Waits
    files: RunFiles
    meter: Meter
    context: RunContextWrapper[Any]
    token_cap: int | None
    took_over: bool
    """Whether the last attempt's process died."""
    busy_ms: Callable[[], int]
    connections: AsyncExitStack
    """Closed when the pass ends."""
    start_detached: Callable[[RunRequest, JournalWrite, set[str]], Awaitable[bool]]
    """Starts the run that takes over a detached call, from the first write of its journal and the ids of its waits."""
    tool_threads: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_TOOL_THREADS))

    @property
    def live(self) -> LiveObjects:
        return self.attempt.live or _NO_OBJECTS

    def info(self, place: Place) -> RunInfo:
        return self.files.info(str(place))

    @contextmanager
    def timing_guardrails(self, depth: int, agent: str, name: str) -> Iterator[None]:
        """Put the checks inside on the run's timeline, if they take long enough to be seen there."""
        clock = self.dependencies.clock
        started = clock.now()
        try:
            yield
        finally:
            if clock.now() - started >= _WORTH_TIMING_SECONDS:
                self.journal.note_time(Timed("guardrail", agent, name, depth, started, clock.now()))

    def until_a_person_answers(self) -> float:
        """When an approval or a question that is asked now lapses."""
        return self.latest_end(self.dependencies.catalog.limits.approval_hours * 3600)

    def latest_end(self, seconds: float) -> float:
        """Of a wait that begins now. It leaves the run time to finish before the retention period is over."""
        until, record = self.dependencies.clock.now() + seconds, self.record
        if record.expires is None:
            return until
        return min(until, record.expires - min((record.expires - record.created / 1000) / 10, 3600))

    def may_reach(self, agent: AgentDefinition) -> bool:
        """An agent that is closed to a remote caller cannot be had through another agent either."""
        return self.record.local or agent.admits(self.request.identity)


@dataclass(frozen=True)
class ConversationScope:
    """The run's own conversation, or one call of a sub-agent."""

    run: RunScope
    cursor: Cursor
    guardrails: Guardrails
    model_input: ModelInput
    steering: Steering
    results_are_read: bool = False
    """Whether the user's code will look at the tools' results, and so needs them as objects."""

    @property
    def is_root(self) -> bool:
        return not self.cursor.conversation.depth

    async def may_hear(self, place: Place, text: str, *, is_vital: bool = False) -> bool:
        """Whether the text that has ended a wait may reach a tool or the model. The verdict is a step.

        If the text `is_vital` and a guardrail raises, the run is tried again a few times before that counts as a no.
        """
        may_postpone = is_vital and not self.run.record.local and self.run.record.failures < MAX_RETRIES

        async def judge() -> Settled:
            return Settled(blocked=bool(text) and not await self.guardrails.may_hear(text, may_postpone=may_postpone))

        return not (await self.run.steps.step(place.settled, judge)).blocked

    def emit(self, event: EventData) -> None:
        """Readers are told nothing of what goes on inside a sub-agent."""
        if self.is_root:
            self.run.journal.emit(event)
