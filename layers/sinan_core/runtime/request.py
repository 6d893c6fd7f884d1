"""What a door asks of the runtime."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sinan_core.items import Item
from sinan_core.runtime.deadline import Deadline
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import decoding, digest
from sinan_core.types.sessions import Message

if TYPE_CHECKING:
    from agents import ModelSettings, Session, ToolInputGuardrail

    from sinan_core.capabilities import Capability
    from sinan_core.catalog.resolved import ResolvedAgent

PromptBuilder = Callable[[str, list[Item], Any], str | None]
"""Writes the overflow rescue's prompt from the instructions, the turn's items and the agent's definition."""


@dataclass(frozen=True)
class RunRequest:
    """Plain data, stored until the run ends so that any process can carry it on. It is the same in both formats."""

    agent: str
    message: Message
    caller: str
    session_id: str | None = None
    run_id: str | None = None
    context: dict[str, Any] | None = None
    """The client's claims, from which the context is built anew on each attempt."""
    history: list[Item] | None = None
    """Earlier messages that the client supplies. They pass the input guardrails and do not enter the session."""
    model: str | None = None
    model_settings: dict[str, Any] | None = None
    max_turns: int | None = None
    prompt_cache_key: str | None = None
    fallback_on_overflow: bool = False

    @classmethod
    def from_stored(cls, data: dict[str, Any]) -> RunRequest:
        with decoding("request"):
            return cls(**data)

    def to_stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value or name in ("agent", "message", "caller")}

    def session_for(self, run_id: str) -> str:
        """A request that names no session gets the same new one each time it is delivered."""
        return self.session_id or f"session_{digest('session', self.caller, run_id)}"

    def record(self, run_id: str, *, local: bool = False) -> RunRecord:
        fingerprint = digest({name: value for name, value in vars(self).items() if value and name != "run_id"})
        return RunRecord(self.caller, run_id, self.session_for(run_id), self.agent, fingerprint, local)


@dataclass(frozen=True)
class LiveObjects:
    """What a library call adds to its request. None of it is ever stored."""

    context: Any = None
    agent: ResolvedAgent | None = None
    """An agent to use in place of the catalog's."""
    capabilities: Sequence[Capability] = ()
    model_settings: ModelSettings | None = None
    prompt_builder: PromptBuilder | None = None
    session: Session | None = None
    """A session that is not one of Sinan's, and so keeps the history itself."""
    as_tool: bool = False
    """The agent is the sub-agent of a run that the user's own `Runner` drives."""
    tool_guardrails: Sequence[ToolInputGuardrail[Any]] = ()
    """Those of that run's agent."""


@dataclass(frozen=True)
class Attempt:
    """How this process is to carry a run out."""

    deadline: Deadline = field(default_factory=Deadline)
    stream: bool = False
    """Ask the model for tokens as they come; that costs more CPU than one whole response."""
    job: bool = False
    """Nobody is waiting, so a transient failure is retried later rather than reported."""
    live: LiveObjects | None = None
