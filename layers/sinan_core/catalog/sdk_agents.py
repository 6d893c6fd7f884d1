"""The SDK's `Agent` for a definition: a new one, or the user's own with the definition's settings laid over it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from agents import Agent, ModelSettings, MultiProvider, RunContextWrapper, Tool

from sinan_core.catalog.definitions import DEFAULT_PROVIDER, AgentDefinition
from sinan_core.sdk.defaults import get_default_model, get_default_model_settings, with_defaults_of
from sinan_core.sdk.nested_runs import name_of
from sinan_core.user_code import call_on_loop


@dataclass
class CatalogAgent(Agent[Any]):
    """An SDK agent that remembers the definition that it was made from."""

    definition: AgentDefinition = field(kw_only=True, repr=False)


def sdk_agent_for(definition: AgentDefinition, function_tools: list[Tool]) -> CatalogAgent:
    settings = definition.model_settings or get_default_model_settings(name_of(definition.model))
    return CatalogAgent(
        name=definition.name,
        handoff_description=definition.description,
        instructions=_instructions(definition.instructions, definition.description, definition, definition),
        model=definition.model,
        model_settings=_limits(definition).resolve(settings),
        tools=[*function_tools, *definition.build_hosted_tools()],
        output_type=definition.output_dataclass,
        definition=definition,
    )


def with_settings(agent: Agent[Any], definition: AgentDefinition) -> Agent[Any]:
    """The user's agent itself if nothing changes it, and else a copy."""
    model, settings, registered = agent.model, agent.model_settings, definition.sdk_agent
    if registered and definition.model != (registered.model or get_default_model()):
        model = definition.model
    elif isinstance(model, str) and definition.provider == DEFAULT_PROVIDER:
        prefix, _, name = model.partition("/")  # as the SDK's `Runner` reads it
        if name and prefix in ("openai", "litellm", "any-llm"):
            model = name if prefix == "openai" else MultiProvider().get_model(model)
    if model is not agent.model:
        settings = with_defaults_of(name_of(model), name_of(agent.model), settings)
    if definition.model_settings or definition.model_retry or definition.model_timeout:
        settings = settings.resolve(_limits(definition)).resolve(definition.model_settings)
    if model is agent.model and settings is agent.model_settings and not definition.knowledge_text:
        return agent
    instructions = _instructions(agent.instructions, "", definition, agent)
    return agent.clone(model=model, model_settings=settings, instructions=instructions)


def _limits(definition: AgentDefinition) -> ModelSettings:
    retry = definition.model_retry.build() if definition.model_retry else None
    return ModelSettings(retry=retry, timeout=definition.model_timeout)


def _instructions(source: Any, default: str, definition: AgentDefinition, owner: object) -> Any:
    """With the definition's knowledge. A function gets the run's context and the `owner` that it was written for."""

    def with_knowledge(text: str | None) -> str:
        text, knowledge = text or default, definition.knowledge_text
        return f"{text}\n\n{knowledge}" if knowledge and knowledge.strip() not in text else text

    if not callable(source):
        return with_knowledge(source)

    async def dynamic(context: RunContextWrapper[Any], agent: Agent[Any]) -> str:
        return with_knowledge(await call_on_loop(source, context, owner))

    return dynamic
