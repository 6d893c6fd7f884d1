"""A resolved agent as the SDK's loop gets it for one conversation: its model, tools and handoffs are all steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, HostedMCPTool, RunContextWrapper, Tool

from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool
from sinan_core.runtime.loop.client_tools import client_tools
from sinan_core.runtime.loop.handoff_step import HandoffStep, TakeOver
from sinan_core.runtime.loop.hosted_approvals import HostedApprovalStep
from sinan_core.runtime.loop.model_choice import choices_for, settings_for
from sinan_core.runtime.loop.model_step import ModelStep
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.loop.tool_step import RunSubAgent, ToolStep
from sinan_core.sdk.function_tools import stand_in
from sinan_core.sdk.outputs import output_schema
from sinan_core.user_code import call_on_loop


class Binder:
    """Makes the SDK's agents for one conversation, which supplies the two ways to go on to another agent."""

    def __init__(self, scope: ConversationScope, run_sub_agent: RunSubAgent, take_over: TakeOver) -> None:
        self._scope = scope
        self._run = scope.run
        self._run_sub_agent = run_sub_agent
        self._take_over = take_over
        self._bound: set[ResolvedAgent] = set()

    async def bind(self, agent: ResolvedAgent, *, addressed: bool, rescue: bool = False) -> Agent[Any]:
        """The request's overrides apply to the agent that it has `addressed`. One in a `rescue` can only answer."""
        source, definition = agent.sdk_agent, agent.definition
        choices = choices_for(self._run, agent, addressed=addressed)
        settings = await settings_for(self._run, agent, addressed=addressed)
        is_back = agent in self._bound and source.reset_tool_choice  # it has made a call, to hand off
        reports_a_call = self._scope.is_root and self._run.request.origin  # it would be made to detach another
        if rescue or is_back or reports_a_call:
            settings = replace(settings, tool_choice=None)
        self._bound.add(agent)
        return source.clone(
            instructions=self._instructions(source),
            tool_use_behavior=self._tool_use_behavior(source),
            model=ModelStep(self._scope, definition, choices, settings.timeout, rescue),
            model_settings=replace(settings, timeout=None),
            tools=[] if rescue else [self._tool(agent, tool) for tool in await self._tools_of(agent)],
            handoffs=[] if rescue else self._handoffs(agent),
            output_type=output_schema(source, recover=definition.invalid_output_recovery),
            mcp_servers=[],
            input_guardrails=[],
            output_guardrails=[],
            hooks=None,
        )

    async def _tools_of(self, agent: ResolvedAgent) -> list[ResolvedTool | Tool]:
        added = self._scope.steering.tools()
        tools = [
            *agent.tools,
            *(ResolvedTool.undescribed(each) if isinstance(each, FunctionTool) else each for each in added),
        ]
        if agent.sdk_agent.mcp_servers or agent.definition.remote_mcp_servers:
            from sinan_core.runtime.loop.remote_tools import remote_tools  # loads the MCP library

            visible = self._run.dependencies.resolver.visible_tools  # or end users would be shown a remote tool's data
            tools = [*await remote_tools(self._run, agent, _names_taken(agent, tools) | visible), *tools]
        if self._run.request.client_tools and self._scope.is_root:
            tools += client_tools(self._run.request.client_tools, _names_taken(agent, tools))
        return [tool for tool in tools if not isinstance(tool, ResolvedTool) or self._is_available(tool)]

    def _is_available(self, tool: ResolvedTool) -> bool:
        if tool.sub_agent and not self._run.may_reach(tool.sub_agent.agent().definition):
            return False
        return tool.tool.is_enabled is not False

    def _tool(self, agent: ResolvedAgent, tool: ResolvedTool | Tool) -> Tool:
        if isinstance(tool, HostedMCPTool):
            return HostedApprovalStep(self._scope, agent, tool).stand_in()
        if not isinstance(tool, ResolvedTool):
            return tool
        step = ToolStep(self._scope, agent, tool, self._run_sub_agent)
        return stand_in(tool.for_providers, step.answer, self._enabled_as_recorded(tool.name, tool.tool.is_enabled))

    def _handoffs(self, agent: ResolvedAgent) -> list[Any]:
        handoffs = []
        for each in agent.handoffs:
            listed = self._run.dependencies.catalog.agents.get(each.handoff.agent_name)
            target = each.target().definition if each.target else listed
            if each.handoff.is_enabled is not False and (target is None or self._run.may_reach(target)):
                is_enabled = self._enabled_as_recorded(each.handoff.tool_name, each.handoff.is_enabled)
                handoffs.append(HandoffStep(self._scope, agent.name, each, self._take_over).stand_in(is_enabled))
        return handoffs

    def _enabled_as_recorded(self, name: str, is_enabled: bool | Callable[..., Any]) -> Any:
        """What a tool's `is_enabled` says now may differ from what it said when a replayed response was made."""
        if is_enabled is True and not self._scope.cursor.recorded:
            return True  # nothing of this conversation is left to replay

        async def decide(context: RunContextWrapper[Any], agent: Agent[Any]) -> bool:
            if (recorded := self._scope.cursor.was_enabled(name)) is not None:
                return recorded
            agent = self._scope.steering.agent_as_shown(agent)
            return bool(await call_on_loop(is_enabled, context, agent) if callable(is_enabled) else is_enabled)

        return decide

    def _instructions(self, source: Agent[Any]) -> Any:
        if not callable(write := source.instructions):
            return write

        async def instructions(context: RunContextWrapper[Any], agent: Agent[Any]) -> Any:
            self._scope.cursor.raise_deferred()
            if self._scope.cursor.recorded:
                return None
            return await call_on_loop(write, context, self._scope.steering.agent_as_shown(agent))

        return instructions

    def _tool_use_behavior(self, source: Agent[Any]) -> Any:
        if not callable(decide := source.tool_use_behavior):
            return decide

        async def once_all_have_results(context: RunContextWrapper[Any], results: list[Any]) -> Any:
            self._scope.cursor.raise_deferred()
            return await call_on_loop(decide, context, results)

        return once_all_have_results


def _names_taken(agent: ResolvedAgent, tools: list[ResolvedTool | Tool]) -> set[str]:
    return {*(tool.name for tool in tools), *(each.handoff.tool_name for each in agent.handoffs)}
