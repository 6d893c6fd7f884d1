"""Agents and run settings for a `Runner` that you drive yourself."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, Model, RunConfig, RunErrorHandlers, ToolExecutionConfig
from agents.tool_context import ToolContext

from sinan_core.catalog import Catalog
from sinan_core.catalog.definitions import DEFAULT_PROVIDER
from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool, SubAgent
from sinan_core.catalog.resolver import Resolver, note_origin
from sinan_core.doors.library.call import Call, library_parts, relay
from sinan_core.errors import ToolError
from sinan_core.items import text_of
from sinan_core.plain_json import as_text
from sinan_core.runtime.request import LiveObjects
from sinan_core.sdk.nested_runs import name_of
from sinan_core.sdk.outputs import output_schema, recover_invalid_final_output
from sinan_core.sdk.tool_errors import structured_tool_error
from sinan_core.sdk.usage import sdk_usage
from sinan_core.types.usage import Tokens


def create_agent_from_registry(
    agent_name: str, model_override: str | None = None, *, catalog: Catalog | None = None
) -> Agent[Any]:
    """A new SDK agent with its tools, guardrails, handoffs, sub-agents, knowledge and model settings."""
    resolver = library_parts(catalog)[0]
    entry = resolver.agent(agent_name)
    if model_override:
        agents = {**resolver.catalog.agents, agent_name: replace(entry.definition, model=model_override)}
        entry = Resolver(replace(resolver.catalog, agents=agents)).agent(agent_name)
    made = {agent: _standalone(agent, resolver.catalog) for agent in entry.reachable()}
    for agent, standalone in made.items():
        standalone.handoffs = [
            made[each.target()] if each.target and each.is_plain else each.handoff for each in agent.handoffs
        ]
    return made[entry]


def build_run_config(agent: Agent[Any]) -> RunConfig | None:
    """Tool-output trimming and guardrails ahead of approvals; `None` if the agent needs neither."""
    trim = library_parts(None)[0].adopt(agent).definition.tool_output_trim
    guarded = any(getattr(tool, "tool_input_guardrails", None) for tool in agent.tools)
    if not (trim or guarded):
        return None
    return RunConfig(
        call_model_input_filter=trim.build() if trim else None,
        tool_execution=ToolExecutionConfig(pre_approval_tool_input_guardrails=True) if guarded else None,
    )


def build_error_handlers(agent: Agent[Any]) -> RunErrorHandlers[Any] | None:
    """Recovery of structured output; `None` if the agent answers in text or has turned it off."""
    if output_schema(agent, recover=False) and library_parts(None)[0].adopt(agent).definition.invalid_output_recovery:
        return {"invalid_final_output": recover_invalid_final_output}
    return None


def _standalone(agent: ResolvedAgent, catalog: Catalog) -> Agent[Any]:
    """Put into the SDK's agent itself what the runtime would otherwise supply on each run."""
    definition = agent.definition
    standalone = agent.sdk_agent.clone(
        model_settings=copy.copy(agent.sdk_agent.model_settings),
        tools=[_guarded(tool, agent, catalog) if isinstance(tool, ResolvedTool) else tool for tool in agent.tools],
        input_guardrails=list(agent.input_guardrails),
        output_guardrails=[check.guardrail for check in agent.output_guardrails],
    )
    has_provider = definition.provider != DEFAULT_PROVIDER or DEFAULT_PROVIDER in catalog.providers
    if has_provider and not isinstance(standalone.model, Model):
        providers, name = library_parts(catalog)[1], name_of(standalone.model)
        standalone.model = providers.models(definition.provider, name, providers.connect(definition.provider, name))[0]
    return standalone


def _guarded(resolved: ResolvedTool, owner: ResolvedAgent, catalog: Catalog) -> FunctionTool:
    tool = copy.copy(resolved.tool)
    note_origin(tool, resolved)
    tool.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), *owner.tool_guardrails] or None
    tool.needs_approval = resolved.policy.needs_approval
    if (sub_agent := resolved.sub_agent) and not sub_agent.options:

        async def run_sub_agent(context: ToolContext[Any], arguments: str) -> str:
            live = LiveObjects(context.context, as_tool=True, tool_guardrails=owner.tool_guardrails)
            try:
                message = "".join(map(text_of, await sub_agent.input(resolved.validate(arguments))))
                return await _run(Call(None, catalog, live), sub_agent, message, context)
            except Exception as error:
                return structured_tool_error(context, error)

        tool.on_invoke_tool = run_sub_agent
    return tool


async def _run(call: Call, sub_agent: SubAgent, message: str, context: ToolContext[Any]) -> str:
    run = await relay(call.turn(sub_agent.agent().name, message))
    context.usage.add(sdk_usage(Tokens.from_usage(run.usage)))
    if not run.success:
        raise call.outcome.error or ToolError("A sub-agent can wait only in a run that Sinan starts.")
    return as_text(run.response)
