"""What the parts of the loop work with. Both scopes are frozen: whatever changes has an owner among their fields."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from agents import RunContextWrapper

from sinan_core.catalog import AgentDefinition
from sinan_core.run_info import RunInfo
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.journal.entries import Settled
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.places import Place
from sinan_core.runtime.journal.steps import Steps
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
    meter: Meter
    context: RunContextWrapper[Any]
    token_cap: int | None
    took_over: bool
    """Whether the last attempt's process died."""
    busy_ms: Callable[[], int]
    connections: AsyncExitStack
    """Closed when the pass ends."""
    start_detached: Callable[[RunRequest, JournalWrite], Awaitable[bool]]
    """Starts the run that takes over a detached call, with the first write of its journal. False if it cannot."""
    tool_threads: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_TOOL_THREADS))

    @property
    def live(self) -> LiveObjects:
        return self.attempt.live or _NO_OBJECTS

    def info(self, place: Place) -> RunInfo:
        return self.request.info(self.record, str(place))

    def until_a_person_answers(self) -> float:
        """When an approval or a question that is asked now lapses."""
        until = self.dependencies.clock.now() + self.dependencies.catalog.limits.approval_hours * 3600
        return min(until, self.record.expires or until)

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

    async def may_hear(self, place: Place, text: str) -> bool:
        """Whether the text that has ended a wait may reach a tool or the model. The verdict is a step."""

        async def judge() -> Settled:
            return Settled(blocked=bool(text) and not await self.guardrails.may_hear(text))

        return not (await self.run.steps.step(place.settled, judge)).blocked

    def emit(self, event: EventData) -> None:
        """Readers are told nothing of what goes on inside a sub-agent."""
        if self.is_root:
            self.run.journal.emit(event)
