"""One request to a provider, whole or streamed."""

from __future__ import annotations

from contextlib import aclosing
from dataclasses import replace
from typing import Any

from agents import (
    Model,
    ModelBehaviorError,
    ModelResponse,
    ModelSettings,
    ModelTracing,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
)
from agents.models.fake_id import FAKE_RESPONSES_ID

from sinan_core.errors import RunError, RunErrorKind, kind_of_provider_code
from sinan_core.runtime.budgets import counts_of, record_discarded, sdk_usage
from sinan_core.runtime.loop.scope import Frame
from sinan_core.runtime.runs.run_view import thoughts_so_far
from sinan_core.stores.history import Item

_FAILURES = {"response.failed", "response.incomplete", "response.error", "error"}


async def call_model(
    frame: Frame, model: Model, name: str, items: list[Item], request: dict[str, Any]
) -> ModelResponse:
    """`request` holds the rest of the SDK's arguments to `get_response`."""
    request = {**request, **_input_arguments(model, items, request["model_settings"], request["tracing"])}
    if frame.is_root:
        frame.run.retract_partial_text()
    if not (frame.is_root and frame.run.attempt.stream):
        return await model.get_response(**request)
    response = await _stream(frame, model, name, request)
    wants_usage = isinstance(model, OpenAIChatCompletionsModel) and request["model_settings"].include_usage
    if response is None:
        raise RunError(RunErrorKind.PROVIDER_ERROR, "The model's stream ended before its answer did.")
    if wants_usage and not response.usage:
        # Usage comes last, and the SDK takes a Chat Completions stream that merely stops for a whole answer.
        message = "The model's stream ended early. If its host never reports usage, set include_usage: false."
        raise RunError(RunErrorKind.PROVIDER_ERROR, message)
    return ModelResponse(response.output, sdk_usage(counts_of(response.usage)), response.id)


def _input_arguments(model: Model, items: list[Item], settings: ModelSettings, tracing: ModelTracing) -> dict[str, Any]:
    if isinstance(model, OpenAIChatCompletionsModel) and settings.include_usage is None:
        return {"input": items, "model_settings": replace(settings, include_usage=True)}
    if type(model) is not OpenAIResponsesModel or tracing.include_data():
        return {"input": items}
    if any("provider_data" in item or item.get("id") == FAKE_RESPONSES_ID for item in items):
        return {"input": items}  # from another API, so the SDK has to clean them
    # The items are JSON already. As `input`, the SDK would copy each of them twice.
    extra_body: Any = settings.extra_body or {}
    return {"input": [], "model_settings": replace(settings, extra_body={**extra_body, "input": items})}


async def _stream(frame: Frame, model: Model, name: str, request: dict[str, Any]) -> Any:
    """Pass text on as it comes, unless output guardrails must see it first. Returns the finished response."""
    run, emit = frame.run, frame.run.journal.emit
    response = None
    done: list[Any] = []
    thought = len(thoughts_so_far(run.journal.entries)) - 1
    stream: Any = model.stream_response(**request)
    async with aclosing(stream):
        async for event in stream:
            kind = event.type
            if kind == "response.completed":
                response = event.response
                response.output = response.output or done
            elif kind == "response.output_item.done":
                done.append(event.item)
            elif kind in _FAILURES:
                raise _failure(frame, name, event)
            elif kind in _SPOKEN and not frame.output_guardrails:
                if not run.partial_text:
                    await frame.admitted()
                    run.partial_text = True
                    run.note_first_token()
                if kind == "response.output_text.delta":
                    emit("text_delta", {"delta": event.delta}, live=True)
                elif kind == "response.reasoning_summary_text.delta":
                    emit("reasoning_delta", {"delta": event.delta, "index": max(thought, 0)}, live=True)
                elif kind == "response.reasoning_summary_part.added":
                    emit("reasoning_part_added", {"index": (thought := thought + 1)}, live=True)
                else:
                    emit("reasoning_part_done", {"index": max(thought, 0), "text": event.part.text}, live=True)
    return response


_SPOKEN = {
    "response.output_text.delta",
    "response.reasoning_summary_text.delta",
    "response.reasoning_summary_part.added",
    "response.reasoning_summary_part.done",
}


def _failure(frame: Frame, name: str, event: Any) -> Exception:
    response = getattr(event, "response", None)
    if usage := getattr(response, "usage", None):
        record_discarded(frame.run, name, counts_of(usage))
    if event.type == "response.incomplete":
        reason = getattr(getattr(response, "incomplete_details", None), "reason", None)
        return ModelBehaviorError(f"The model stopped before it had finished: {reason}.")
    kind = kind_of_provider_code(getattr(getattr(response, "error", event), "code", None))
    return RunError(kind or RunErrorKind.PROVIDER_ERROR, "The model provider reported an error while answering.")
