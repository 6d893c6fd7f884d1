"""Running input and output guardrails, so that one which raises blocks and the report names each that ran."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any

from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrail,
    InputGuardrailResult,
    InputGuardrailTripwireTriggered,
    OutputGuardrail,
    OutputGuardrailResult,
    OutputGuardrailTripwireTriggered,
    RunContextWrapper,
    guardrail_span,
)

from sinan_core.errors import log_fields

log = logging.getLogger("sinan")


async def call_user_code(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function that may be synchronous and slow without stalling the other runs on this loop."""
    result = function(*args) if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function, *args)
    return await result if inspect.isawaitable(result) else result


async def check_input(
    guardrails: Sequence[InputGuardrail[Any]], context: RunContextWrapper[Any], agent: Agent[Any], text: str
) -> None:
    if verdicts := await _until_tripped(guardrails, context, agent, text):
        result = InputGuardrailResult(guardrails[len(verdicts) - 1], verdicts[-1])
        raise _with_report(InputGuardrailTripwireTriggered(result), guardrails, verdicts)


async def check_output(
    guardrails: Sequence[OutputGuardrail[Any]], context: RunContextWrapper[Any], agent: Agent[Any], output: Any
) -> None:
    if verdicts := await _until_tripped(guardrails, context, agent, output):
        result = OutputGuardrailResult(guardrails[len(verdicts) - 1], output, agent, verdicts[-1])
        raise _with_report(OutputGuardrailTripwireTriggered(result), guardrails, verdicts)


def guardrail_report(error: BaseException) -> dict[str, Any] | None:
    """Which guardrail stopped a run, and what those before it said."""
    if results := getattr(error, "guardrail_results", None):
        return {"name": results[-1]["name"], "results": results}
    if guardrail := getattr(getattr(error, "guardrail_result", error), "guardrail", None):
        return {"name": guardrail.get_name(), "results": [{"name": guardrail.get_name(), "tripwire_triggered": True}]}
    return None


async def _until_tripped(guardrails: Sequence[Any], *args: Any) -> list[GuardrailFunctionOutput]:
    """Run all at once. Verdicts up to the first that trips in declared order; none if all pass."""
    tasks = [asyncio.create_task(_verdict(guardrail, args)) for guardrail in guardrails]
    verdicts = []
    try:
        for task in tasks:
            verdicts.append(await task)
            if verdicts[-1].tripwire_triggered:
                return verdicts
        return []
    finally:
        for task in tasks:
            task.cancel()


async def _verdict(guardrail: Any, args: tuple[Any, ...]) -> GuardrailFunctionOutput:
    with guardrail_span(guardrail.get_name()) as span:
        try:
            verdict: GuardrailFunctionOutput = await call_user_code(guardrail.guardrail_function, *args)
            span.span_data.triggered = verdict.tripwire_triggered
        except Exception as error:
            log.error("A guardrail raised", extra={"guardrail": guardrail.get_name(), **log_fields(error)})
            return GuardrailFunctionOutput(output_info=error, tripwire_triggered=True)
        return verdict


def _with_report(error: Exception, guardrails: Sequence[Any], verdicts: list[GuardrailFunctionOutput]) -> Exception:
    error.guardrail_results = [  # type: ignore[attr-defined]
        {"name": guardrail.get_name(), "tripwire_triggered": bool(verdict.tripwire_triggered)}
        for guardrail, verdict in zip(guardrails, verdicts, strict=False)
    ]
    return error
