"""Approvals that a provider asks for before it calls a hosted MCP tool."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from agents import FunctionTool, HostedMCPTool, MCPToolApprovalFunctionResult, MCPToolApprovalRequest

from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool, ToolPolicy
from sinan_core.items import Item
from sinan_core.run_info import acting_as
from sinan_core.runtime.journal.entries import Begun, Result
from sinan_core.runtime.journal.history import UNKNOWN_OUTCOME
from sinan_core.runtime.journal.places import CallPlace
from sinan_core.runtime.loop.approval import Approving
from sinan_core.runtime.loop.cursor import MadeCall
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import ToolResult
from sinan_core.sdk.callee import context_without_agent
from sinan_core.sdk.function_tools import not_called
from sinan_core.user_code import call_on_loop

_ANSWER = "mcp_approval_response"


class HostedApprovalStep:
    """Decides once on each request: by the tool guardrails, and then by the tool's callback or else by a person."""

    def __init__(self, scope: ConversationScope, agent: ResolvedAgent, tool: HostedMCPTool) -> None:
        self._scope = scope
        self._agent = agent
        self._tool = tool

    def stand_in(self) -> HostedMCPTool:
        return replace(self._tool, on_approval_request=self._answer)

    async def _answer(self, request: MCPToolApprovalRequest) -> MCPToolApprovalFunctionResult:
        scope, run = self._scope, self._scope.run
        made = scope.cursor.calls[request.data.id]
        try:
            with acting_as(run.info(made.place)):
                result = await run.steps.step(made.place.result, partial(self._decide, made, request))
        except Exception as error:
            scope.cursor.defer(error)
            return {"approve": False}
        verdict: Any = result.item
        return {"approve": verdict["approve"], "reason": verdict.get("reason", "")}

    async def _decide(self, made: MadeCall, request: MCPToolApprovalRequest) -> Result:
        scope, asked, callback = self._scope, request.data, self._tool.on_approval_request
        anything = FunctionTool(asked.name, "", {}, not_called, strict_json_schema=False)
        tool = ResolvedTool(anything, ToolPolicy(needs_approval=not callback), server=asked.server_label)
        context = context_without_agent(scope.run.context.context, anything, asked.id, asked.arguments)
        context.agent = self._agent.sdk_agent
        approving = Approving(scope, made, self._agent.name)
        call = await ToolCall.validate(tool, context, asked.arguments)
        if isinstance(call, ToolCall):
            call = await call.screen(scope.guardrails.for_tools) or await approving.approved(call)
        if isinstance(call, ToolResult):
            return Result(item={"approve": False, "reason": call.text}, shown=True)
        verdict = await call_on_loop(callback, request) if callback else {"approve": True}
        return Result(
            item={"approve": bool(verdict["approve"]), "reason": str(verdict.get("reason") or "")}, shown=True
        )


class ApprovedCalls:
    """The request that carries an approval is what makes the call, so it gets a tool call's guarantee.

    The call's outcome is stored as unknown before that request, and as known with its answer. No later request carries
    the approval of a call whose outcome has stayed unknown.
    """

    def __init__(self, scope: ConversationScope) -> None:
        self._scope = scope
        self._journal = scope.run.journal
        self._under_way: list[CallPlace] = []

    async def send(self, items: list[Item]) -> list[Item]:
        """The input as it may be sent."""
        scope, journal, self._under_way = self._scope, self._journal, []
        requests = scope.cursor.hosted_approvals
        if not requests:
            return items
        sent = []
        for item in items:
            if item.get("type") == _ANSWER and item["approve"] and (call_id := item["approval_request_id"]) in requests:
                made, agent = requests[call_id]
                place = made.place
                if (result := journal.get(place.result)) and result.unknown:
                    item = {**item, "approve": False, "reason": UNKNOWN_OUTCOME}
                elif call_id in scope.cursor.calls:
                    key, now = scope.run.info(place).idempotency_key, scope.run.dependencies.clock.now()
                    journal.record(place.begun, Begun(call_id, made.item["name"], key, agent, now))
                    self._under_way.append(place)
            sent.append(item)
        self._mark(unknown=True)
        await journal.save()
        return sent

    def note_known(self) -> None:
        """The provider has answered, or has turned the request away unread.

        After an answer, call this just before the response is recorded, so that one write has both.
        """
        self._mark(unknown=False)

    def _mark(self, *, unknown: bool) -> None:
        for place in self._under_way:
            self._journal.record(place.result, replace(self._journal.get(place.result) or Result(), unknown=unknown))
