"""A soft turn limit that the agent can see and extend, below a hard ceiling."""

from __future__ import annotations

import json
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import FunctionTool, RunContextWrapper, Tool

from sinan_core.capabilities.base import Capability

EXTENSION_TOOL = "request_extension"
_REASON_CHARS = 500
_PARAMETERS = {
    "type": "object",
    "properties": {"reason": {"type": "string", "description": "The work that is still to be done."}},
    "required": ["reason"],
    "additionalProperties": False,
}

active_budget: ContextVar[TurnBudget | None] = ContextVar("sinan_active_budget", default=None)
_assigned: ContextVar[tuple[Any, TurnBudget | None]] = ContextVar("sinan_assigned_budget", default=(None, None))


@dataclass(eq=False)
class TurnBudget(Capability):
    """Counts model calls, warns near the end, and offers the `request_extension` tool."""

    default_turns: int = 10
    reminder_at: int = 2
    max_extensions: int = 3
    extension_size: int = 5
    absolute_max: int = 25
    turns_used: int = field(default=0, init=False)
    extensions_used: int = field(default=0, init=False)
    extension_reasons: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        floors = {"default_turns": 1, "reminder_at": 0, "max_extensions": 0, "extension_size": 1, "absolute_max": 1}
        for name, floor in floors.items():
            value = getattr(self, name)
            if not isinstance(value, int) or value < floor:
                raise ValueError(f"{name} must be a whole number of at least {floor}, not {value!r}")

    @property
    def effective_max(self) -> int:
        """The turns granted so far."""
        return min(self.default_turns + self.extensions_used * self.extension_size, self.absolute_max)

    @property
    def remaining(self) -> int:
        return max(self.effective_max - self.turns_used, 0)

    @property
    def is_warning(self) -> bool:
        return 0 < self.remaining <= self.reminder_at

    @property
    def is_exhausted(self) -> bool:
        return self.remaining == 0

    @property
    def can_extend(self) -> bool:
        return self.extensions_used < self.max_extensions and self.effective_max < self.absolute_max

    def request_extension(self, reason: str) -> tuple[bool, str]:
        """Grant more turns if any are left to grant. Returns the decision and a message for the model."""
        if not self.can_extend:
            return False, "Extension denied: the budget cannot grow further. Answer with what you have."
        self.extensions_used += 1
        self.extension_reasons.append(reason[:_REASON_CHARS])
        return True, f"Extension approved: the budget is now {self.effective_max} turns, {self.remaining} remaining."

    def instructions(self, ctx: RunContextWrapper[Any]) -> str:
        return self.build_instruction_section()

    def build_instruction_section(self) -> str:
        """What the model is told before its next call."""
        status = f"## Turn Budget\n{self.remaining} of {self.effective_max} turns remaining."
        if not (self.is_warning or self.is_exhausted):
            return status
        advice = "Wrap up" if self.remaining else "The budget is exhausted. Give your final answer now"
        if self.can_extend:
            return f"{status} {advice}, or call {EXTENSION_TOOL} if the task needs more turns."
        return f"{status} {advice}; no extension is available."

    def tools(self) -> list[Tool]:
        description = "Ask for more turns when the task cannot be finished within the turn budget."
        return [FunctionTool(EXTENSION_TOOL, description, _PARAMETERS, self._on_extension_call)]

    async def _on_extension_call(self, ctx: RunContextWrapper[Any], arguments: str) -> str:
        try:
            reason = json.loads(arguments)["reason"]
        except (ValueError, TypeError, KeyError):
            reason = None
        if not isinstance(reason, str):
            return json.dumps({"error": "reason is required and must be text"})
        return self.request_extension(reason)[1]

    def on_llm_start(self, ctx: RunContextWrapper[Any], agent: Any, system_prompt: Any, input_items: Any) -> None:
        self.record_turn()

    def record_turn(self) -> None:
        self.turns_used += 1

    def reset(self) -> None:
        self.from_snapshot({})

    def to_snapshot(self) -> dict[str, Any]:
        return {
            "turns_used": self.turns_used,
            "extensions_used": self.extensions_used,
            "extension_reasons": list(self.extension_reasons),
        }

    def from_snapshot(self, data: dict[str, Any]) -> None:
        self.turns_used = data.get("turns_used", 0)
        self.extensions_used = data.get("extensions_used", 0)
        self.extension_reasons = list(data.get("extension_reasons", ()))


def set_turn_budget(context: Any, budget: TurnBudget | None) -> None:
    """Pair a budget with a context in the current task, for a `Runner` that you drive yourself."""
    _assigned.set((_unwrap(context), budget))


def get_turn_budget(context: Any = None) -> TurnBudget | None:
    """The budget of the agent that is running, or else the one that `set_turn_budget` paired with this context."""
    owner, budget = _assigned.get()
    return active_budget.get() or (budget if owner is _unwrap(context) else None)


def _unwrap(context: Any) -> Any:
    return context.context if isinstance(context, RunContextWrapper) else context
