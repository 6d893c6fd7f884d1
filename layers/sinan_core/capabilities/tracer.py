"""One line of text for each tool call and agent boundary."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sinan_core.capabilities.base import Capability

if TYPE_CHECKING:
    from agents import Agent, RunContextWrapper, Tool


@dataclass(eq=False)
class ToolTracer(Capability):
    """Sends each line to `sink`. The lines hold tool data, so choose the sink with that in mind."""

    sink: Callable[[str], object] = print
    truncate_args: int = 200
    truncate_result: int = 500
    include_timestamps: bool = False

    def __post_init__(self) -> None:
        if min(self.truncate_args, self.truncate_result) < 0:
            raise ValueError("truncate_args and truncate_result must be 0 (no limit) or more")

    def on_agent_start(self, ctx: RunContextWrapper[Any], agent: Agent[Any]) -> None:
        self._write(f"[agent start] {agent.name}")

    def on_agent_end(self, ctx: RunContextWrapper[Any], agent: Agent[Any], output: Any) -> None:
        self._write(f"[agent end] {agent.name}")

    def on_handoff(self, ctx: RunContextWrapper[Any], from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._write(f"[handoff] {from_agent.name} -> {to_agent.name}")

    def on_tool_start(self, ctx: RunContextWrapper[Any], tool: Tool, args: str) -> None:
        self._write(f"[tool start] {tool.name} args={_shorten(args, self.truncate_args)}")

    def on_tool_end(self, ctx: RunContextWrapper[Any], tool: Tool, result: str) -> None:
        self._write(f"[tool end] {tool.name} result={_shorten(result, self.truncate_result)}")

    def _write(self, line: str) -> None:
        # Escaped, so that a tool's text can neither forge a log line nor drive a terminal.
        if not line.isprintable():
            line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
        stamp = datetime.now().astimezone().time().isoformat("milliseconds") + " " if self.include_timestamps else ""
        self.sink(stamp + line)


def _shorten(value: object, limit: int) -> str:
    text = str(value)
    return text[:limit] + "..." if 0 < limit < len(text) else text
