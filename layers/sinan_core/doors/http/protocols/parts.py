"""A run's answer as every chat protocol needs it: in parts, which have the same ids however often it is read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from sinan_core.types.events import CallStatus
from sinan_core.types.files import FileInfo
from sinan_core.types.runs import PAUSED, Approval, Citation, ClientCall, OpenWait, Question, Run
from sinan_core.types.usage import Usage

QUESTION_TOOL = "sinan_question"
"""In a protocol that has no questions, each is a call of a client's tool with this name."""


@dataclass(frozen=True)
class Passage:
    """One message of the model, or one thought."""

    kind: Literal["text", "reasoning"]
    id: str


@dataclass(frozen=True)
class AttemptBegan:
    """What follows is another process's work. The one before may have sent more than it stored."""

    number: int


@dataclass(frozen=True)
class StepBegan:
    """What follows comes of another model call."""


@dataclass(frozen=True)
class Opened:
    passage: Passage


@dataclass(frozen=True)
class Grew:
    passage: Passage
    delta: str


@dataclass(frozen=True)
class Closed:
    passage: Passage
    text: str
    citations: list[Citation] = field(default_factory=list)


@dataclass(frozen=True)
class Retracted:
    """All that the current step has said is taken back, whether or not it was closed."""

    passages: list[Passage]


@dataclass(frozen=True)
class Called:
    """A call of the client's own tool comes only once the run has paused for it."""

    id: str
    tool: str
    arguments: Any
    message_id: str
    """That of the text which the model sent with it, or else one that the step's calls share."""
    is_clients: bool = False


@dataclass(frozen=True)
class Returned:
    call: Called
    output: str | None
    status: CallStatus | Literal["denied"]


@dataclass(frozen=True)
class Attached:
    """A file for the user to see."""

    file: FileInfo
    url: str = ""
    """Where a browser can get it for a short while. Empty if it cannot be had."""


@dataclass(frozen=True)
class Pause:
    """What the run waits for, as far as its viewer may know."""

    approvals: list[Approval]
    """Those that the viewer may decide. One that is not for a whole call, as a sub-agent's, has no `call_id`."""
    questions: list[Question]
    client_calls: list[ClientCall]
    others: list[Approval]
    """Those that somebody else must decide."""
    waits: list[OpenWait]
    usage: Usage
    """The run's, so far."""

    @property
    def asks_the_client(self) -> bool:
        return bool(self.approvals or self.questions or self.client_calls)

    def as_calls(self) -> list[ClientCall]:
        """The client's calls, and then the questions as calls too."""
        asked = [
            ClientCall(each.id, QUESTION_TOOL, {"prompt": each.prompt, "schema": each.schema}, each.expires_at)
            for each in self.questions
        ]
        return [*self.client_calls, *asked]

    def beyond_the_client(self) -> list[dict[str, Any]]:
        """What the client can only show."""
        approvals = [
            {"kind": "approval", "name": each.tool, "until": each.expires_at, "approvers": each.approvers}
            for each in self.others
        ]
        return [*approvals, *(each.to_dict() for each in self.waits)]


Part = AttemptBegan | StepBegan | Opened | Grew | Closed | Retracted | Called | Returned | Attached | Pause


@dataclass(frozen=True)
class Problem:
    code: str
    message: str


UNFINISHED = Problem("run_unfinished", "The run is still going, and will finish by itself.")
UNAVAILABLE = Problem("run_unavailable", "The run could not be followed to its end.")
RESTARTED = Problem("answer_restarted", "The model started again, so discard the text sent so far.")


@dataclass(frozen=True)
class Ending:
    """How the run stood when its reader had to stop."""

    run: Run
    pause: Pause | None = None
    lost: bool = False
    """The run could not be read, and is only assumed to be going."""

    @property
    def problem(self) -> Problem | None:
        """Why there is no answer."""
        run = self.run
        if not run.stopped:
            return UNAVAILABLE if self.lost else UNFINISHED
        if run.status in PAUSED and run.approvals:
            tools = ", ".join(approval.tool for approval in run.approvals)
            return Problem(run.status, f"The run is waiting for approval of {tools}.")
        if run.status in PAUSED:
            return Problem(run.status, "The run is waiting for an answer, a signal or the end of a sleep.")
        return None if run.success else Problem(str(run.error_kind), run.error or "The run has failed.")


def split_at_pause(parts: list[Part], number: int | None = None) -> tuple[list[Part], list[Part]]:
    """The parts up to that pause and those after it. Pauses count from 1, and by default it is the last."""
    ends = [0, *(index + 1 for index, part in enumerate(parts) if isinstance(part, Pause))]
    end = ends[-1] if number is None else ends[min(number, len(ends) - 1)]
    return parts[:end], parts[end:]
