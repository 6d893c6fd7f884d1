"""What a door asks of the pipeline."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import digest

if TYPE_CHECKING:
    from agents import Agent, ModelSettings, Session

    from sinan_core.capabilities import Capability

PromptBuilder = Callable[[str, list[dict[str, Any]], Any], str | None]
"""Writes the overflow rescue's prompt from the instructions, the turn's items and the agent's definition."""


@dataclass(frozen=True)
class RunRequest:
    """Plain data, stored until the run ends so that any process can carry it on."""

    agent: str
    message: str
    caller: str
    session_id: str | None = None
    run_id: str | None = None
    context: dict[str, Any] | None = None
    """The client's claims, from which the context is built anew on each attempt."""
    history: list[dict[str, Any]] | None = None
    """Earlier messages that the client supplies. They pass the input guardrails and do not enter the session."""
    model: str | None = None
    model_settings: dict[str, Any] | None = None
    max_turns: int | None = None
    prompt_cache_key: str | None = None
    fallback_on_overflow: bool = False

    def session_for(self, run_id: str) -> str:
        """A request that names no session gets the same new one each time it is delivered."""
        return self.session_id or f"session_{digest('session', self.caller, run_id)}"

    def record(self, run_id: str, *, local: bool = False) -> RunRecord:
        fingerprint = digest({name: value for name, value in vars(self).items() if value and name != "run_id"})
        return RunRecord(self.caller, run_id, self.session_for(run_id), self.agent, "queued", fingerprint, local)


@dataclass(frozen=True)
class LiveObjects:
    """What a library call adds to its request. None of it is ever stored."""

    context: Any = None
    agent: Agent[Any] | None = None
    capabilities: Sequence[Capability] = ()
    model_settings: ModelSettings | None = None
    prompt_builder: PromptBuilder | None = None
    session: Session | None = None
    """A session that is not one of Sinan's, and so keeps the history itself."""
    as_tool: bool = False
    """The agent is the sub-agent of a run that the user's own `Runner` drives."""


@dataclass(frozen=True)
class Deadline:
    """When this invocation must have let go of its runs, in epoch seconds."""

    last_start: float = math.inf
    """No step starts after this."""
    last_work: float = math.inf
    """A step that is still going is cut off here, leaving time to record that."""

    @classmethod
    def at(cls, killed_at: float) -> Deadline:
        left = max(killed_at - time.time(), 0)
        return cls(killed_at - min(60, left * 0.4), killed_at - min(5, left * 0.15))

    @property
    def near(self) -> bool:
        return time.time() >= self.last_start


@dataclass(frozen=True)
class Attempt:
    """How this process is to carry a run out."""

    deadline: Deadline = field(default_factory=Deadline)
    stream: bool = False
    """Ask the model for tokens as they come; that costs more CPU than one whole response."""
    job: bool = False
    """Nobody is waiting, so a transient failure is retried later rather than reported."""
    live: LiveObjects | None = None
