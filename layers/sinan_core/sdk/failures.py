"""What the exceptions of the SDK and the openai client mean, and what of them is safe to pass on."""

from __future__ import annotations

import traceback
from typing import Any

import agents
import httpx2
import openai

from sinan_core.errors import RunError, RunErrorKind, SessionBusy, StorageUnavailable

_Kind = RunErrorKind
TRANSIENT = frozenset({_Kind.RATE_LIMITED, _Kind.PROVIDER_ERROR, _Kind.MODEL_TIMEOUT})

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


def may_have_been_billed(error: BaseException, *, accepted: bool) -> bool:
    """Whether a request that failed like this may have been worked on. If `accepted`, its stream had begun."""
    if accepted:
        return classify_run_error(error) not in (_Kind.RATE_LIMITED, _Kind.CONTEXT_OVERFLOW)
    if isinstance(error, openai.APIStatusError | RunError | agents.UserError):
        return False
    never_sent = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout | httpx2.LocalProtocolError
    return not isinstance(error.__cause__ or error, never_sent)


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
