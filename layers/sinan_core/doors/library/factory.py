"""Agents and run settings for a `Runner` that you drive yourself."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, Model, RunConfig, RunErrorHandlers, ToolExecutionConfig
from agents.tool_context import ToolContext

from sinan_core.catalog import AgentDefinition, Catalog
from sinan_core.doors.library.call import Call, library_parts, relay
from sinan_core.errors import structured_tool_error
from sinan_core.runtime.budgets import flat_usage, sdk_usage
from sinan_core.runtime.builder import AgentTool, Builder, CatalogAgent
from sinan_core.runtime.providers import DEFAULT
from sinan_core.runtime.runs.request import LiveObjects
from sinan_core.runtime.tool_calls import as_text
from sinan_core.sdk.outputs import output_schema, recover_invalid_final_output


def create_agent_from_registry(
    agent_name: str, model_override: str | None = None, *, catalog: Catalog | None = None
) -> CatalogAgent:
    """A new SDK agent with its tools, guardrails, handoffs, sub-agents, knowledge and model settings."""
    builder = _StandaloneBuilder(library_parts(catalog)[0].catalog)
    if model_override:
        overridden = {agent_name: replace(builder.definition(agent_name), model=model_override)}
        builder.catalog = replace(builder.catalog, agents={**builder.catalog.agents, **overridden})
    return builder.agent(agent_name)


def build_run_config(agent: Agent[Any]) -> RunConfig | None:
    """Tool-output trimming and guardrails ahead of approvals; `None` if the agent needs neither."""
    trim = library_parts(None)[0].definition_of(agent).tool_output_trim
    guarded = any(getattr(tool, "tool_input_guardrails", None) for tool in agent.tools)
    if not (trim or guarded):
        return None
    return RunConfig(
        call_model_input_filter=trim.build() if trim else None,
        tool_execution=ToolExecutionConfig(pre_approval_tool_input_guardrails=True) if guarded else None,
    )


def build_error_handlers(agent: Agent[Any]) -> RunErrorHandlers[Any] | None:
    """Recovery of structured output; `None` if the agent answers in text or has turned it off."""
    if output_schema(agent, recover=False) and library_parts(None)[0].definition_of(agent).invalid_output_recovery:
        return {"invalid_final_output": recover_invalid_final_output}
    return None


class _StandaloneBuilder(Builder):
    """Puts into the agent itself what the pipeline would otherwise supply on each run."""

    def build(self, definition: AgentDefinition) -> CatalogAgent:
        agent = super().build(definition)
        agent.tools = [self._guarded(tool, agent) if isinstance(tool, FunctionTool) else tool for tool in agent.tools]
        if definition.provider != DEFAULT or DEFAULT in self.catalog.providers:
            agent.model = self._model(definition)
        return agent

    def _model(self, definition: AgentDefinition) -> Model:
        providers = library_parts(self.catalog)[1]
        return providers.model(definition.provider, definition.model, providers.connect(definition.provider))

    def _guarded(self, original: FunctionTool, agent: CatalogAgent) -> FunctionTool:
        tool = copy.copy(original)
        tool.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), *agent.tool_guardrails] or None
        if isinstance(tool, AgentTool):

            async def run_sub_agent(context: ToolContext[Any], arguments: str) -> str:
                try:
                    return await self._run(tool, context, tool.message(arguments))
                except Exception as error:
                    return structured_tool_error(context, error)

            tool.on_invoke_tool = run_sub_agent
        return tool

    async def _run(self, tool: AgentTool, context: ToolContext[Any], message: str) -> str:
        call = Call(None, self.catalog, LiveObjects(context.context, as_tool=True))
        run = await relay(call.turn(tool.agent_name, message))
        context.usage.add(sdk_usage(flat_usage(run["usage"])))
        if not run["success"]:
            raise call.outcome.error or ValueError("A sub-agent can wait for approval only in a run that Sinan starts.")
        return as_text(run["response"])
