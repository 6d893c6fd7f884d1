"""A call of an agent that is offered as a tool: a conversation of its own, inside the same journal."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agents import RunContextWrapper, RunHooks, RunResult

from sinan_core.catalog.resolved import SubAgent
from sinan_core.errors import RunErrorKind, ToolError
from sinan_core.items import Item
from sinan_core.runtime.files.run_files import shown_files
from sinan_core.runtime.journal.effects import edited_and_pending_calls, with_effects
from sinan_core.runtime.journal.places import CallPlace, ConversationPlace
from sinan_core.runtime.journal.steps import Suspended
from sinan_core.runtime.loop.guardrails import Guardrails
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import ToolResult, as_parts
from sinan_core.sdk.failures import classify_run_error
from sinan_core.sdk.tool_errors import structured_tool_error
from sinan_core.stores.hold import LeaseLost

MAX_DEPTH = 16
_ENDS_THE_RUN = (
    RunErrorKind.APPROVAL_EXPIRED,
    RunErrorKind.WAIT_EXPIRED,
    RunErrorKind.BUDGET_EXCEEDED,
    RunErrorKind.CANCELLED,
    RunErrorKind.CATALOG_CHANGED,
    RunErrorKind.STORAGE_UNAVAILABLE,
)
"""What a sub-agent does not report to its parent as a mere tool error."""
_HAVE_RUN = "The tools that it had already run have taken effect: do not repeat them."


@dataclass(frozen=True)
class SubAgentCall:
    """Where a sub-agent's conversation takes place, and what `as_tool()` has set for it."""

    place: ConversationPlace
    guardrails: Guardrails
    """Those of the conversation that has made the call."""
    context: RunContextWrapper[Any] | None = None
    hooks: RunHooks[Any] | None = None
    max_turns: int | None = None
    has_extractor: bool = False


Converse = Callable[[list[Item], SubAgentCall], Awaitable[RunResult]]


async def call_sub_agent(
    scope: ConversationScope, sub_agent: SubAgent, call: ToolCall, place: CallPlace, converse: Converse
) -> ToolResult:
    inside, options = SubAgentCall(place.sub_agent, scope.guardrails), sub_agent.options
    if options:
        context = options.context(call.context, call.arguments)
        inside = SubAgentCall(
            inside.place, inside.guardrails, context, options.hooks, options.max_turns, bool(options.extractor)
        )
    try:
        if inside.place.depth > MAX_DEPTH:
            raise ToolError(f"Sub-agents can be nested at most {MAX_DEPTH} deep.")
        result = await converse(await sub_agent.input(call.arguments), inside)
        value = result.final_output
        if options:
            is_guarded = any(agent.output_guardrails for agent in sub_agent.agent().reachable())
            value = await options.output(result, is_guarded=is_guarded)
    except Exception as error:
        if isinstance(error, Suspended | LeaseLost) or classify_run_error(error) in _ENDS_THE_RUN:
            raise
        ran = [begun.tool for _, begun in scope.run.journal.begun_tools(inside.place, sub_agents=True)]
        failure, unsaid = await _failure(call, error, ran), edited_and_pending_calls(scope.run.journal, place)
        return failure._replace(output=with_effects(failure.output, unsaid))
    answer = await call.judged(value)
    files = [dict(file.as_part()) for file in shown_files(scope.run.journal, inside.place)]
    return answer._replace(output=[*as_parts(answer.output), *files]) if files and not answer.failed else answer


async def _failure(call: ToolCall, error: Exception, ran: list[str]) -> ToolResult:
    if (own := await call.tool.callee.explain(call.context, error)) is not None:
        return ToolResult(f"{own}\n{_HAVE_RUN} They are: {', '.join(ran)}." if ran else own, True)
    report = json.loads(structured_tool_error(call.context, error))
    if ran:
        report["tools_already_run"] = ran
        report["retry_hint"] += f" {_HAVE_RUN}"
    return ToolResult.of(report)
