"""What in one of the SDK's agents would fail every run, or could not be recorded step by step."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    LocalShellTool,
    ShellTool,
    Tool,
    ToolSearchTool,
    UserError,
)
from agents.models import chatcmpl_converter, openai_responses
from agents.models._persistent_reasoning import has_persistent_reasoning

from sinan_core.sdk.agent_tools import obstacle_in
from sinan_core.sdk.function_tools import is_valid_tool_name

_RUN_BY_THE_SDK = (ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool)


def obstacles_in(agent: Agent[Any], tools: Sequence[Tool], handoffs: Sequence[Handoff[Any, Any]]) -> Iterator[str]:
    """On any API. `tools` and `handoffs` are all that the agent has, whoever added them."""
    if type(agent).__module__.startswith("agents.sandbox"):
        yield "a sandbox does not outlive its process, so a run in one could not be carried on"
    if has_persistent_reasoning(agent.model_settings):
        yield "persistent reasoning keeps a run's state at the provider, where it cannot be recorded"
    if callable(agent.instructions) and len(inspect.signature(agent.instructions).parameters) != 2:
        yield "its instructions are a function, which must take (context, agent)"
    for tool in tools:
        if reason := _obstacle_in_tool(tool):
            yield f"the tool {tool.name!r}: {reason}"
    functions = [tool for tool in tools if isinstance(tool, FunctionTool)]
    for name in [*(tool.name for tool in functions), *(each.tool_name for each in handoffs)]:
        if not is_valid_tool_name(name):
            yield f"providers refuse the tool name {name!r}; use 1 to 64 ASCII letters, digits, _ or -"
    always_on = [tool.qualified_name for tool in functions if tool.is_enabled is True]
    always_on += [each.tool_name for each in handoffs if each.is_enabled is True]
    for name in sorted({name for name in always_on if always_on.count(name) > 1}):
        yield f"two of its tools or handoffs are both {name!r} to the model; rename one"


def obstacle_on(
    api: str, agent: Agent[Any], tools: Sequence[Tool], handoffs: Sequence[Handoff[Any, Any]]
) -> str | None:
    """Why the SDK could not make a request of this API for the agent, if it could not."""
    try:
        if api == "chat_completions":
            chatcmpl_converter.Converter.convert_tool_choice(agent.model_settings.tool_choice)
            for tool in tools:
                chatcmpl_converter.Converter.tool_to_openai(tool)
        elif not any(isinstance(tool, ComputerTool) for tool in tools):
            openai_responses.Converter.convert_tools(
                list(tools), list(handoffs), allow_opaque_tool_search_surface=bool(agent.prompt or agent.mcp_servers)
            )
    except UserError as error:
        return str(error)
    return None


def _obstacle_in_tool(tool: Tool) -> str | None:
    if isinstance(tool, _RUN_BY_THE_SDK) or (isinstance(tool, ShellTool) and tool.executor):
        kind = type(tool).__name__
        return f"the SDK runs a {kind} itself, so a crash could repeat its calls; do its work in a function tool"
    if isinstance(tool, ToolSearchTool) and tool.execution == "client":
        return 'nothing would answer a search with execution="client"; leave it to the provider'
    return obstacle_in(tool) if isinstance(tool, FunctionTool) else None
