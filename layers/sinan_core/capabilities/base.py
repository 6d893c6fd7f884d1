"""The base class of everything that observes or steers a run."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from agents import Agent, ModelResponse, RunContextWrapper, Tool, TResponseInputItem

HookResult = Awaitable[None] | None
Listener = Callable[[dict[str, Any]], object]

event_listener: ContextVar[Listener | None] = ContextVar("sinan_event_listener", default=None)


class Capability:
    """Override the methods you need; any `on_*` hook may be `async`.

    The instance on an agent is a prototype. Each run works on its own `clone()`, after `reset()`.
    """

    replaced_hooks: ClassVar[Mapping[str, str]] = {
        "on_fallback_start": "on_llm_start, which also sees the rescue call",
        "on_fallback_end": "on_llm_end, which also sees the rescue call",
    }
    """Hooks of sinan-agentic-core, with what takes their place. An override would be ignored, so it is refused."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name, replacement in cls.replaced_hooks.items():
            if hasattr(cls, name):
                raise TypeError(f"{cls.__name__}.{name} would never be called. Override {replacement}.")

    @property
    def on_event(self) -> Listener | None:
        """Where to send events of your own: the callback set here, or else the one given to `execute()`."""
        return vars(self).get("on_event") or event_listener.get()

    @on_event.setter
    def on_event(self, listener: Listener | None) -> None:
        vars(self)["on_event"] = listener

    def instructions(self, ctx: RunContextWrapper[Any]) -> str | None:
        """Text to place at the end of the next model call's input. It is not stored in history."""
        return None

    def tools(self) -> list[Tool]:
        """Tools to add to the agent. Called on each run's clone."""
        return []

    def reset(self) -> None:
        """Forget what an earlier run left behind."""

    def clone(self) -> Self:
        """Copy the state deeply. Callbacks, and what cannot be copied (clients, locks), stay shared."""
        twin = copy.copy(self)
        vars(twin).update({name: _isolate(value, self, twin) for name, value in vars(self).items()})
        return twin

    def to_snapshot(self) -> dict[str, Any] | None:
        """A little JSON with which `from_snapshot` can continue this run in another process."""
        return None

    def from_snapshot(self, data: dict[str, Any]) -> None:
        """Restore, in place, what `to_snapshot` saved."""

    def on_agent_start(self, ctx: RunContextWrapper[Any], agent: Agent[Any]) -> HookResult:
        return None

    def on_agent_end(self, ctx: RunContextWrapper[Any], agent: Agent[Any], output: Any) -> HookResult:
        return None

    def on_handoff(self, ctx: RunContextWrapper[Any], from_agent: Agent[Any], to_agent: Agent[Any]) -> HookResult:
        return None

    def on_tool_start(self, ctx: RunContextWrapper[Any], tool: Tool, args: str) -> HookResult:
        return None

    def on_tool_end(self, ctx: RunContextWrapper[Any], tool: Tool, result: str) -> HookResult:
        return None

    def on_llm_start(
        self,
        ctx: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> HookResult:
        return None

    def on_llm_end(self, ctx: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> HookResult:
        return None


def _isolate(value: Any, original: Capability, twin: Capability) -> Any:
    # A copied callback would feed a copy of its object, which nobody reads.
    if callable(value) and getattr(value, "__self__", None) is not original:
        return value
    if type(value) is dict:
        return {key: _isolate(item, original, twin) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_isolate(item, original, twin) for item in value)
    try:
        return copy.deepcopy(value, {id(original): twin})
    except (TypeError, RuntimeError, copy.Error):
        return value
