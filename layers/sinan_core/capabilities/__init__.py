"""Behaviour that rides along with a run: budgets, error recovery, tracing and instruction assembly."""

from sinan_core.capabilities.base import Capability
from sinan_core.capabilities.error_recovery import ToolErrorRecovery, reported_error
from sinan_core.capabilities.instructions import InstructionBuilder
from sinan_core.capabilities.tool_helpers import tool_error, tool_response, unwrap_context
from sinan_core.capabilities.tracer import ToolTracer
from sinan_core.capabilities.turn_budget import TurnBudget, get_turn_budget, set_turn_budget

__all__ = [
    "Capability",
    "InstructionBuilder",
    "ToolErrorRecovery",
    "ToolTracer",
    "TurnBudget",
    "get_turn_budget",
    "reported_error",
    "set_turn_budget",
    "tool_error",
    "tool_response",
    "unwrap_context",
]
