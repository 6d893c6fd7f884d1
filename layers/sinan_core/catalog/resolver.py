"""The one place where definitions and the SDK's own agents become resolved agents."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    InputGuardrail,
    OutputGuardrail,
    Tool,
    ToolInputGuardrail,
    handoff,
)
from pydantic import TypeAdapter

from sinan_core.capabilities import ToolErrorRecovery, TurnBudget
from sinan_core.catalog.catalog import Catalog
from sinan_core.catalog.definitions import AgentDefinition
from sinan_core.catalog.resolved import (
    OutputCheck,
    ResolvedAgent,
    ResolvedHandoff,
    ResolvedTool,
    SubAgent,
    SubAgentRequest,
    ToolPolicy,
    TurnRules,
)
from sinan_core.catalog.sdk_agents import CatalogAgent, sdk_agent_for, with_settings
from sinan_core.catalog.tool_definition import ToolDefinition
from sinan_core.sdk.agent_tools import AgentTool
from sinan_core.sdk.function_tools import not_called, same_code
from sinan_core.sdk.handoffs import insides_of

_ORIGIN = "sinan_origin"


def note_origin(copy: FunctionTool, origin: ResolvedTool) -> None:
    """Have a copy that is given to the user keep its policy, in case they pass it back inside an agent."""
    vars(copy)[_ORIGIN] = origin


class Resolver:
    """Resolves each of a catalog's agents once, when it is first needed."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._agents: dict[str, ResolvedAgent] = {}
        self._sdk_agents: dict[str, Agent[Any]] = {}
        self._tools: dict[str, ResolvedTool] = {}
        self._adopted: dict[int, ResolvedAgent] = {}

    def agent(self, name: str) -> ResolvedAgent:
        """Raises `ValueError` if it, or something that it names, is not in the catalog."""
        if name not in self._agents:
            definition = self._definition(name)
            own = definition.sdk_agent
            self._agents[name] = self.adopt(own, self._adopted) if own else self._from_definition(definition)
        return self._agents[name]

    def adopt(self, agent: Agent[Any], adopted: dict[int, ResolvedAgent] | None = None) -> ResolvedAgent:
        """Resolve one of the SDK's own agents as it is now. It gets its settings from the definition of its name."""
        adopted = {} if adopted is None else adopted
        if id(agent) not in adopted:
            named = agent.definition if isinstance(agent, CatalogAgent) else self.catalog.agents.get(agent.name)
            definition = named or AgentDefinition(agent.name)
            additions = definition if definition.sdk_agent else AgentDefinition(agent.name)
            tools = [
                self._adopt_tool(each, adopted) if isinstance(each, FunctionTool) else each for each in agent.tools
            ]
            handoffs = [self._adopt_handoff(each, adopted) for each in agent.handoffs]
            guardrails = [*agent.input_guardrails, *agent.output_guardrails, *self._own_tool_guardrails(agent)]
            added_tools = [*(self._tool(additions, name) for name in additions.tools), *additions.build_hosted_tools()]
            adopted[id(agent)] = self._assemble(
                definition,
                agent if isinstance(agent, CatalogAgent) else with_settings(agent, additions),
                _extended(tools, added_tools, lambda each: each.name),
                _extended(handoffs, self._handoffs(additions), lambda each: each.handoff.agent_name),
                _extended(guardrails, self._guardrails(additions), lambda each: (type(each), each.guardrail_function)),
            )
        return adopted[id(agent)]

    @cached_property
    def visible_tools(self) -> frozenset[str]:
        """The names of the tools whose data end users see. History has only names, so none may be another's too."""
        names = {
            name
            for name, tool in self.catalog.defined_tools.items()
            if tool.visible and name not in self.catalog.agents
        }
        of_the_sdk = (self.agent(name) for name, definition in self.catalog.agents.items() if definition.sdk_agent)
        tools = (tool for entry in of_the_sdk for agent in entry.reachable() for tool in agent.function_tools)
        return frozenset(names - {tool.name for tool in tools if not tool.policy.visible})

    def _definition(self, name: str) -> AgentDefinition:
        if name not in self.catalog.agents:
            raise ValueError(f"Agent {name!r} not found. The agents are: {', '.join(self.catalog.agents) or 'none'}.")
        return self.catalog.agents[name]

    def _from_definition(self, definition: AgentDefinition) -> ResolvedAgent:
        agent = self._sdk_agent(definition.name)
        named = [self._tool(definition, name) for name in definition.tools]
        tools = [*named, *agent.tools[len(named) :]]
        return self._assemble(definition, agent, tools, self._handoffs(definition), self._guardrails(definition))

    def _handoffs(self, definition: AgentDefinition) -> list[ResolvedHandoff]:
        return [
            ResolvedHandoff(handoff(self._sdk_agent(name)), partial(self.agent, name)) for name in definition.handoffs
        ]

    def _assemble(
        self,
        definition: AgentDefinition,
        agent: Agent[Any],
        tools: Iterable[ResolvedTool | Tool],
        handoffs: Iterable[ResolvedHandoff],
        guardrails: list[Any],
    ) -> ResolvedAgent:
        return ResolvedAgent(
            definition,
            agent,
            tuple(ResolvedTool.undescribed(tool) if isinstance(tool, FunctionTool) else tool for tool in tools),
            tuple(handoffs),
            tuple(each for each in guardrails if isinstance(each, InputGuardrail)),
            tuple(self._output_check(each) for each in guardrails if isinstance(each, OutputGuardrail)),
            tuple(each for each in guardrails if isinstance(each, ToolInputGuardrail)),
            in_conversation=self._turn_rules(definition, definition.max_turns, definition.turn_budget),
            as_tool=self._turn_rules(definition, definition.as_tool_max_turns, definition.as_tool_turn_budget),
        )

    def _turn_rules(self, definition: AgentDefinition, max_turns: int | None, budget: TurnBudget | None) -> TurnRules:
        """A budget that is given under its own key takes the place of one in the list of capabilities."""
        others = [each for each in definition.capabilities if not isinstance(each, TurnBudget)]
        listed = next((each for each in definition.capabilities if isinstance(each, TurnBudget)), None)
        recovery = ToolErrorRecovery(self.catalog.tools) if definition.error_recovery else None
        return TurnRules(max_turns, (*others, *filter(None, (budget or listed, recovery))))

    def _sdk_agent(self, name: str) -> Agent[Any]:
        """The agent without its handoffs, so that it can be made before the agents that they lead to."""
        if name not in self._sdk_agents:
            definition = self._definition(name)
            self._sdk_agents[name] = definition.sdk_agent or sdk_agent_for(
                definition, [self._tool(definition, each).tool for each in definition.tools]
            )
        return self._sdk_agents[name]

    def _guardrails(self, definition: AgentDefinition) -> list[Any]:
        found = []
        for name in definition.guardrails:
            if not (guardrail := self.catalog.guardrails.get_guardrail(name)):
                raise ValueError(f"Guardrail {name!r} of agent {definition.name!r} not found. Register it first.")
            found.append(guardrail.function)
        return found

    def _own_tool_guardrails(self, agent: Agent[Any]) -> list[Any]:
        """The SDK's agents have no field for these."""
        names = agent.definition.guardrails if isinstance(agent, CatalogAgent) else ()
        registered = filter(None, map(self.catalog.guardrails.get_guardrail, names))
        return [each.function for each in registered if isinstance(each.function, ToolInputGuardrail)]

    def _output_check(self, guardrail: OutputGuardrail[Any]) -> OutputCheck:
        registered = self.catalog.guardrails.values()
        same = [each for each in registered if each.function.guardrail_function is guardrail.guardrail_function]
        declared = next((each for each in same if each.function is guardrail), same[0] if same else None)
        return OutputCheck(guardrail, declared.holdback, declared.tool_data) if declared else OutputCheck(guardrail)

    def _tool(self, owner: AgentDefinition, name: str) -> ResolvedTool:
        if name not in self._tools:
            if registered := self.catalog.tools.get_tool(name):
                tool = registered.sdk_tool()
                self._tools[name] = ResolvedTool(
                    tool, _policy_of(registered), self._made_by_as_tool(tool, self._adopted)
                )
            elif name in self.catalog.agents:
                self._tools[name] = self._sub_agent_tool(self.catalog.agents[name])
            elif built_in := self.catalog.defined_tools.get(name):
                self._tools[name] = ResolvedTool(built_in.sdk_tool(), _policy_of(built_in))
            else:
                raise ValueError(f"Tool {name!r} of agent {owner.name!r} not found. Register it first.")
        return self._tools[name]

    def _sub_agent_tool(self, definition: AgentDefinition) -> ResolvedTool:
        parameters: TypeAdapter[Any] = TypeAdapter(definition.as_tool_parameters or SubAgentRequest)
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", definition.name)
        tool = FunctionTool(name, definition.description, parameters.json_schema(), not_called)
        return ResolvedTool(tool, ToolPolicy(), SubAgent(partial(self.agent, definition.name), parameters))

    def _adopt_tool(self, tool: FunctionTool, adopted: dict[int, ResolvedAgent]) -> ResolvedTool:
        """A registered tool keeps its policy in any agent. It is known by its code, as another may have its name."""
        if origin := vars(tool).get(_ORIGIN):
            policy, sub_agent = origin.policy, origin.sub_agent
        else:
            same = [each for each in self.catalog.defined_tools.values() if same_code(each.function, tool)]
            registered = next((each for each in same if each.name == tool.name), same[0] if same else None)
            policy = _policy_of(registered) if registered else ToolPolicy()
            sub_agent = self._made_by_as_tool(tool, adopted)
            if registered and registered.name == tool.name and registered.has_description:
                tool = copy.copy(tool)
                tool.description = registered.sdk_tool().description
        needs_approval = policy.needs_approval or tool.needs_approval
        return ResolvedTool(tool, replace(policy, needs_approval=needs_approval), sub_agent)

    def _made_by_as_tool(self, tool: FunctionTool, adopted: dict[int, ResolvedAgent]) -> SubAgent | None:
        options = AgentTool.of(tool)
        if options is None:
            return None
        return SubAgent(partial(self.adopt, options.agent(), adopted), options.parameters, options)

    def _adopt_handoff(
        self, given: Agent[Any] | Handoff[Any, Any], adopted: dict[int, ResolvedAgent]
    ) -> ResolvedHandoff:
        if isinstance(given, Agent):
            return ResolvedHandoff(handoff(given), partial(self.adopt, given, adopted))
        target, has_callback = insides_of(given)
        return ResolvedHandoff(given, partial(self.adopt, target, adopted) if target else None, has_callback, False)


def _policy_of(tool: ToolDefinition) -> ToolPolicy:
    return ToolPolicy(tool.needs_approval, tool.approvers, tool.idempotent, tool.visible, tool.resumable, tool.detached)


def _extended(own: list[Any], added: list[Any], key: Callable[[Any], object]) -> list[Any]:
    present = [key(each) for each in own]
    return [*own, *(each for each in added if key(each) not in present)]
