"""What the exceptions of the SDK and the openai client mean, and what of them is safe to pass on."""

from __future__ import annotations

import traceback
from typing import Any

import agents
import httpx2
import openai

from sinan_core.errors import RunError, RunErrorKind, SessionBusy, StorageUnavailable
from sinan_core.sdk.dialects import faults
from sinan_core.sdk.dialects.faults import Remedy, fault_of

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
    (httpx2.TimeoutException, _Kind.MODEL_TIMEOUT),
    (httpx2.TransportError, _Kind.PROVIDER_ERROR),
    (SessionBusy, _Kind.SESSION_BUSY),
    (StorageUnavailable, _Kind.STORAGE_UNAVAILABLE),
)

_SAFE_MESSAGES = {
    _Kind.MODEL_REFUSAL: "The model refused to answer.",
    _Kind.MODEL_BEHAVIOR: "The model's answer was incomplete or not in the required form.",
    _Kind.MODEL_TIMEOUT: faults.TIMEOUT.message,
    _Kind.INPUT_GUARDRAIL_TRIPWIRE: "A guardrail rejected the message.",
    _Kind.OUTPUT_GUARDRAIL_TRIPWIRE: "A guardrail blocked the answer.",
    _Kind.TOOL_GUARDRAIL_TRIPWIRE: "A guardrail stopped a tool call.",
    _Kind.PROVIDER_ERROR: faults.OUTAGE.message,
    _Kind.STORAGE_UNAVAILABLE: "The conversation store is unavailable.",
    _Kind.UNKNOWN: "The run failed. The logs hold the cause under its run id.",
}


def classify_run_error(error: BaseException) -> RunErrorKind:
    """The kind of a failure, from its type, or from what the model's host has said."""
    if isinstance(error, RunError):
        return error.kind
    if fault := fault_of(error):
        return fault.kind
    return next((kind for cls, kind in _BY_TYPE if isinstance(error, cls)), _Kind.UNKNOWN)


def remedy_for(error: BaseException) -> Remedy:
    """What may help after a request to a model has failed like this."""
    if fault := fault_of(error):
        return fault.remedy
    if isinstance(error, agents.UserError):  # as for an item that cannot be made a Chat Completions message
        return Remedy.OTHER_FORM
    is_outage = classify_run_error(error) in TRANSIENT or isinstance(error, ConnectionError | TimeoutError)
    return Remedy.OTHER_MODEL if is_outage else Remedy.NONE


def safe_message(error: BaseException) -> str:
    """What a remote caller is told: exceptions from providers and user code can quote keys and prompts."""
    if fault := fault_of(error):
        return fault.message
    return str(error) if isinstance(error, RunError) else _SAFE_MESSAGES.get(classify_run_error(error), str(error))


def may_have_been_billed(error: BaseException, *, accepted: bool) -> bool:
    """Whether a request that failed like this may have been worked on. If `accepted`, its stream had begun."""
    if accepted:
        return classify_run_error(error) not in (_Kind.RATE_LIMITED, _Kind.CONTEXT_OVERFLOW)
    if isinstance(error, openai.APIStatusError | RunError | agents.UserError):
        return False
    never_sent = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout | httpx2.LocalProtocolError
    return not isinstance(error.__cause__ or error, never_sent)


def was_turned_away(error: BaseException, *, accepted: bool) -> bool:
    """Whether such a request is sure to have had no effect. A server's error may come after its work."""
    status = getattr(error, "status_code", 400)
    return not accepted and status < 500 and status != 408 and not may_have_been_billed(error, accepted=False)


def log_fields(error: BaseException) -> dict[str, Any]:
    """Where and how something failed, without the exception's message."""
    cause = error.__cause__ or error
    fields = {
        "error_type": type(error).__name__,
        "cause_type": type(cause).__name__ if cause is not error else None,
        "error_detail": str(error) if isinstance(error, RunError | StorageUnavailable) else None,
        "provider_fault": fault.message if (fault := fault_of(error)) else None,
        "frames": [f"{f.f_code.co_filename}:{n} {f.f_code.co_name}" for f, n in traceback.walk_tb(cause.__traceback__)],
    }
    if isinstance(error, openai.APIError):
        names = ("status_code", "type", "code", "param", "request_id")
        fields |= {f"provider_{name}": getattr(error, name, None) for name in names}
    return {key: value for key, value in fields.items() if value}
