"""Seeing into the SDK's `Handoff`, which does not say where it leads or whether it runs the user's code."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

from agents import Agent, Handoff


class HandoffInsides(NamedTuple):
    target: Agent[Any] | None
    """`None` if it was made by hand, and so chooses its agent when it is called."""
    has_callback: bool


def insides_of(handoff: Handoff[Any, Any]) -> HandoffInsides:
    try:
        invoke: Any = handoff.on_invoke_handoff
        captured = inspect.getclosurevars(invoke.args[0]).nonlocals
        return HandoffInsides(captured["agent"], captured["on_handoff"] is not None)
    except (AttributeError, IndexError, KeyError, TypeError):
        return HandoffInsides(None, True)
