"""Where in a run something happened, and the keys under which the journal keeps it.

A place is written as numbers: `2` is the conversation's third response, `2.1` that response's second call, and
`2.1/0` the first response of the sub-agent that this call started. Places are the same on every attempt.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

from sinan_core.runtime.journal.entries import (
    Admitted,
    ApprovalWait,
    Begun,
    Billed,
    CapabilityState,
    Entry,
    FirstToken,
    Opened,
    RemoteNames,
    Response,
    Result,
)

E = TypeVar("E", bound=Entry)


@dataclass(frozen=True)
class Key(Generic[E]):
    """Names one entry, and says what type it has."""

    kind: type[E]
    place: str = ""


OPENED = Key(Opened)
FIRST_TOKEN = Key(FirstToken)


def remote_names_key(agent: str) -> Key[RemoteNames]:
    return Key(RemoteNames, agent)


def billed_key(attempt: int, number: int) -> Key[Billed]:
    """Model calls are numbered as they end. One that is made again is billed again."""
    return Key(Billed, f"{attempt}.{number}")


@dataclass(frozen=True)
class ConversationPlace:
    """The run's own conversation, or one call of a sub-agent."""

    started_by: CallPlace | None = None

    @property
    def path(self) -> str:
        return f"{self.started_by}/" if self.started_by else ""

    @property
    def depth(self) -> int:
        """How many sub-agents deep."""
        return self.path.count("/")

    @property
    def state(self) -> Key[CapabilityState]:
        return Key(CapabilityState, self.path)

    def turn(self, number: int) -> ResponsePlace:
        return ResponsePlace(self, number)


ROOT = ConversationPlace()


@dataclass(frozen=True)
class ResponsePlace:
    conversation: ConversationPlace
    number: int

    def __str__(self) -> str:
        return f"{self.conversation.path}{self.number}"

    @property
    def admitted(self) -> Key[Admitted]:
        """For the input guardrails that came into force just before this response."""
        return Key(Admitted, str(self))

    @property
    def response(self) -> Key[Response]:
        return Key(Response, str(self))

    def call(self, number: int) -> CallPlace:
        return CallPlace(self, number)


@dataclass(frozen=True)
class CallPlace:
    made_in: ResponsePlace
    number: int

    def __str__(self) -> str:
        return f"{self.made_in}.{self.number}"

    @property
    def approval(self) -> Key[ApprovalWait]:
        return Key(ApprovalWait, str(self))

    @property
    def begun(self) -> Key[Begun]:
        return Key(Begun, str(self))

    @property
    def result(self) -> Key[Result]:
        return Key(Result, str(self))

    @property
    def sub_agent(self) -> ConversationPlace:
        return ConversationPlace(self)
