"""A run, as every door reports it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, Self

from typing_extensions import TypedDict

from sinan_core.errors import RunErrorKind
from sinan_core.types.shape import Shape
from sinan_core.types.usage import Usage

Status = Literal["queued", "in_progress", "requires_action", "waiting", "completed", "failed", "cancelled"]

RUNNING: tuple[Status, ...] = ("queued", "in_progress")
PAUSED: tuple[Status, ...] = ("requires_action", "waiting")
ENDED: tuple[Status, ...] = ("completed", "failed", "cancelled")


@dataclass(frozen=True)
class Approval(Shape):
    """A tool call that waits for a decision."""

    id: str
    tool: str
    arguments: Any
    """Validated, and with defaults filled in: what the tool will get. Null for an end user who may not see them."""
    approvers: list[str] = field(default_factory=list)
    """Who may decide, when that is not the run's owner."""
    agent: str | None = None
    """The agent that made the call."""
    server: str | None = None
    """The MCP server that the tool belongs to."""
    expires_at: float | None = None
    """When it lapses, in epoch seconds."""


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest(Approval):
    """An approval in somebody's inbox."""

    run_id: str
    requester: str
    """The user or back end whose run it is."""
    tenant: str | None = None


@dataclass(frozen=True)
class Question(Shape):
    """Something that a tool asks the run's owner."""

    id: str
    prompt: str
    schema: dict[str, Any]
    """The JSON Schema that the answer must fit."""
    expires_at: float


@dataclass(frozen=True)
class OpenWait(Shape):
    """A sleep, or a wait for a signal."""

    kind: Literal["sleep", "signal"]
    name: str
    until: float
    """When it ends by itself, in epoch seconds."""


@dataclass(frozen=True)
class Citation(Shape):
    """A source that the model has cited: a page with a `url`, or a file with a `file_id` or a `filename`."""

    type: Literal["url", "file"]
    url: str | None = None
    title: str | None = None
    file_id: str | None = None
    filename: str | None = None
    start_index: int | None = None
    """With `end_index`, the part of its message that it supports, if the provider says."""
    end_index: int | None = None


@dataclass(frozen=True)
class Decision(Shape):
    """The answer to one approval. The model is told the reason for a rejection."""

    id: str
    approve: bool
    reason: str | None = None
    arguments: dict[str, Any] | None = None
    """To approve the call with these in place of the model's."""


@dataclass(frozen=True)
class DecisionMade(Shape):
    """Who decided what, when and why. Decisions that were stored in format 1 have no tool or time."""

    id: str
    """That of the approval."""
    approve: bool
    by: str | None
    """Null for the program that owns a library run."""
    at: float | None
    reason: str | None = None
    tool: str | None = None
    arguments: Any = None
    """Those that the tool was to get."""
    original_arguments: Any = None
    """Those that it had before, if the decision edited them."""


class GuardrailVerdict(TypedDict):
    name: str
    tripwire_triggered: bool


class GuardrailReport(TypedDict):
    """The guardrail that stopped a run, and the verdicts up to it."""

    name: str
    results: list[GuardrailVerdict]


class UnknownOutcome(TypedDict):
    """A call that was cut off, and may or may not have taken effect."""

    id: str
    tool: str
    idempotency_key: str
    step: NotRequired[str]
    """The step of a resumable tool, if that is what was cut off."""


_LISTS_OF_A_RUN: dict[str, type[Shape]] = {
    "approvals": Approval,
    "citations": Citation,
    "questions": Question,
    "waits": OpenWait,
    "decisions": DecisionMade,
}


@dataclass(frozen=True)
class Run(Shape):
    """A run as it stood when read. A failed run is a result, not an exception."""

    run_id: str
    status: Status
    success: bool = field(init=False)
    """Whether it is completed."""
    agent: str
    """The agent that has the conversation."""
    session_id: str
    response: Any
    """Text, or the agent's structured output; null unless completed."""
    tools_called: list[str]
    usage: Usage
    reasoning: list[str] = field(default_factory=list)
    error: str | None = None
    error_kind: RunErrorKind | None = None
    guardrail: GuardrailReport | None = None
    approvals: list[Approval] = field(default_factory=list)
    expires_at: float | None = None
    """When the first of its approvals, questions and waits ends by itself, in epoch seconds."""
    unknown_outcomes: list[UnknownOutcome] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)
    model: str | None = None
    """The model that answered last, which may be a fallback."""
    provider: str | None = None
    """That model's provider, unless it is the default one."""
    questions: list[Question] = field(default_factory=list)
    waits: list[OpenWait] = field(default_factory=list)
    decisions: list[DecisionMade] = field(default_factory=list)
    detached: list[str] = field(default_factory=list)
    """The ids of the runs that have taken over its detached calls."""

    def __post_init__(self) -> None:
        vars(self)["success"] = self.status == "completed"

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        """`error_kind` stays plain text, which equals its `RunErrorKind`: a newer stack may have more kinds."""
        lists = {name: [shape.parse(each) for each in data.get(name) or ()] for name, shape in _LISTS_OF_A_RUN.items()}
        return super().parse({**data, **lists})

    def to_dict(self) -> dict[str, Any]:
        data = super().to_dict()
        if self.error_kind:
            data["error_kind"] = str(self.error_kind)
        return data

    @property
    def stopped(self) -> bool:
        """Whether the run has ended or is paused."""
        return self.status not in RUNNING


@dataclass(frozen=True)
class TimedStep(Shape):
    """When a model call or a tool call ran, without its content."""

    kind: Literal["model", "tool"]
    agent: str
    name: str
    depth: int
    """How many sub-agents deep."""
    started: float
    ended: float | None
    usage: Usage | None = None
    failed: bool | None = None
