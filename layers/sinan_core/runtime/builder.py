"""The one place where definitions become SDK agents."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    InputGuardrail,
    ModelSettings,
    OutputGuardrail,
    RunContextWrapper,
    Tool,
    ToolInputGuardrail,
)
from agents.models import get_default_model_settings
from agents.tool_context import ToolContext
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from sinan_core.catalog import AgentDefinition, Catalog
from sinan_core.runtime.tool_calls import describe_problems


@dataclass
class CatalogAgent(Agent[Any]):
    """An agent that remembers the settings for which the SDK's `Agent` has no field."""

    definition: AgentDefinition = field(kw_only=True, repr=False)
    tool_guardrails: list[ToolInputGuardrail[Any]] = field(kw_only=True, repr=False)


@dataclass
class AgentTool(FunctionTool):
    """An agent offered as a tool."""

    agent_name: str = field(kw_only=True)
    agent: Callable[[], Agent[Any]] = field(kw_only=True, repr=False)
    parameters: TypeAdapter[Any] = field(kw_only=True, repr=False)

    def message(self, arguments: str) -> str:
        try:
            value = self.parameters.validate_json(arguments or "{}")
        except ValidationError as error:
            raise ValueError(describe_problems(error)) from None
        return value.input if isinstance(value, _Request) else self.parameters.dump_json(value).decode()


class _Request(BaseModel, defer_build=True, title="Request"):
    input: str = Field(description="What the agent should do.")


class Builder:
    """Builds each agent once. The results hold no per-run state, so all runs share them."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._agents: dict[str, CatalogAgent] = {}
        self._agent_tools: dict[str, AgentTool] = {}

    def agent(self, name: str) -> CatalogAgent:
        new: dict[str, CatalogAgent] = {}
        names = [name]
        while names:  # first the agents and then their links, since handoffs may form cycles
            if (next_name := names.pop()) not in self._agents and next_name not in new:
                new[next_name] = self.build(self.definition(next_name))
                names += new[next_name].definition.handoffs
        self._agents.update(new)
        for agent in new.values():
            agent.handoffs = [self._agents[target] for target in agent.definition.handoffs]
        return self._agents[name]

    def definition(self, name: str) -> AgentDefinition:
        if name not in self.catalog.agents:
            raise ValueError(f"Agent {name!r} not found. The agents are: {', '.join(self.catalog.agents) or 'none'}.")
        return self.catalog.agents[name]

    def definition_of(self, agent: Agent[Any]) -> AgentDefinition:
        """An agent assembled by hand takes its run-level settings from the definition of the same name, if any."""
        if isinstance(agent, CatalogAgent):
            return agent.definition
        return self.catalog.agents.get(agent.name) or AgentDefinition(name=agent.name, description="")

    def build(self, definition: AgentDefinition) -> CatalogAgent:
        guardrails = [self._guardrail(definition, name) for name in definition.guardrails]
        declared = ModelSettings(
            retry=definition.model_retry.build() if definition.model_retry else None, timeout=definition.model_timeout
        )
        return CatalogAgent(
            name=definition.name,
            handoff_description=definition.description,
            instructions=_instructions(definition),
            model=definition.model,
            model_settings=declared.resolve(definition.model_settings or get_default_model_settings(definition.model)),
            tools=[
                *(self._tool(definition, name) for name in definition.tools),
                *definition.build_hosted_tools(),
            ],
            input_guardrails=[guardrail for guardrail in guardrails if isinstance(guardrail, InputGuardrail)],
            output_guardrails=[guardrail for guardrail in guardrails if isinstance(guardrail, OutputGuardrail)],
            tool_guardrails=[guardrail for guardrail in guardrails if isinstance(guardrail, ToolInputGuardrail)],
            output_type=definition.output_dataclass,
            definition=definition,
        )

    def _guardrail(self, definition: AgentDefinition, name: str) -> Any:
        if not (guardrail := self.catalog.guardrails.get_guardrail(name)):
            raise ValueError(f"Guardrail {name!r} of agent {definition.name!r} not found. Register it first.")
        return guardrail.function

    def _tool(self, definition: AgentDefinition, name: str) -> Tool:
        if tool := self.catalog.tools.get_tool(name):
            return tool.sdk_tool()
        if name not in self.catalog.agents:
            raise ValueError(f"Tool {name!r} of agent {definition.name!r} not found. Register it first.")
        if name not in self._agent_tools:
            parameters: TypeAdapter[Any] = TypeAdapter(self.catalog.agents[name].as_tool_parameters or _Request)
            self._agent_tools[name] = AgentTool(
                name=re.sub(r"[^a-zA-Z0-9_-]", "_", name),
                description=self.catalog.agents[name].description,
                params_json_schema=parameters.json_schema(),
                on_invoke_tool=_run_by_the_pipeline,
                agent_name=name,
                agent=partial(self.agent, name),
                parameters=parameters,
            )
        return self._agent_tools[name]


async def _run_by_the_pipeline(context: ToolContext[Any], arguments: str) -> str:
    raise NotImplementedError("The pipeline runs a sub-agent itself, so that its steps are recorded.")


def _instructions(definition: AgentDefinition) -> Any:
    def with_knowledge(text: str | None) -> str:
        text, knowledge = text or definition.description, definition.knowledge_text
        return f"{text}\n\n{knowledge}" if knowledge and knowledge.strip() not in text else text

    source = definition.instructions
    if not callable(source):
        return with_knowledge(source)

    async def dynamic(context: RunContextWrapper[Any], agent: Agent[Any]) -> str:
        text = source(context, definition)
        return with_knowledge(await text if inspect.isawaitable(text) else text)

    return dynamic
