"""Why a run failed, in a form that callers can branch on and that is safe to pass on."""

from __future__ import annotations

import json
import traceback
from enum import StrEnum
from typing import Any

import agents
import httpx2
import openai

from sinan_core.refusals import SessionBusy, StorageUnavailable


class RunErrorKind(StrEnum):
    MAX_TURNS = "max_turns"
    CONTEXT_OVERFLOW = "context_overflow"
    MODEL_REFUSAL = "model_refusal"
    MODEL_BEHAVIOR = "model_behavior"
    MODEL_TIMEOUT = "model_timeout"
    INPUT_GUARDRAIL_TRIPWIRE = "input_guardrail_tripwire"
    OUTPUT_GUARDRAIL_TRIPWIRE = "output_guardrail_tripwire"
    TOOL_GUARDRAIL_TRIPWIRE = "tool_guardrail_tripwire"
    RATE_LIMITED = "rate_limited"
    PROVIDER_ERROR = "provider_error"
    PROVIDER_AUTH = "provider_auth"
    PROVIDER_REJECTED = "provider_rejected"
    BUDGET_EXCEEDED = "budget_exceeded"
    CANCELLED = "cancelled"
    APPROVAL_EXPIRED = "approval_expired"
    CATALOG_CHANGED = "catalog_changed"
    INTERRUPTED = "interrupted"
    SESSION_BUSY = "session_busy"
    STORAGE_UNAVAILABLE = "storage_unavailable"
    UNKNOWN = "unknown"


_Kind = RunErrorKind
TRANSIENT = frozenset({_Kind.RATE_LIMITED, _Kind.PROVIDER_ERROR, _Kind.MODEL_TIMEOUT})


class RunError(Exception):
    """A failure that Sinan itself found. The message holds nothing of the conversation."""

    def __init__(self, kind: RunErrorKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


_BY_TYPE: tuple[tuple[type[BaseException], RunErrorKind], ...] = (
    (agents.MaxTurnsExceeded, _Kind.MAX_TURNS),
    (agents.ModelRefusalError, _Kind.MODEL_REFUSAL),
    (agents.ModelBehaviorError, _Kind.MODEL_BEHAVIOR),
    (agents.ModelTimeoutError, _Kind.MODEL_TIMEOUT),
    (agents.InputGuardrailTripwireTriggered, _Kind.INPUT_GUARDRAIL_TRIPWIRE),
    (agents.OutputGuardrailTripwireTriggered, _Kind.OUTPUT_GUARDRAIL_TRIPWIRE),
    (agents.ToolInputGuardrailTripwireTriggered, _Kind.TOOL_GUARDRAIL_TRIPWIRE),
    (agents.ToolOutputGuardrailTripwireTriggered, _Kind.TOOL_GUARDRAIL_TRIPWIRE),
    (openai.APITimeoutError, _Kind.MODEL_TIMEOUT),
    (httpx2.TimeoutException, _Kind.MODEL_TIMEOUT),
    (openai.APIError, _Kind.PROVIDER_ERROR),
    (httpx2.TransportError, _Kind.PROVIDER_ERROR),
    (SessionBusy, _Kind.SESSION_BUSY),
    (StorageUnavailable, _Kind.STORAGE_UNAVAILABLE),
)

_SAFE_MESSAGES = {
    _Kind.CONTEXT_OVERFLOW: "The request does not fit in the model's context.",
    _Kind.MODEL_REFUSAL: "The model refused to answer.",
    _Kind.MODEL_BEHAVIOR: "The model's answer was incomplete or not in the required form.",
    _Kind.MODEL_TIMEOUT: "The model did not answer in time.",
    _Kind.INPUT_GUARDRAIL_TRIPWIRE: "A guardrail rejected the message.",
    _Kind.OUTPUT_GUARDRAIL_TRIPWIRE: "A guardrail blocked the answer.",
    _Kind.TOOL_GUARDRAIL_TRIPWIRE: "A guardrail stopped a tool call.",
    _Kind.RATE_LIMITED: "The model provider is limiting requests.",
    _Kind.PROVIDER_ERROR: "The model provider failed or could not be reached.",
    _Kind.PROVIDER_AUTH: "The model provider did not accept this deployment's credentials.",
    _Kind.PROVIDER_REJECTED: "The model provider rejected the request.",
    _Kind.STORAGE_UNAVAILABLE: "The conversation store is unavailable.",
    _Kind.UNKNOWN: "The run failed. The logs hold the cause under its run id.",
}

_RETRY_HINTS = {
    _Kind.MAX_TURNS: "The agent ran out of turns. Simplify the request or divide it into smaller steps.",
    _Kind.CONTEXT_OVERFLOW: "The request was too large. Narrow it, or split it over several calls.",
    _Kind.MODEL_REFUSAL: "The agent refused. Do not re-send this request: restate it or find another way.",
    _Kind.MODEL_BEHAVIOR: "The answer did not match its schema. Retry once with a simpler request.",
    _Kind.MODEL_TIMEOUT: "The agent took too long. Retry once with a smaller request.",
    _Kind.INPUT_GUARDRAIL_TRIPWIRE: "A guardrail rejected this request. Do not re-send it.",
    _Kind.OUTPUT_GUARDRAIL_TRIPWIRE: "A guardrail blocked the answer. Report that instead of retrying.",
    _Kind.TOOL_GUARDRAIL_TRIPWIRE: "A guardrail stopped one of the agent's tools. Report that instead of retrying.",
}


def kind_of_provider_code(code: object) -> RunErrorKind | None:
    return {"context_length_exceeded": _Kind.CONTEXT_OVERFLOW, "rate_limit_exceeded": _Kind.RATE_LIMITED}.get(str(code))


def classify_run_error(error: BaseException) -> RunErrorKind:
    """The kind of a failure, from its type and the provider's codes and never from its wording."""
    if isinstance(error, RunError):
        return error.kind
    if isinstance(error, openai.APIError) and (kind := kind_of_provider_code(error.code)):
        return kind
    if isinstance(error, openai.APIStatusError) and error.status_code < 500 and error.status_code not in (408, 409):
        by_status = {401: _Kind.PROVIDER_AUTH, 403: _Kind.PROVIDER_AUTH, 429: _Kind.RATE_LIMITED}
        return by_status.get(error.status_code, _Kind.PROVIDER_REJECTED)
    return next((kind for cls, kind in _BY_TYPE if isinstance(error, cls)), _Kind.UNKNOWN)


def safe_message(error: BaseException) -> str:
    """What a remote caller is told: exceptions from providers and user code can quote keys and prompts."""
    return str(error) if isinstance(error, RunError) else _SAFE_MESSAGES.get(classify_run_error(error), str(error))


def message_for_model(error: BaseException) -> str:
    """What the model is told. `ValueError` and `LookupError` are how a tool complains about its arguments."""
    if classify_run_error(error) is not _Kind.UNKNOWN:
        return safe_message(error)
    if isinstance(error, ValueError | LookupError):
        return str(error)
    return f"The tool failed with {type(error).__name__}."


def log_fields(error: BaseException) -> dict[str, Any]:
    """Where and how something failed, without the exception's message."""
    cause = error.__cause__ or error
    fields = {
        "error_type": type(error).__name__,
        "cause_type": type(cause).__name__ if cause is not error else None,
        "error_detail": str(error) if isinstance(error, RunError | StorageUnavailable) else None,
        "frames": [f"{f.f_code.co_filename}:{n} {f.f_code.co_name}" for f, n in traceback.walk_tb(cause.__traceback__)],
    }
    if isinstance(error, openai.APIStatusError):
        fields |= {f"provider_{key}": getattr(error, key) for key in ("status_code", "code", "param", "request_id")}
    return {key: value for key, value in fields.items() if value}


def structured_tool_error(ctx: agents.RunContextWrapper[Any], error: Exception) -> str:
    """A sub-agent's failure as JSON that tells the calling model what to do next."""
    message = message_for_model(error)
    hint = _RETRY_HINTS.get(classify_run_error(error))
    if hint is None and "not found" in message.lower():
        hint = "Verify that the ID exists in your context."
    if hint is None and "required" in message.lower():
        hint = "A required parameter is missing. Find the IDs in your context and supply every required field."
    return json.dumps(
        {
            "status": "error",
            "error_type": type(error).__name__,
            "message": message,
            "retry_hint": hint or "Review the message, correct the input and retry.",
        },
        ensure_ascii=False,
    )
