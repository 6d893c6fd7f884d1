"""Sessions, and the turns that they are made of."""

from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict

from sinan_core.types.runs import Status
from sinan_core.types.shape import Shape


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


Part = TextPart
"""A piece of what a user sends."""

Message = str | list[Part]
"""What a user sends. Text alone is short for one text part."""


def text_in(message: Message) -> str:
    return message if isinstance(message, str) else "\n".join(part["text"] for part in message)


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
    """As the run's."""


@dataclass(frozen=True)
class Session(Shape):
    """A session as a list shows it."""

    session_id: str
    agent: str | None
    updated_at: float
    """When its last turn was accepted, in epoch seconds."""


@dataclass(frozen=True)
class Agent(Shape):
    """An agent that a session can be held with."""

    name: str
    description: str
