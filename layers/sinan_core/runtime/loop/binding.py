"""A shared agent's copy for one run, with every model call, tool and handoff going through the journal."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, ModelSettings, RunContextWrapper, Tool, UserError, handoff
from agents.models import get_default_model, get_default_model_settings

from sinan_core.catalog import AgentDefinition, MCPServerConfig
from sinan_core.runtime.builder import AgentTool
from sinan_core.runtime.loop.model_step import ModelStep
from sinan_core.runtime.loop.scope import Frame, RunState
from sinan_core.runtime.loop.tool_step import RunSubAgent, ToolStep
from sinan_core.sdk.outputs import output_schema

TakeOver = Callable[[Handoff[Any, Any], RunContextWrapper[Any], str], Awaitable[Agent[Any]]]


def may_use(offer: AgentDefinition | MCPServerConfig | None, caller: str) -> bool:
    return offer is None or offer.callers is None or caller in offer.callers


def reachable(run: RunState, name: str) -> bool:
    """An agent that is closed to a remote caller cannot be had through another agent either."""
    return run.record.local or may_use(run.builder.catalog.agents.get(name), run.record.caller)


async def bind(
    frame: Frame, source: Agent[Any], *, addressed: bool, sub_agent: RunSubAgent, take_over: TakeOver
) -> Agent[Any]:
    """`addressed` says that this is the agent the request names, to which its overrides apply."""
    run = frame.run
    definition = run.builder.definition_of(source)
    context = RunContextWrapper(run.context)
    chosen = (run.request.model if addressed else None) or source.model or get_default_model()
    model = chosen if isinstance(chosen, Model) else run.providers.model(definition.provider, chosen)
    name = chosen if isinstance(chosen, str) else str(getattr(chosen, "model", ""))
    settings = await _settings(run, source, definition, context, name, addressed)
    tools = [] if frame.rescuing else await _tools(frame, source, definition, context)
    handoffs = [] if frame.rescuing else [h if isinstance(h, Handoff) else handoff(h) for h in source.handoffs]

    def recorded(original: Handoff[Any, Any]) -> Handoff[Any, Any]:
        return replace(original, on_invoke_handoff=lambda ctx, arguments: take_over(original, ctx, arguments))

    return source.clone(
        model=ModelStep(frame, definition, model, name),
        model_settings=replace(settings, tool_choice=None) if frame.rescuing else settings,
        tools=[
            ToolStep(frame, definition, tool, sub_agent).stand_in() if isinstance(tool, FunctionTool) else tool
            for tool in tools
        ],
        handoffs=[recorded(h) for h in handoffs if reachable(run, h.agent_name)],
        output_type=output_schema(source, recover=definition.invalid_output_recovery),
        mcp_servers=[],
        input_guardrails=[],
        output_guardrails=[],
    )


async def _tools(
    frame: Frame, source: Agent[Any], definition: AgentDefinition, context: RunContextWrapper[Any]
) -> list[Tool]:
    run = frame.run
    tools = [tool for tool in source.tools if not isinstance(tool, AgentTool) or reachable(run, tool.agent_name)]
    tools += frame.steering.tools()
    if source.mcp_servers:
        tools += await source.get_mcp_tools(context)
    for server in definition.remote_mcp_servers:
        from sinan_core.runtime.loop.remote_tools import remote_tools

        remote = await remote_tools(run, server, source)
        if taken := {tool.name for tool in tools} & {tool.name for tool in remote}:
            raise UserError(f"The MCP server {server} offers tools that {source.name} has already: {sorted(taken)}.")
        tools += remote
    return tools


async def declared_settings(
    source: Agent[Any], definition: AgentDefinition, context: RunContextWrapper[Any]
) -> ModelSettings:
    if definition.model_settings_fn is None:
        return source.model_settings
    dynamic: Any = definition.model_settings_fn(context)
    return source.model_settings.resolve(await dynamic if inspect.isawaitable(dynamic) else dynamic)


async def _settings(
    run: RunState,
    source: Agent[Any],
    definition: AgentDefinition,
    context: RunContextWrapper[Any],
    model: str,
    addressed: bool,
) -> ModelSettings:
    settings = await declared_settings(source, definition, context)
    if addressed:
        if run.request.model and not isinstance(source.model, Model):
            settings = _with_defaults_of(model, source.model, settings)
        settings = settings.resolve(run.request.model_settings).resolve(run.live.model_settings)
    key = run.request.prompt_cache_key
    if key is None and not isinstance(source.model, Model) and run.providers.is_openai(definition.provider):
        key = run.record.session.digest  # other hosts may refuse the parameter
    extras: Any = (settings.extra_args, settings.extra_body)
    if key and not any("prompt_cache_key" in (extra or ()) for extra in extras):
        settings = replace(settings, extra_args={**(settings.extra_args or {}), "prompt_cache_key": key})
    return settings


def _with_defaults_of(model: str, former: str | None, settings: ModelSettings) -> ModelSettings:
    """Swap the defaults that the SDK chose for one model, which another may refuse, for the new model's."""
    old, new = get_default_model_settings(former), get_default_model_settings(model)
    names = [name for name in ("reasoning", "verbosity") if getattr(settings, name) == getattr(old, name)]
    return replace(settings, **{name: getattr(new, name) for name in names})
