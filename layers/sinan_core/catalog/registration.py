"""The `register_*` functions, which give Python objects the names that YAML uses."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from agents import Agent

from sinan_core.capabilities import InstructionBuilder
from sinan_core.catalog.definitions import GUARDRAIL_TYPES, AgentDefinition, GuardrailCategory, GuardrailDefinition
from sinan_core.catalog.loading.registrations import register
from sinan_core.catalog.registries import (
    AgentRegistry,
    CapabilityRegistry,
    GuardrailRegistry,
    ToolRegistry,
    current_registries,
)
from sinan_core.catalog.tool_definition import Approvers, ToolDefinition

T = TypeVar("T")
A = TypeVar("A", bound=AgentDefinition | Agent[Any])

RUN_CONTEXT, MCP_CONTEXT = "register_context", "register_mcp_context"


def get_agent_registry() -> AgentRegistry:
    return current_registries().agents


def get_tool_registry() -> ToolRegistry:
    return current_registries().tools


def get_guardrail_registry() -> GuardrailRegistry:
    return current_registries().guardrails


def get_capability_registry() -> CapabilityRegistry:
    return current_registries().capabilities


def register_agent(agent_def: A) -> A:
    """Register a definition, or one of the SDK's own agents."""
    definition = AgentDefinition.of(agent_def) if isinstance(agent_def, Agent) else agent_def
    _register("agents", agent_def.name, definition)
    return agent_def


def register_tool(
    name: Any = None,
    description: str = "",
    category: str = "",
    parameters_description: str = "",
    returns_description: str = "",
    recovery_hint: str = "",
    *,
    needs_approval: bool | Callable[..., Any] = False,
    idempotent: bool = False,
    approvers: Approvers = (),
    visible: bool = False,
    resumable: bool = False,
    detached: bool = False,
) -> Any:
    """Decorate a `@function_tool` or a plain function. Non-empty values in tools.yaml replace these."""

    def define(name: str, function: Any) -> ToolDefinition:
        texts = (description, category, parameters_description, returns_description, recovery_hint)
        return ToolDefinition(
            name, function, *texts, needs_approval, idempotent, approvers, visible, resumable, detached
        )

    return _decorator("tools", name, define)


def register_guardrail(
    name: Any = None,
    description: str = "",
    category: GuardrailCategory | str | None = None,
    *,
    holdback: int | None = None,
    tool_data: bool = True,
) -> Any:
    """Decorate an SDK guardrail, whose type gives the category, or a plain function with a `category`.

    An output guardrail with a `holdback` lets the answer stream, that many characters behind what it has judged.
    With `tool_data=False` it judges only what the agent says, and not its tools' arguments and results.
    """

    def define(name: str, function: Any) -> GuardrailDefinition:
        own = next((key for key, sdk_type in GUARDRAIL_TYPES.items() if isinstance(function, sdk_type)), None)
        definition = GuardrailDefinition(name, description, function, category or own, holdback, tool_data)  # type: ignore[arg-type]
        if own:
            function.name = name
        return definition

    return _decorator("guardrails", name, define)


def register_capability(name: Any = None) -> Any:
    """Decorate a function that turns the `config` mapping of a YAML entry into a `Capability`."""
    return _decorator("capabilities", name)


def register_instruction_builder(name: Any = None) -> Any:
    """Decorate an `InstructionBuilder` class, or a function of `(ctx, agent_def)`, for `{builder: NAME}`."""

    def define(name: str, builder: Any) -> Any:
        if not isinstance(builder, type):
            return builder
        if not issubclass(builder, InstructionBuilder):
            raise TypeError(f"{builder.__name__} must be a subclass of InstructionBuilder")
        return builder.callable()

    return _decorator("builders", name, define)


def register_output(name: Any = None) -> Any:
    """Decorate a dataclass or pydantic model, for `output: NAME`."""
    return _decorator("outputs", name)


def register_parameters(name: Any = None) -> Any:
    """Decorate a dataclass or pydantic model, for `as_tool_parameters: NAME`."""
    return _decorator("parameters", name)


def register_context(factory: T) -> T:
    """Decorate the function of `(caller, context)`, sync or async, that makes the context of a deployed run."""
    if not callable(factory):
        raise TypeError("@register_context decorates a function of (caller, context)")
    try:
        inspect.signature(factory).bind("caller", {})
    except TypeError:
        raise TypeError("the function under @register_context must take (caller, context)") from None
    _register("contexts", RUN_CONTEXT, factory)
    return factory


def register_mcp_context(factory: T) -> T:
    """Decorate the `MCPContextFactory` class that makes the context of each MCP call."""
    _register("contexts", MCP_CONTEXT, factory() if isinstance(factory, type) else factory)
    return factory


def _decorator(registry: str, name: Any, define: Callable[[str, Any], Any] = lambda name, value: value) -> Any:
    """Serve `@register_x`, `@register_x()` and `@register_x("name")` alike."""

    def decorate(value: T) -> T:
        chosen = name if isinstance(name, str) else _own_name(value)
        _register(registry, chosen, define(chosen, value))
        return value

    return decorate if name is None or isinstance(name, str) else decorate(name)


def _own_name(value: Any) -> str:
    if hasattr(value, "guardrail_function"):
        return str(value.get_name())
    return str(getattr(value, "__name__", None) or value.name)


def _register(attribute: str, name: str, value: Any) -> None:
    register(inspect.currentframe(), attribute, name, value)
