"""Progress events for a front end that shows what an agent is doing rather than its tokens."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

from agents import Agent, RunHooks, Tool

THINKING = {"message": "Thinking..."}
FINALIZING = {"message": "Preparing the answer..."}


def tool_progress(event: str, tool: str, friendly_names: Mapping[str, str] | None) -> dict[str, Any]:
    friendly = (friendly_names or {}).get(tool, tool.replace("_", " "))
    message = f"{friendly}..." if event == "tool_start" else f"{friendly}: done"
    return {"event": event, "data": {"tool": tool, "friendly_name": friendly, "message": message}}


class StreamingRunHooks(RunHooks[Any]):
    """The events of `chat_with_hooks`, for a `Runner` that you drive yourself."""

    def __init__(
        self, event_queue: asyncio.Queue[dict[str, Any]], tool_friendly_names: Mapping[str, str] | None = None
    ) -> None:
        self.event_queue = event_queue
        self.tool_friendly_names = tool_friendly_names or {}
        self.tools_called: list[str] = []

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        await self.event_queue.put({"event": "thinking", "data": dict(THINKING)})

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        self.tools_called.append(tool.name)
        await self.event_queue.put(tool_progress("tool_start", tool.name, self.tool_friendly_names))

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Tool, result: object) -> None:
        await self.event_queue.put(tool_progress("tool_end", tool.name, self.tool_friendly_names))
