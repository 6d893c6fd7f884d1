"""The last check of a load: that each agent, with all that it leads to, can be run and recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from agents import Model, OpenAIChatCompletionsModel, OpenAIResponsesModel

from sinan_core.catalog.catalog import Catalog
from sinan_core.catalog.definitions import DEFAULT_PROVIDER
from sinan_core.catalog.deployment import ProviderConfig
from sinan_core.catalog.problems import Place, Report, nearest
from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool
from sinan_core.catalog.resolver import Resolver
from sinan_core.sdk.dialects import bedrock
from sinan_core.sdk.nested_runs import name_of
from sinan_core.sdk.obstacles import obstacle_on, obstacles_in
from sinan_core.sdk.outputs import output_schema

_APIS = {OpenAIChatCompletionsModel: "chat_completions", OpenAIResponsesModel: "responses"}

PlaceOf = Callable[..., Place]
"""Where a key of one agent was written."""


def check_runnable(catalog: Catalog, places: dict[str, PlaceOf], report: Report) -> None:
    resolver = Resolver(catalog)
    seen: set[ResolvedAgent] = set()
    for name, place_of in places.items():
        try:
            agents = [resolver.agent(name)]
            if agents[0].definition.sdk_agent:  # it may lead to agents that are not in the catalog
                agents = list(agents[0].reachable(sub_agents=True))
            for agent in (each for each in agents if each not in seen):
                seen.add(agent)
                whose = "" if agent.name in places else f"{agent.name!r}, which it leads to: "
                for key, message, suggestion in _problems(catalog, agent):
                    report.add(places.get(agent.name, place_of)(*key), whose + message, suggestion)
        except Exception as error:
            report.add(place_of(), f"cannot be run: {type(error).__name__}: {error}")


def _problems(catalog: Catalog, agent: ResolvedAgent) -> Iterator[tuple[tuple[str | int, ...], str, str | None]]:
    source, definition = agent.sdk_agent, agent.definition
    tools = [each.tool if isinstance(each, ResolvedTool) else each for each in agent.tools]
    handoffs = [each.handoff for each in agent.handoffs]
    for message in (*obstacles_in(source, tools, handoffs), *_other_obstacles(agent)):
        yield (), message, None
    own: Any = source.model
    models: list[tuple[tuple[str | int, ...], str | Model | None, str]] = [(("model",), own, definition.provider)]
    for index, each in enumerate(definition.fallbacks):
        models.append((("fallbacks", index), each.model or name_of(own), each.provider or definition.provider))
    for key, model, provider in models:
        name, config = name_of(model), catalog.providers.get(provider) or ProviderConfig()
        if isinstance(model, Model):
            api, provider = next((api for kind, api in _APIS.items() if isinstance(model, kind)), None), ""
        else:
            api = config.apis_for(name)[0]
            if config.type == "bedrock" and not config.base_url and not bedrock.is_served(name):
                yield key, "Bedrock serves Claude by neither of OpenAI's APIs; use a Model such as LitellmModel", None
        if api and (obstacle := obstacle_on(api, source, tools, handoffs)):
            yield key, f"cannot be asked by the {api} API: {obstacle}", None
        if catalog.limits.has_dollar_cap and not catalog.price_of(name, provider):
            message = f"limits has a cap in dollars, but prices has no entry for {name!r}"
            yield key, message, nearest(name, catalog.prices)


def _other_obstacles(agent: ResolvedAgent) -> Iterator[str]:
    source, definition = agent.sdk_agent, agent.definition
    output_schema(source, recover=False)  # raises if its type has no schema
    if isinstance(source.model, Model) and definition.provider != DEFAULT_PROVIDER:
        yield "its Model object has a client of its own, so `provider` would not be used; set `model` too"
    choice = source.model_settings.tool_choice
    has_more = (
        source.mcp_servers
        or definition.remote_mcp_servers
        or definition.capabilities
        or definition.turn_budget
        or source.prompt
    )
    if isinstance(choice, str) and not has_more and len(agent.tools) == len(agent.function_tools):
        names = [
            *(tool.tool.qualified_name for tool in agent.function_tools),
            *(each.handoff.tool_name for each in agent.handoffs),
        ]
        if choice not in ("auto", "none", "required", *names):
            yield f"its tool_choice is {choice!r}, which is none of its tools"
