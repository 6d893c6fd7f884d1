"""The events of a run: the one vocabulary that every door reshapes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

from sinan_core.types.files import FileInfo
from sinan_core.types.runs import Citation, Run, Status

CallStatus = Literal["completed", "failed", "pending"]

_BY_NAME: dict[str, type["EventData"]] = {}


@dataclass(frozen=True)
class EventData:
    """What happened. A subclass's `name` and fields are those of the event on the wire."""

    name: ClassVar[str]

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            cls.name = name
            _BY_NAME[name] = cls

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        return cls(**data)

    def to_dict(self) -> dict[str, Any]:
        return vars(self).copy()


def parse_event(name: str, data: Mapping[str, Any]) -> EventData:
    """Raises `KeyError` for an unknown event, and `TypeError` for an unknown field."""
    return _BY_NAME[name].parse(data)


@dataclass(frozen=True)
class RunStarted(EventData, name="run"):
    run_id: str
    session_id: str


@dataclass(frozen=True)
class AgentUpdated(EventData, name="agent_updated"):
    agent: str


@dataclass(frozen=True)
class TextDelta(EventData, name="text_delta"):
    delta: str


@dataclass(frozen=True)
class MessageOutput(EventData, name="message_output"):
    text: str


@dataclass(frozen=True)
class ReasoningPartAdded(EventData, name="reasoning_part_added"):
    index: int


@dataclass(frozen=True)
class ReasoningDelta(EventData, name="reasoning_delta"):
    delta: str
    index: int


@dataclass(frozen=True)
class ReasoningPartDone(EventData, name="reasoning_part_done"):
    index: int
    text: str


@dataclass(frozen=True)
class Reasoning(EventData, name="reasoning"):
    summary: list[str]


@dataclass(frozen=True)
class Cited(EventData, name="citation"):
    """A source of the message that has just been sent. The event's data is the citation itself."""

    citation: Citation

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        return cls(Citation.parse(data))

    def to_dict(self) -> dict[str, Any]:
        return self.citation.to_dict()


@dataclass(frozen=True)
class ToolCalled(EventData, name="tool_call"):
    id: str
    tool: str
    arguments: Any
    message: str

    @classmethod
    def of(cls, call_id: str, tool: str, arguments: Any) -> Self:
        return cls(call_id, tool, arguments, f"Calling {tool}")


@dataclass(frozen=True)
class ToolReturned(EventData, name="tool_output"):
    id: str
    tool: str
    output: str | None
    """Null for an end user, unless the tool is `visible`. So are a call's arguments."""
    status: CallStatus | None = None
    """`pending` is for a detached call. Events that were stored in format 1 have none."""


@dataclass(frozen=True)
class FileReturned(EventData, name="file"):
    """A tool has returned a file for the user. The event's data is the file's description itself."""

    file: FileInfo

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        return cls(FileInfo.parse(data))

    def to_dict(self) -> dict[str, Any]:
        return self.file.to_dict()


@dataclass(frozen=True)
class Restart(EventData, name="restart"):
    """Drop the text and reasoning that the current model call has sent."""


@dataclass(frozen=True)
class Handover(EventData, name="handover"):
    """This response is ending but the run is not."""

    run_id: str


@dataclass(frozen=True)
class RunStopped(EventData):
    """The run has ended or paused. The event's data is the run itself."""

    run: Run

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        return cls(Run.parse(data))

    def to_dict(self) -> dict[str, Any]:
        return self.run.to_dict()


class RunAnswered(RunStopped, name="answer"):
    pass


class RunFailed(RunStopped, name="error"):
    pass


class RunPaused(RunStopped, name="requires_action"):
    pass


class RunWaiting(RunStopped, name="waiting"):
    pass


STOP_EVENTS: Mapping[Status, type[RunStopped]] = {
    "completed": RunAnswered,
    "failed": RunFailed,
    "cancelled": RunFailed,
    "requires_action": RunPaused,
    "waiting": RunWaiting,
}


class EventId(NamedTuple):
    """Later events have greater ids."""

    attempt: int
    write: int
    """The number of the journal write that stores the event."""
    position: int

    def __str__(self) -> str:
        return f"{self.attempt}.{self.write}.{self.position}"


BEFORE_ALL = EventId(-1, 0, 0)
FIRST = EventId(0, 0, 0)
OPENING = EventId(0, 0, 1)
"""The first `agent_updated`. It is sent before anything is stored, so every attempt must give it the same id."""


class RunEvent(NamedTuple):
    """An event on its way to a reader. One without an id is not a point from which to rejoin."""

    id: EventId | None
    data: EventData
