"""Named tools, agents, guardrails and capabilities: one set for the process, and one for each loaded folder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from agents import FunctionTool

from sinan_core.capabilities import Capability, ToolErrorRecovery, ToolTracer
from sinan_core.catalog.definitions import AgentDefinition, GuardrailDefinition, Instructions
from sinan_core.catalog.policies import TurnBudgetConfig
from sinan_core.catalog.problems import Place, not_found
from sinan_core.catalog.tool_definition import ToolDefinition
from sinan_core.catalog.yaml.section import Count, Positive, Section
from sinan_core.catalog.yaml.tool_catalog import ToolYamlEntry

T = TypeVar("T")
CapabilityFactory = Callable[[dict[str, Any]], Capability]


class Registry(Generic[T]):
    """Values by name. A second registration of a name replaces the first."""

    def __init__(self, kind: str, decorator: str) -> None:
        self.kind = kind
        self.decorator = decorator
        self.version = 0
        self.places: dict[str, Place] = {}
        self._values: dict[str, T] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def put(self, name: str, value: T) -> None:
        self._values[name] = value
        self.version += 1

    def get(self, name: str) -> T | None:
        return self._values.get(name)

    def list_all(self) -> list[str]:
        return list(self._values)

    def values(self) -> list[T]:
        return list(self._values.values())

    def clear(self) -> None:
        self._values.clear()
        self.version += 1


class AgentRegistry(Registry[AgentDefinition]):
    def __init__(self) -> None:
        super().__init__("agent", "register_agent")

    def register(self, agent_def: AgentDefinition) -> None:
        self.put(agent_def.name, agent_def)


class ToolRegistry(Registry[ToolDefinition]):
    def __init__(self) -> None:
        super().__init__("tool", "@register_tool")
        self.entries: dict[str, ToolYamlEntry] = {}

    def put(self, name: str, value: ToolDefinition) -> None:
        super().put(name, self.entries[name].apply(value) if name in self.entries else value)

    def register(self, tool_def: ToolDefinition) -> None:
        self.put(tool_def.name, tool_def)

    def get_tool(self, name: str) -> ToolDefinition | None:
        return self.get(name)

    def get_tool_functions(self, tool_names: Iterable[str]) -> list[FunctionTool]:
        """The SDK's tools, for an `Agent` that you make yourself."""
        tools = []
        for name in tool_names:
            if name not in self:
                raise KeyError(
                    f"Tool {name!r} not found. Register it first, or for a sub-agent use create_agent_from_registry."
                )
            tools.append(self._values[name].sdk_tool())
        return tools

    def enrich(self, entries: Mapping[str, ToolYamlEntry]) -> None:
        self.entries.update(entries)
        self.version += 1
        for tool in filter(None, map(self.get, entries)):
            self.register(tool)

    def clear(self) -> None:
        self.entries.clear()
        super().clear()


class GuardrailRegistry(Registry[GuardrailDefinition]):
    def __init__(self) -> None:
        super().__init__("guardrail", "@register_guardrail")

    def register(self, guardrail_def: GuardrailDefinition) -> None:
        self.put(guardrail_def.name, guardrail_def)

    def get_guardrail(self, name: str) -> GuardrailDefinition | None:
        return self.get(name)


class TurnBudgetOptions(TurnBudgetConfig):
    absolute_max: Positive | None = None


class ErrorRecoveryOptions(Section):
    mcp_hints: dict[str, str] | None = None
    max_identical_before_stop: Positive = 3


class ToolTracerOptions(Section):
    truncate_args: Count = ToolTracer.truncate_args
    truncate_result: Count = ToolTracer.truncate_result
    include_timestamps: bool = False


def _turn_budget(config: dict[str, Any]) -> Capability:
    options = TurnBudgetOptions.model_validate(config)
    return options.build(options.absolute_max)


def _error_recovery(config: dict[str, Any]) -> Capability:
    return ToolErrorRecovery(current_registries().tools, **ErrorRecoveryOptions.model_validate(config).given())


def _tool_tracer(config: dict[str, Any]) -> Capability:
    return ToolTracer(**ToolTracerOptions.model_validate(config).given())


class CapabilityRegistry(Registry[CapabilityFactory]):
    def __init__(self) -> None:
        super().__init__("capability", "@register_capability")
        self.clear()

    def register(self, name: str, factory: CapabilityFactory) -> None:
        self.put(name, factory)

    def get(self, name: str) -> CapabilityFactory:
        """Raises `KeyError` for a name that is not registered."""
        if name not in self:
            raise not_found("Capability", name, self.list_all())
        return self._values[name]

    def build(self, name: str, config: dict[str, Any] | None = None) -> Capability:
        capability = self.get(name)({} if config is None else config)
        if not isinstance(capability, Capability):
            raise TypeError(f"the factory of {name!r} returned {type(capability).__name__}, not a Capability")
        return capability

    def clear(self) -> None:
        """Go back to the built-in capabilities."""
        super().clear()
        self._values.update(turn_budget=_turn_budget, error_recovery=_error_recovery, tool_tracer=_tool_tracer)


class Registries:
    """Everything that `register_*` can name."""

    def __init__(self) -> None:
        self.agents = AgentRegistry()
        self.tools = ToolRegistry()
        self.guardrails = GuardrailRegistry()
        self.capabilities = CapabilityRegistry()
        self.builders: Registry[Instructions] = Registry("instruction builder", "@register_instruction_builder")
        self.outputs: Registry[type] = Registry("output type", "@register_output")
        self.parameters: Registry[type] = Registry("parameters type", "@register_parameters")
        self.contexts: Registry[Any] = Registry("context factory", "@register_context")

    def all(self) -> list[Registry[Any]]:
        return [value for value in vars(self).values() if isinstance(value, Registry)]


_process = [Registries()]
loading: ContextVar[Registries | None] = ContextVar("sinan_loading_registries", default=None)


def process_registries() -> Registries:
    return _process[-1]


def current_registries() -> Registries:
    """The folder's registries while one is being loaded, and otherwise the process's."""
    return loading.get() or process_registries()


@contextmanager
def isolated_registries() -> Iterator[None]:
    """Give the process empty registries until the block ends. Meant for tests."""
    registries = Registries()
    _process.append(registries)
    try:
        yield
    finally:
        _process.remove(registries)
