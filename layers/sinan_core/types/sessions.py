"""Sessions, and the turns that they are made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from typing_extensions import TypedDict

from sinan_core.types.files import FileInfo, FilePart, InlineFilePart
from sinan_core.types.runs import Citation, Feedback, Status
from sinan_core.types.shape import Shape


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


Part = TextPart | FilePart | InlineFilePart
"""A piece of what a user sends."""

Message = str | list[Part]
"""What a user sends. Text alone is short for one text part."""

OnBusy = Literal["reject", "queue", "interrupt"]
"""What becomes of a message that is sent while its session has a turn open."""


def text_in(message: Message) -> str:
    return (
        message if isinstance(message, str) else "\n".join(part["text"] for part in message if part["type"] == "text")
    )


@dataclass(frozen=True)
class Turn(Shape):
    """One message and what came of it. A turn exists from the moment that its run is accepted."""

    run_id: str | None
    """Null for items that a program added to the session itself."""
    created_at: float | None
    user: str
    """Who sent the message."""
    agent: str | None
    """The agent that had the conversation at the end."""
    status: Status
    message: Message | None
    """Null if the turn ended before the message had passed the input guardrails."""
    response: Any
    """As the run's. For a turn that was stopped, it is the part of the answer that had been shown."""
    ended_at: float | None = None
    error_kind: str | None = None
    """As the run's. A message that was blocked has `input_guardrail_tripwire`."""
    files: list[FileInfo] = field(default_factory=list)
    """The message's attachments, and then what tools have returned."""
    citations: list[Citation] = field(default_factory=list)
    feedback: Feedback | None = None
    message_id: str | None = None
    """The client's own id for the message, if it gave one."""
    origin: str | None = None
    """Set if the turn has no message because it reports a detached call: the run that made the call."""
    copied_from: str | None = None
    """Set if a fork has copied the turn: the session that its run belongs to."""

    inner_shapes: ClassVar[Mapping[str, type[Shape]]] = {"files": FileInfo, "citations": Citation, "feedback": Feedback}


@dataclass(frozen=True)
class Session(Shape):
    """A session as a list shows it."""

    session_id: str
    agent: str | None
    updated_at: float
    """When its last turn was accepted, in epoch seconds."""
    title: str | None = None
    """Until one is given, the start of the first message that has passed the input guardrails."""
    metadata: dict[str, Any] | None = None
    """The client's own data. No model or tool sees it."""
    status: Status | None = None
    """`requires_action` or `waiting`, while its run is paused."""


@dataclass(frozen=True)
class SessionState(Shape):
    """What a client needs in order to go on with a session, without its history."""

    session_id: str
    agent: str | None
    """The agent that had the conversation when the last turn ended, or else `entry`."""
    entry: str | None
    """The agent that the last turn was sent to. Sending the next there too keeps its guardrails and the handoff."""
    title: str | None = None
    metadata: dict[str, Any] | None = None
    status: Status | None = None
    """As a `Session`'s."""
    run_id: str | None = None
    """The run that has the session now."""
    detached: list[str] = field(default_factory=list)
    """The runs that are making its detached calls."""


class SessionChanges(TypedDict, total=False):
    """What is left out stays as it is, and `None` removes."""

    title: str | None
    metadata: Mapping[str, Any] | None


@dataclass(frozen=True)
class Agent(Shape):
    """An agent that a session can be held with."""

    name: str
    description: str
