"""Running input and output guardrails, so that one which raises blocks and the report names each that ran."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence
from contextlib import nullcontext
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

from sinan_core.runtime.journal.steps import Postponed
from sinan_core.sdk.failures import log_fields
from sinan_core.types.runs import GuardrailReport, GuardrailVerdict
from sinan_core.user_code import call_user_code

log = logging.getLogger("sinan")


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


async def all_pass(
    guardrails: Sequence[Any],
    context: RunContextWrapper[Any],
    agent: Agent[Any],
    text: str,
    *,
    traced: bool = True,
    may_postpone: bool = False,
) -> bool:
    """For text that is withheld if it is blocked, while the run goes on.

    `may_postpone` is for text that cannot be sent again. If a guardrail raises on it, the run tries later.
    """
    verdicts = await _until_tripped(guardrails, context, agent, text, traced=traced)
    if may_postpone and verdicts and isinstance(verdicts[-1].output_info, Exception):
        raise Postponed
    return not verdicts


def guardrail_report(error: BaseException) -> GuardrailReport | None:
    """Which guardrail stopped a run, and what those before it said."""
    if results := getattr(error, "guardrail_results", None):
        return {"name": results[-1]["name"], "results": results}
    if guardrail := getattr(getattr(error, "guardrail_result", error), "guardrail", None):
        return {"name": guardrail.get_name(), "results": [{"name": guardrail.get_name(), "tripwire_triggered": True}]}
    return None


async def _until_tripped(guardrails: Sequence[Any], *args: Any, traced: bool = True) -> list[GuardrailFunctionOutput]:
    """Run all at once. Verdicts up to the first that trips in declared order; none if all pass."""
    tasks = [asyncio.create_task(_verdict(guardrail, args, traced)) for guardrail in guardrails]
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


async def _verdict(guardrail: Any, args: tuple[Any, ...], traced: bool) -> GuardrailFunctionOutput:
    with guardrail_span(guardrail.get_name()) if traced else nullcontext() as span:
        try:
            verdict: GuardrailFunctionOutput = await call_user_code(guardrail.guardrail_function, *args)
            triggered = verdict.tripwire_triggered
        except Exception as error:
            log.error("A guardrail raised", extra={"guardrail": guardrail.get_name(), **log_fields(error)})
            return GuardrailFunctionOutput(output_info=error, tripwire_triggered=True)
        if span:
            span.span_data.triggered = triggered
        return verdict


def _with_report(error: Exception, guardrails: Sequence[Any], verdicts: list[GuardrailFunctionOutput]) -> Exception:
    error.guardrail_results = [  # type: ignore[attr-defined]
        GuardrailVerdict(name=guardrail.get_name(), tripwire_triggered=bool(verdict.tripwire_triggered))
        for guardrail, verdict in zip(guardrails, verdicts, strict=False)
    ]
    return error
