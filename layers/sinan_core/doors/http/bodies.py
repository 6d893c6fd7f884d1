"""The shapes of requests and answers, from which the OpenAPI document is made."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from sinan_core.doors.messages import Id, NewTurn, Strict
from sinan_core.errors import RunErrorKind


class _Delivery(
    Strict,
    json_schema_extra={
        "not": {
            "properties": {"stream": {"const": True}, "background": {"const": True}},
            "required": ["stream", "background"],
        }
    },
):
    stream: bool = Field(False, description="Answer with Server-Sent Events.")
    background: bool = Field(False, description="Answer 202 at once, and leave the run to the worker.")

    @model_validator(mode="after")
    def _one_way(self) -> _Delivery:
        if self.stream and self.background:
            raise ValueError("choose stream or background; a background run's events are at /v1/runs/{id}/events")
        return self


class RunBody(NewTurn, _Delivery):
    pass


class Decision(Strict):
    id: Id
    approve: bool
    reason: str | None = Field(None, max_length=2000, description="Given to the model with a rejection.")


class ApprovalsBody(_Delivery):
    decisions: list[Decision] = Field(min_length=1, max_length=100)


class SessionsQuery(BaseModel, defer_build=True):
    limit: int = Field(50, ge=1, le=1000)
    cursor: str | None = Field(None, pattern=r"^[0-9a-f]{45}$")
    archived: bool = False


class SessionQuery(BaseModel, defer_build=True):
    cursor: int = Field(0, ge=0, lt=1_000_000_000)


class Usage(Strict):
    requests: int
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: dict[Literal["cached_tokens"], int]
    output_tokens_details: dict[Literal["reasoning_tokens"], int]


class Approval(Strict):
    id: str
    tool: str
    arguments: Any
    approvers: list[str] | None = Field(None, description="Who may decide, when that is not the run's owner.")


class GuardrailVerdict(Strict):
    name: str
    tripwire_triggered: bool


class GuardrailReport(Strict):
    name: str
    results: list[GuardrailVerdict]


class UnknownOutcome(Strict):
    """A tool call that was cut off, and may or may not have taken effect."""

    id: str
    tool: str
    idempotency_key: str


class Run(Strict):
    run_id: str
    status: Literal["queued", "in_progress", "requires_action", "completed", "failed", "cancelled"]
    success: bool
    agent: str = Field(description="The agent that has the conversation.")
    session_id: str
    response: Any = Field(description="Text, or the agent's structured output; null unless completed.")
    tools_called: list[str]
    usage: Usage
    reasoning: list[str] | None = None
    error: str | None = None
    error_kind: RunErrorKind | None = None
    guardrail: GuardrailReport | None = None
    approvals: list[Approval] | None = None
    expires_at: float | None = Field(None, description="When the approvals lapse, in epoch seconds.")
    unknown_outcomes: list[UnknownOutcome] | None = None


class Step(Strict):
    kind: Literal["model", "tool"]
    agent: str
    name: str
    depth: int = Field(description="How many sub-agents deep.")
    started: float
    ended: float | None
    usage: Usage | None = None
    failed: bool | None = None


class Steps(Strict):
    steps: list[Step]


class SessionSummary(Strict):
    session_id: str
    agent: str | None
    updated_at: float


class Sessions(Strict):
    sessions: list[SessionSummary]
    next: str | None = None


class Session(Strict):
    session_id: str
    agent: str | None
    items: list[dict[str, Any]]
    run_id: str | None = Field(None, description="The run that has the session now.")
    next: str | None = None


class SessionChange(Strict):
    session_id: str
    status: Literal["archived", "deleted"]


class AgentSummary(Strict):
    name: str
    description: str


class Agents(Strict):
    agents: list[AgentSummary]


class Health(Strict):
    status: Literal["ok"]


class ErrorDetail(Strict):
    code: str
    message: str
    request_id: str


class Error(Strict):
    error: ErrorDetail
