"""A registered tool, and the SDK tool that the model is shown for it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool

from sinan_core.sdk.agent_tools import AgentTool
from sinan_core.sdk.callee import Callee
from sinan_core.sdk.function_tools import as_function_tool, is_valid_tool_name

Approvers = Sequence[str] | Callable[..., Any]
"""Callers, roles and `requester`, or a function of `(ctx, arguments, call_id)` that returns those."""


@dataclass(frozen=True)
class ToolDefinition:
    """`function` is a `@function_tool` or a plain function. It is never changed."""

    name: str
    function: Any
    description: str = ""
    category: str = ""
    parameters_description: str = ""
    returns_description: str = ""
    recovery_hint: str = ""
    needs_approval: bool | Callable[..., Any] = False
    idempotent: bool = False
    approvers: Approvers = ()
    visible: bool = False
    resumable: bool = False
    detached: bool = False

    def __post_init__(self) -> None:
        if not is_valid_tool_name(self.name):
            raise ValueError(f"the tool name {self.name!r} must be 1 to 64 ASCII letters, digits, _ or -")
        if not (isinstance(self.function, FunctionTool) or callable(self.function)):
            raise TypeError(
                f"tool {self.name!r} must be a function or a @function_tool; hosted tools go in hosted_tools"
            )
        if isinstance(self.approvers, str):
            raise TypeError(f"approvers of tool {self.name!r} must be a list of callers, or a function")
        needs_approval = self.needs_approval or getattr(self.function, "needs_approval", False)
        approvers = self.approvers if callable(self.approvers) else tuple(self.approvers)
        vars(self).update(needs_approval=needs_approval, approvers=approvers)

    @property
    def is_an_agent(self) -> bool:
        return isinstance(self.function, FunctionTool) and AgentTool.of(self.function) is not None

    @property
    def has_description(self) -> bool:
        return bool(self.description or self.parameters_description or self.returns_description)

    def sdk_tool(self) -> FunctionTool:
        """The tool under its registered name, with the catalog's description and approval rule."""
        return self._sdk_tool

    @functools.cached_property
    def _sdk_tool(self) -> FunctionTool:
        tool = as_function_tool(self.function, self.name)
        if self.resumable and Callee(tool).takes_a_thread:
            raise TypeError("a resumable tool must be an `async def`, since it awaits its steps and waits")
        parts = [
            self.description or tool.description,
            self.parameters_description and f"Parameters: {self.parameters_description}",
            self.returns_description and f"Returns: {self.returns_description}",
        ]
        tool.name = self.name
        tool.description = "\n".join(part.strip() for part in parts if part)
        tool.needs_approval = self.needs_approval
        return tool
