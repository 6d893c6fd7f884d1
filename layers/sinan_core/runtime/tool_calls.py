"""One call of a function tool, the same whether an agent or an MCP client makes it: validate, screen, then run."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterable
from typing import Any

from agents import (
    Agent,
    ModelBehaviorError,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailData,
    ToolOutputGuardrailTripwireTriggered,
)
from agents.tool_context import ToolContext

from sinan_core.catalog.resolved import ResolvedTool
from sinan_core.plain_json import as_text, dumps
from sinan_core.runtime.journal.history import UNKNOWN_OUTCOME
from sinan_core.runtime.tool_results import ToolResult
from sinan_core.sdk.arguments import Arguments, BadArguments
from sinan_core.sdk.callee import Outcome, context_with, describe_failure
from sinan_core.sdk.failures import log_fields
from sinan_core.user_code import call_on_loop, call_user_code

MAX_APPROVERS = 50

log = logging.getLogger("sinan")


class ToolCall:
    """A call with validated arguments. Guardrails, the approval rule and the tool all get these and no others."""

    def __init__(self, tool: ResolvedTool, context: ToolContext[Any], arguments: Arguments) -> None:
        self.tool = tool
        self.arguments = arguments
        self.context = context_with(context, arguments)

    @classmethod
    async def validate(cls, tool: ResolvedTool, context: ToolContext[Any], text: str) -> ToolCall | ToolResult:
        """The call, or the result that tells the model what is wrong with its arguments."""
        try:
            return cls(tool, context, await call_on_loop(tool.validate, text))
        except BadArguments as error:
            message = f"Invalid arguments for {tool.name}: {error}"
            own = await tool.callee.explain(context, ModelBehaviorError(message))
            return ToolResult.error(message) if own is None else ToolResult(own, True)
        except Exception as error:
            return ToolResult(describe_failure(tool.name, error, tool.callee.module), True)

    async def with_exactly(self, arguments: Any) -> ToolCall | None:
        """The call with other arguments, if they come through validation unchanged."""
        other = await self.validate(self.tool, self.context, dumps(arguments))
        return other if isinstance(other, ToolCall) and other.arguments.values == arguments else None

    async def screen(self, guardrails: Iterable[ToolInputGuardrail[Any]] = ()) -> ToolResult | None:
        """Run the tool's input guardrails and the given ones. A result means that the tool must not run."""
        own = self.tool.tool.tool_input_guardrails or ()
        for guardrail in {id(each): each for each in (*own, *guardrails)}.values():
            data = ToolInputGuardrailData(self.context, self._agent)
            if blocked := await _blocked(guardrail, data, ToolInputGuardrailTripwireTriggered):
                return blocked
        return None

    async def needs_approval(self) -> bool:
        """A rule that raises leaves the decision to a person."""
        rule = self.tool.policy.needs_approval
        if not callable(rule):
            return rule
        try:
            return bool(await self._apply(rule))
        except Exception as error:
            log.error("An approval rule raised", extra={"tool": self.tool.name, **log_fields(error)})
            return True

    async def approvers(self) -> list[str] | None:
        """Those that the tool names for this call, or none if the default applies. `None` if nobody may decide."""
        rule = self.tool.policy.approvers
        if not callable(rule):
            return list(rule)
        try:
            named = await self._apply(rule)
            if named is not None and not _is_a_list_of_names(named):
                raise TypeError(f"A rule must return None, or a list of at most {MAX_APPROVERS} names.")
        except Exception as error:
            log.error("The rule for a tool's approvers failed", extra={"tool": self.tool.name, **log_fields(error)})
            return None
        return [] if named is None else list(dict.fromkeys(named)) or None

    async def run(self) -> ToolResult:
        return await self.result_of(await self.start())

    async def start(self) -> Outcome:
        """Run the tool within its timeout."""
        return await self.tool.callee.run(self.context, self.arguments)

    async def result_of(self, outcome: Outcome) -> ToolResult:
        """Apply the tool's own output guardrails."""
        if not outcome.is_unknown or self.tool.repeatable:
            result = await self.judged(outcome.value)
            return result._replace(failed=result.failed or outcome.is_unknown or outcome.error is not None)
        result = await self.judged(outcome.value) if outcome.is_explained else ToolResult(UNKNOWN_OUTCOME, True)
        return result._replace(failed=True, unknown=True)

    async def judged(self, value: Any) -> ToolResult:
        """The result for what the tool has returned, or what one of its output guardrails has put in its place."""
        for guardrail in self.tool.tool.tool_output_guardrails or ():
            data = ToolOutputGuardrailData(self.context, self._agent, value)
            if blocked := await _blocked(guardrail, data, ToolOutputGuardrailTripwireTriggered):
                return blocked
        return ToolResult.of(value)

    async def _apply(self, rule: Callable[..., Any]) -> Any:
        return await call_on_loop(rule, self.context, copy.deepcopy(self.arguments.values), self.context.tool_call_id)

    @property
    def _agent(self) -> Agent[Any]:
        return self.context.agent if isinstance(self.context.agent, Agent) else Agent(name="mcp")


def _is_a_list_of_names(value: Any) -> bool:
    is_short = isinstance(value, list | tuple | set) and len(value) <= MAX_APPROVERS
    return is_short and all(isinstance(name, str) and name.isprintable() for name in value)


async def _blocked(guardrail: Any, data: Any, tripwire: type[Exception]) -> ToolResult | None:
    try:
        verdict = await call_user_code(guardrail.guardrail_function, data)
        behavior = verdict.behavior
    except Exception as error:
        log.error("A guardrail raised", extra={"guardrail": guardrail.get_name(), **log_fields(error)})
        return ToolResult.error(f"The guardrail {guardrail.get_name()} could not check this call, and so blocked it.")
    if behavior["type"] == "raise_exception":
        raise tripwire(guardrail, verdict)
    return ToolResult(as_text(behavior["message"]), True) if behavior["type"] == "reject_content" else None
