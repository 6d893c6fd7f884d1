"""The one form of an agent that the runtime knows, whether it was written in YAML, in Python or for the SDK."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agents import Agent, FunctionTool, Handoff, InputGuardrail, OutputGuardrail, Tool, ToolInputGuardrail
from pydantic import BaseModel, Field, TypeAdapter

from sinan_core.capabilities import Capability
from sinan_core.catalog.definitions import AgentDefinition
from sinan_core.catalog.tool_definition import Approvers
from sinan_core.items import Item, user_message
from sinan_core.sdk.agent_tools import AgentTool
from sinan_core.sdk.arguments import Arguments, validate_by_type
from sinan_core.sdk.callee import Callee
from sinan_core.sdk.function_tools import fit_for_providers

Link = Callable[[], "ResolvedAgent"]
"""Gives another agent. It is a function because agents may lead to each other."""


@dataclass(frozen=True)
class ToolPolicy:
    """How a tool may be run. A tool that the catalog does not describe gets the safe defaults."""

    needs_approval: bool | Callable[..., Any] = False
    approvers: Approvers = ()
    idempotent: bool = False
    visible: bool = False
    resumable: bool = False
    detached: bool = False


class SubAgentRequest(BaseModel, defer_build=True, title="Request"):
    input: str = Field(description="What the agent should do.")


@dataclass(frozen=True)
class SubAgent:
    """An agent that is offered as a tool."""

    agent: Link
    parameters: TypeAdapter[Any]
    options: AgentTool | None = None
    """Those of `as_tool()`, if that made it."""

    async def input(self, arguments: Arguments) -> list[Item]:
        if self.options:
            return await self.options.input(arguments)
        if isinstance(arguments.parsed, SubAgentRequest):
            return user_message(arguments.parsed.input)
        return user_message(self.parameters.dump_json(arguments.parsed).decode())


@dataclass(frozen=True, eq=False)
class ResolvedTool:
    """A function tool with its policy, so that nothing need be looked up by a name that another tool may share."""

    tool: FunctionTool
    policy: ToolPolicy
    sub_agent: SubAgent | None = None
    server: str | None = None
    """The MCP server that it belongs to."""
    is_away: bool = False
    """Its server is down, and it is there only for the calls that have been recorded."""

    @classmethod
    def undescribed(cls, tool: FunctionTool) -> ResolvedTool:
        """A tool that only says for itself whether it needs approval, such as a capability's."""
        return cls(tool, ToolPolicy(tool.needs_approval))

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def repeatable(self) -> bool:
        """Whether a call that was cut off may be made again. A sub-agent goes on from its own recorded steps."""
        return self.policy.idempotent or self.sub_agent is not None

    @property
    def restartable(self) -> bool:
        """Whether a call may be started again within its own run, where the steps of a resumable tool are recorded."""
        return self.repeatable or self.policy.resumable

    @cached_property
    def callee(self) -> Callee:
        return Callee(self.tool)

    @cached_property
    def for_providers(self) -> FunctionTool:
        return fit_for_providers(self.tool)

    def validate(self, text: str) -> Arguments:
        return validate_by_type(self.sub_agent.parameters, text) if self.sub_agent else self.callee.validate(text)


@dataclass(frozen=True, eq=False)
class ResolvedHandoff:
    handoff: Handoff[Any, Any]
    target: Link | None
    """`None` if the handoff chooses its agent only when it is called."""
    has_callback: bool = False
    is_plain: bool = True
    """It was given as an agent or a name, and not made with `handoff()`."""

    @property
    def reads_history(self) -> bool:
        return bool(self.handoff.input_filter or self.handoff.nest_handoff_history or not self.target)


@dataclass(frozen=True)
class OutputCheck:
    """An output guardrail, with what it has declared that it can judge. See `GuardrailDefinition`."""

    guardrail: OutputGuardrail[Any]
    holdback: int | None = None
    tool_data: bool = True


@dataclass(frozen=True)
class TurnRules:
    """How long an agent may go on, and what steers it. However a turn budget was written, it is among these once."""

    max_turns: int | None
    capabilities: tuple[Capability, ...]


@dataclass(frozen=True, eq=False)
class ResolvedAgent:
    """It holds no state of a run, so all runs share it."""

    definition: AgentDefinition
    """For its settings of a run, such as the history window. What it names has been looked up, and is below."""
    sdk_agent: Agent[Any]
    """For its instructions, model, output type and hooks, and to show to the user's callbacks."""
    tools: tuple[ResolvedTool | Tool, ...]
    """The provider's own tools stay as they are."""
    handoffs: tuple[ResolvedHandoff, ...]
    input_guardrails: tuple[InputGuardrail[Any], ...]
    output_guardrails: tuple[OutputCheck, ...]
    tool_guardrails: tuple[ToolInputGuardrail[Any], ...]
    in_conversation: TurnRules
    as_tool: TurnRules

    @property
    def name(self) -> str:
        return self.sdk_agent.name

    @property
    def function_tools(self) -> list[ResolvedTool]:
        return [tool for tool in self.tools if isinstance(tool, ResolvedTool)]

    def reachable(self, *, sub_agents: bool = False) -> Iterator[ResolvedAgent]:
        """This agent and all that it can hand off to, and if asked all that they use as tools, nearest first."""
        found, seen = [self], {self}
        for agent in found:
            yield agent
            links = [handoff.target for handoff in agent.handoffs if handoff.target]
            if sub_agents:
                links += [tool.sub_agent.agent for tool in agent.function_tools if tool.sub_agent]
            for linked in (link() for link in links):
                if linked not in seen:
                    seen.add(linked)
                    found.append(linked)
