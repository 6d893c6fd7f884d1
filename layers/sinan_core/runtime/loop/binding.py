"""A resolved agent as the SDK's loop gets it for one conversation: its model, tools and handoffs are all steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, Model, ModelSettings, RunContextWrapper, Tool, UserError

from sinan_core.catalog import AgentDefinition
from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool
from sinan_core.runtime.loop.handoff_step import HandoffStep, TakeOver
from sinan_core.runtime.loop.model_step import ChosenModel, ModelStep
from sinan_core.runtime.loop.scope import ConversationScope, RunScope
from sinan_core.runtime.loop.tool_step import RunSubAgent, ToolStep
from sinan_core.sdk.defaults import get_default_model, with_defaults_of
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

    async def bind(self, agent: ResolvedAgent, *, addressed: bool, rescue: bool = False) -> Agent[Any]:
        """The request's overrides apply to the agent that it has `addressed`. One in a `rescue` can only answer."""
        source, definition = agent.sdk_agent, agent.definition
        chosen = (self._run.request.model if addressed else None) or source.model or get_default_model()
        model = (
            chosen if isinstance(chosen, Model) else self._run.dependencies.providers.model(definition.provider, chosen)
        )
        settings = await _settings(self._run, agent, addressed)
        if rescue:
            settings = replace(settings, tool_choice=None)
        return source.clone(
            instructions=self._instructions(source),
            model=ModelStep(self._scope, definition, ChosenModel(model, settings.timeout), rescue),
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
        source = agent.sdk_agent
        added = self._scope.steering.tools() + (
            await source.get_mcp_tools(self._run.context) if source.mcp_servers else []
        )
        tools = [
            *agent.tools,
            *(ResolvedTool.undescribed(each) if isinstance(each, FunctionTool) else each for each in added),
        ]
        for server in agent.definition.remote_mcp_servers:
            from sinan_core.runtime.loop.remote_tools import remote_tools  # loads the MCP library

            remote = await remote_tools(self._run, server, source)
            if taken := {tool.name for tool in tools} & {tool.name for tool in remote}:
                raise UserError(f"The MCP server {server} offers tools that {agent.name} has already: {sorted(taken)}.")
            tools += remote
        return [tool for tool in tools if not isinstance(tool, ResolvedTool) or self._is_available(tool)]

    def _is_available(self, tool: ResolvedTool) -> bool:
        if tool.sub_agent and not self._run.may_reach(tool.sub_agent.agent().definition):
            return False
        return tool.tool.is_enabled is not False

    def _tool(self, agent: ResolvedAgent, tool: ResolvedTool | Tool) -> Tool:
        if not isinstance(tool, ResolvedTool):
            return tool
        step = ToolStep(self._scope, agent, tool, self._run_sub_agent)
        return stand_in(tool.tool, step.answer, self._enabled_as_recorded(tool.name, tool.tool.is_enabled))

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
            return bool(await call_on_loop(is_enabled, context, agent) if callable(is_enabled) else is_enabled)

        return decide

    def _instructions(self, source: Agent[Any]) -> Any:
        if not callable(write := source.instructions):
            return write

        async def instructions(context: RunContextWrapper[Any], agent: Agent[Any]) -> Any:
            return await call_on_loop(write, context, agent)

        return instructions


async def declared_settings(
    source: Agent[Any], definition: AgentDefinition, context: RunContextWrapper[Any]
) -> ModelSettings:
    if definition.model_settings_fn is None:
        return source.model_settings
    return source.model_settings.resolve(await call_on_loop(definition.model_settings_fn, context))


async def _settings(run: RunScope, agent: ResolvedAgent, addressed: bool) -> ModelSettings:
    request, own_model = run.request, agent.sdk_agent.model
    settings = await declared_settings(agent.sdk_agent, agent.definition, run.context)
    if addressed:
        if request.model and not isinstance(own_model, Model):
            settings = with_defaults_of(request.model, own_model, settings)
        settings = settings.resolve(request.model_settings).resolve(run.live.model_settings)
    key = request.prompt_cache_key
    if (
        key is None
        and not isinstance(own_model, Model)
        and run.dependencies.providers.is_openai(agent.definition.provider)
    ):
        key = run.record.session.digest  # other hosts may refuse the parameter
    extras: Any = (settings.extra_args, settings.extra_body)
    if key and not any("prompt_cache_key" in (extra or ()) for extra in extras):
        settings = replace(settings, extra_args={**(settings.extra_args or {}), "prompt_cache_key": key})
    return settings
