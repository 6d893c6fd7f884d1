"""Letting YAML name the agents and tools that a registered SDK agent leads to, which are not registered themselves."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from sinan_core.catalog.catalog import Catalog
from sinan_core.catalog.definitions import AgentDefinition
from sinan_core.catalog.loading.merging import Names
from sinan_core.catalog.resolved import ResolvedAgent
from sinan_core.catalog.resolver import Resolver
from sinan_core.catalog.tool_definition import ToolDefinition
from sinan_core.sdk.function_tools import same_code


def register_what_yaml_names(names: Names, described_tools: Collection[str]) -> None:
    """Such an agent is internal, as it was, unless its entry says otherwise."""
    registries, yaml, report = names.registries, names.yaml, names.yaml.source.report
    listed = (item if isinstance(item, str) else item.tool for _, item in yaml.tool_items())
    wanted_tools = {*described_tools, *(name for name in listed if name not in yaml.document.agents)}
    found: set[str] = set()
    for root, agents in _reached(names).items():
        for agent in agents:
            if agent.name in yaml.document.agents:
                if agent.name not in registries.agents:
                    registries.agents.register(replace(AgentDefinition.of(agent.sdk_agent), internal=True))
                if agent.name != root and not yaml.is_enabled(agent.name):
                    message = f"{root!r} leads to this agent in Python, so no condition can take it away"
                    report.add(yaml.source.place("agents", agent.name, "when"), message)
            for tool in (each.tool for each in agent.function_tools if each.name in wanted_tools):
                if not (first := names.find(registries.tools, tool.name)):
                    registries.tools.register(ToolDefinition(tool.name, tool))
                    found.add(tool.name)
                elif (tool.name in found or tool.name in described_tools) and not same_code(first.function, tool):
                    message = (
                        f"{agent.name!r} has another tool named {tool.name!r}, so YAML could mean either; rename one"
                    )
                    report.add(registries.agents.places.get(root, yaml.source.place()), message)


def _reached(names: Names) -> dict[str, list[ResolvedAgent]]:
    """Each registered SDK agent, with all that it leads to. What cannot be resolved is reported by a later check."""
    resolver, reached = Resolver(Catalog({})), {}
    adopted: dict[int, ResolvedAgent] = {}  # registered agents often lead to the same others
    for definition in names.registries.agents.values():
        if definition.sdk_agent:
            try:
                root = resolver.adopt(definition.sdk_agent, adopted)
                reached[definition.name] = list(root.reachable(sub_agents=True))
            except Exception:
                continue
    return reached
