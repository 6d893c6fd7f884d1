"""The tools that a request brings, and that its client runs. Each is a resumable tool that waits for its result."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any, cast

from agents import FunctionTool
from agents.tool_context import ToolContext

from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool, ToolPolicy
from sinan_core.catalog.resolver import Resolver
from sinan_core.errors import Refusal, ToolError
from sinan_core.plain_json import dumps, loads_strictly, texts_in
from sinan_core.run_info import current_run
from sinan_core.runtime.loop.resumable.call import ResumableCall
from sinan_core.runtime.tool_results import ToolResult
from sinan_core.sdk.arguments import Arguments, schema_fault, validate_by_schema
from sinan_core.types.runs import ClientTool

MAX_CLIENT_TOOLS = 128
MAX_CLIENT_TOOL_CHARS = 200_000
"""All of a request's together, as JSON."""
_LONGEST_NAME = 64
_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{_LONGEST_NAME}}}")


def check_client_tools(tools: Sequence[ClientTool], resolver: Resolver, entry: ResolvedAgent) -> None:
    """Raises a `Refusal`. A catalog tool's name would let a client stand in for it, or pass for it in history."""
    if len(tools) > MAX_CLIENT_TOOLS or len(dumps(tools)) > MAX_CLIENT_TOOL_CHARS:
        raise Refusal(
            "too_large", f"A request may bring {MAX_CLIENT_TOOLS} tools, of {MAX_CLIENT_TOOL_CHARS:,} characters."
        )
    taken = {*resolver.catalog.defined_tools, *resolver.catalog.agents}
    for agent in entry.reachable(sub_agents=True):
        taken |= {tool.name for tool in agent.tools} | {each.handoff.tool_name for each in agent.handoffs}
    seen: set[str] = set()
    for number, tool in enumerate(tools):
        if fault := _fault_of(tool, taken, seen):
            raise Refusal("invalid_request", f"tools.{number}: {fault}")
        seen.add(tool["name"])


def client_tools(tools: Sequence[ClientTool], taken: Collection[str]) -> list[ResolvedTool]:
    """One whose name has turned out to be a remote tool's or a capability's is left out."""
    return [
        _ClientsTool(_function_tool(tool), ToolPolicy(resumable=True)) for tool in tools if tool["name"] not in taken
    ]


def text_for_guardrails(tools: Sequence[ClientTool]) -> list[str]:
    """The model reads all of a tool's definition, so that is a client's text like any other."""
    return ["\n".join(texts_in(tools))] if tools else []


class _ClientsTool(ResolvedTool):
    def validate(self, text: str) -> Arguments:
        """The client judges the arguments. Its schema could hold a pattern that takes for ever to match."""
        return validate_by_schema({}, text)


def _fault_of(tool: ClientTool, taken: Collection[str], seen: Collection[str]) -> str:
    name, schema = tool["name"], _parameters_of(tool)
    if not _NAME.fullmatch(name):
        return f"a name has 1 to {_LONGEST_NAME} letters, digits, underscores and hyphens"
    if name in taken:
        return f"the name {name} is taken by one of the server's own tools"
    if name in seen:
        return f"there are two tools named {name}"
    fault = schema_fault(schema) or (schema["type"] != "object" and "it must describe an object")
    return f"its parameters are not a valid JSON Schema: {fault}" if fault else ""


def _parameters_of(tool: ClientTool) -> dict[str, Any]:
    return {"type": "object", "properties": {}, **(tool.get("parameters") or {})}


def _function_tool(tool: ClientTool) -> FunctionTool:
    async def wait_for_the_client(context: ToolContext[Any], arguments: str) -> str:
        """The result goes on as text: as an object it could pass for an image, and have the provider fetch a URL."""
        call = cast(ResumableCall, current_run().resumable)
        try:
            value = await call.ask_client(context.tool_call_id, tool["name"], loads_strictly(arguments))
        except ToolError as error:
            return ToolResult.error(str(error)).text
        return value if isinstance(value, str) else dumps(value)

    description = tool.get("description") or ""
    return FunctionTool(tool["name"], description, _parameters_of(tool), wait_for_the_client, strict_json_schema=False)
