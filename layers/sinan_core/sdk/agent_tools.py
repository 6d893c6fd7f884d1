"""Seeing into the tool that `Agent.as_tool()` makes, so that its agent can be run step by step."""

from __future__ import annotations

import inspect
from dataclasses import fields
from typing import Any

from agents import Agent, FunctionTool, ItemHelpers, MessageOutputItem, RunConfig, RunResult, ToolCallOutputItem
from agents.agent_tool_input import resolve_agent_tool_input
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

from sinan_core.items import Item, user_message
from sinan_core.plain_json import made_plain
from sinan_core.sdk.arguments import Arguments
from sinan_core.sdk.defaults import with_defaults_of
from sinan_core.sdk.nested_runs import name_of
from sinan_core.user_code import call_on_loop

_OUTSIDE_THE_JOURNAL = {
    "session": "keeps its history in a session of its own",
    "previous_response_id": "keeps its history at the provider",
    "conversation_id": "keeps its history at the provider",
    "on_stream": "sends events that a replay could not send again",
}
_FOR_THE_AGENT = ("model", "model_provider", "model_settings", "input_guardrails", "output_guardrails")
_DECIDED_BY_THE_RUN = ("trac", "workflow_name", "group_id")


class AgentTool:
    """The agent and the options that `as_tool()` was given."""

    def __init__(self, tool: FunctionTool) -> None:
        invoker: Any = tool.on_invoke_tool
        self._tool = tool
        self._given = inspect.getclosurevars(invoker._invoke_tool_impl).nonlocals
        self._config: RunConfig | None = self._given["run_config"]
        self.parameters: TypeAdapter[Any] = self._given["params_adapter"]
        self.max_turns: int | None = self._given["max_turns"]
        self.hooks = self._given["hooks"]
        self.extractor = self._given["custom_output_extractor"]

    @classmethod
    def of(cls, tool: FunctionTool) -> AgentTool | None:
        """`None` for any other tool, and for one with an obstacle."""
        return cls(tool) if tool._is_agent_tool and not obstacle_in(tool) else None

    def agent(self) -> Agent[Any]:
        """With what the tool's `run_config` overrides."""
        agent: Agent[Any] = self._tool._agent_instance
        if not (config := self._config):
            return agent
        model, settings = config.model or agent.model, agent.model_settings
        if config.model:
            settings = with_defaults_of(name_of(model), name_of(agent.model), settings)
        if isinstance(model, str | None) and type(config.model_provider) is not type(RunConfig().model_provider):
            model = config.model_provider.get_model(model)
        return agent.clone(
            model=model,
            model_settings=settings.resolve(config.model_settings),
            input_guardrails=[*agent.input_guardrails, *(config.input_guardrails or ())],
            output_guardrails=[*agent.output_guardrails, *(config.output_guardrails or ())],
        )

    async def input(self, arguments: Arguments) -> list[Item]:
        made = await call_on_loop(
            resolve_agent_tool_input,
            params=self._data(arguments),
            schema_info=self._given["schema_info"] if self._given["should_capture_tool_input"] else None,
            input_builder=self._given["input_builder"],
        )
        made = made_plain(made)
        return user_message(made) if isinstance(made, str) else list(made)

    def context(self, call: ToolContext[Any], arguments: Arguments) -> ToolContext[Any]:
        """What the agent's own callbacks get."""
        names = ("tool_name", "tool_call_id", "tool_arguments", "tool_call", "tool_namespace", "agent")
        context = ToolContext(call.context, call.usage, **{name: getattr(call, name) for name in names})
        if self._given["should_capture_tool_input"]:
            context.tool_input = self._data(arguments)
        return context

    async def output(self, result: RunResult, *, is_guarded: bool) -> Any:
        """An agent that ends without a word gives the last thing that it said or found, unless guardrails judge it."""
        if self.extractor:
            return await call_on_loop(self.extractor, result)
        if result.final_output not in (None, "") or is_guarded:
            return result.final_output
        texts = (
            ItemHelpers.text_message_output(item) if isinstance(item, MessageOutputItem) else item.output
            for item in reversed(result.new_items)
            if isinstance(item, MessageOutputItem | ToolCallOutputItem)
        )
        return next((text for text in texts if text and isinstance(text, str)), result.final_output)

    def _data(self, arguments: Arguments) -> Any:
        return self.parameters.dump_python(arguments.parsed, mode="json")

    def _obstacle(self) -> str | None:
        for option, why in _OUTSIDE_THE_JOURNAL.items():
            if self._given[option] is not None:
                return f"as_tool({option}=) {why}; leave that option out"
        if self._tool.timeout_seconds:
            return "its time cannot be limited across a pause; use model_timeout and max_turns"
        usual = RunConfig()
        for name in (each.name for each in fields(RunConfig) if self._config):
            own, default = getattr(self._config, name), getattr(usual, name)
            is_set = type(own) is not type(default) if name == "model_provider" else own != default
            is_applied = name in _FOR_THE_AGENT and not self._tool._agent_instance.handoffs
            if is_set and not is_applied and not name.startswith(_DECIDED_BY_THE_RUN):
                return f"as_tool(run_config=) sets {name}, which is not applied here; set it on the agents instead"
        return None


def obstacle_in(tool: FunctionTool) -> str | None:
    """Why the steps of this `as_tool()` cannot be recorded, if it is one and they cannot."""
    try:
        return AgentTool(tool)._obstacle() if tool._is_agent_tool else None
    except (AttributeError, KeyError, TypeError):
        return "its on_invoke_tool is not the one that as_tool() made, so its steps cannot be recorded"
