"""Answers of the API that are not among the shared types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from sinan_core.types.runs import Status, TimedStep
from sinan_core.types.shape import Shape


@dataclass(frozen=True)
class SessionDetails(Shape):
    """A session as it stands, without its history."""

    session_id: str
    agent: str | None
    title: str | None = None
    metadata: dict[str, Any] | None = None
    status: Status | None = None
    """`requires_action` or `waiting`, while its run is paused."""
    run_id: str | None = None
    """The run that has the session now."""
    detached: list[str] = field(default_factory=list)
    """The runs that are making its detached calls."""


@dataclass(frozen=True)
class SessionState(Shape):
    """What a chat window needs in order to go on with a session."""

    session_id: str
    agent: str | None
    """The agent that had the conversation when the last turn ended, or else `entry`."""
    entry: str | None
    """The agent that the last turn was sent to. Sending the next there too keeps its guardrails and the handoff."""
    title: str | None = None
    detached: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Steps(Shape):
    """Where a run's time went. Times are in epoch seconds."""

    started: float
    """When the run was accepted."""
    ended: float | None = None
    steps: list[TimedStep] = field(default_factory=list)

    inner_shapes: ClassVar[Mapping[str, type[Shape]]] = {"steps": TimedStep}
