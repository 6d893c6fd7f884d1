"""Agents and guardrails as Python data."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, Self

from agents import Agent, InputGuardrail, Model, ModelSettings, OutputGuardrail, Tool, ToolInputGuardrail

from sinan_core.capabilities import Capability, TurnBudget
from sinan_core.catalog.policies import Fallback, HistoryWindow, ModelRetryConfig, ToolOutputTrimConfig
from sinan_core.sdk.defaults import get_default_model
from sinan_core.types.users import Identity

DEFAULT_MODEL = "gpt-4o-mini"
DEFAULT_PROVIDER = "default"
MAX_TOOL_RESULT_CHARS = 60_000

Instructions = Callable[[Any, Any], str | Awaitable[str]]

_NAME_LISTS = ("tools", "guardrails", "handoffs", "remote_mcp_servers", "callers")
_POSITIVE = ("model_timeout", "max_turns", "as_tool_max_turns", "tokens_per_run", "max_tool_result_chars")


@dataclass(frozen=True)
class AgentDefinition:
    """An agent as data. Beside a YAML entry of the same name, it overrides only the fields that it is given."""

    name: str
    description: str = ""
    instructions: str | Instructions | None = None
    tools: Sequence[str] = field(default_factory=list)
    guardrails: Sequence[str] = field(default_factory=list)
    handoffs: Sequence[str] = field(default_factory=list)
    hosted_tools: Sequence[Tool | Callable[[], Tool]] = field(default_factory=list)
    output_dataclass: Any = None
    model_settings_fn: Callable[..., Any] | None = None
    capabilities: Sequence[Capability] = field(default_factory=list)
    model: str | Model = DEFAULT_MODEL
    invalid_output_recovery: bool = True
    model_retry: ModelRetryConfig | None = None
    model_timeout: float | None = None
    tool_output_trim: ToolOutputTrimConfig | None = None
    _: KW_ONLY
    knowledge_text: str = ""
    as_tool_parameters: Any = None
    as_tool_max_turns: int | None = None
    as_tool_turn_budget: TurnBudget | None = None
    provider: str = DEFAULT_PROVIDER
    fallbacks: Sequence[Fallback] = field(default_factory=list)
    """Each may also be given as a dict of its fields, or as its model alone."""
    model_settings: ModelSettings | None = None
    max_turns: int | None = None
    turn_budget: TurnBudget | None = None
    error_recovery: bool = False
    fallback_on_overflow: bool = False
    parallel_input_guardrails: bool = False
    remote_mcp_servers: Sequence[str] = field(default_factory=list)
    callers: Sequence[str] | None = None
    tokens_per_run: int | None = None
    max_tool_result_chars: int = MAX_TOOL_RESULT_CHARS
    history_window: HistoryWindow = field(default_factory=HistoryWindow.model_construct)
    internal: bool = False
    sdk_agent: Agent[Any] | None = field(default=None, repr=False)
    """Set by `register_agent` for one of the SDK's own agents, to which the other fields then add."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if "requires_schema_injection" in kwargs:
            raise TypeError("requires_schema_injection has no effect; remove it, and put the schema in instructions")
        self = super().__new__(cls)
        vars(self)["_passed"] = {*list(cls.__dataclass_fields__)[: len(args)], *kwargs}
        return self

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ValueError("an agent needs a name")
        for key in _NAME_LISTS:
            names = getattr(self, key)
            if isinstance(names, str) or not all(isinstance(name, str) for name in names or ()):
                raise TypeError(f"{key} of agent {self.name!r} must be a list of names")
        for key in _POSITIVE:
            value = getattr(self, key)
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{key} of agent {self.name!r} must be finite and greater than 0, not {value!r}")
        if not all(isinstance(capability, Capability) for capability in self.capabilities):
            raise TypeError(f"capabilities of agent {self.name!r} must be instances of Capability")
        if isinstance(self.output_dataclass, str):
            raise TypeError(f"output_dataclass of agent {self.name!r} must be the class itself, not its name")
        if not isinstance(self.model, str | Model):
            raise TypeError(f"model of agent {self.name!r} must be a name or one of the SDK's Model objects")
        if not isinstance(self.fallbacks, list | tuple):
            raise TypeError(f"fallbacks of agent {self.name!r} must be a list")
        vars(self)["fallbacks"] = [Fallback.of(each) for each in self.fallbacks]
        # Copied, so that a list which goes on to serve another agent does not change this one.
        vars(self).update({key: list(value) for key, value in vars(self).items() if isinstance(value, list)})

    @classmethod
    def of(cls, agent: Agent[Any]) -> AgentDefinition:
        return cls(
            agent.name, agent.handoff_description or "", model=agent.model or get_default_model(), sdk_agent=agent
        )

    def admits(self, identity: Identity) -> bool:
        """Whether a run of theirs may reach the agent at all."""
        return identity.is_among(self.callers)

    def can_be_addressed_by(self, identity: Identity) -> bool:
        return not self.internal and self.admits(identity)

    def given(self) -> dict[str, Any]:
        """The fields that the author set to something other than None."""
        values = {key: getattr(self, key) for key in self.__dataclass_fields__}
        passed = vars(self)["_passed"]
        if len(passed) == len(values):  # `dataclasses.replace` passes every field, whether it was set or not.
            blank = AgentDefinition(self.name)
            passed = {"name", *(key for key, value in values.items() if value != getattr(blank, key))}
        return {key: value for key, value in values.items() if key in passed and value is not None}

    def with_defaults(self) -> AgentDefinition:
        """This agent, with the fields that fall back on other fields filled in."""
        defaults: dict[str, Any] = {
            "instructions": self.description,
            "as_tool_max_turns": self.max_turns,
            "as_tool_turn_budget": self.turn_budget,
        }
        missing = {key: value for key, value in defaults.items() if value and not getattr(self, key)}
        return dataclasses.replace(self, **missing) if missing else self

    def build_hosted_tools(self) -> list[Tool]:
        """`hosted_tools`, with each factory called."""
        return [tool() if callable(tool) else tool for tool in self.hosted_tools]


class GuardrailCategory(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    TOOL_INPUT = "tool_input"


GUARDRAIL_TYPES: dict[GuardrailCategory, Any] = {
    GuardrailCategory.INPUT: InputGuardrail,
    GuardrailCategory.OUTPUT: OutputGuardrail,
    GuardrailCategory.TOOL_INPUT: ToolInputGuardrail,
}


@dataclass(frozen=True)
class GuardrailDefinition:
    """A named guardrail. `function` ends up as the SDK's guardrail object, under this name."""

    name: str
    description: str
    function: Any
    category: GuardrailCategory
    holdback: int | None = None
    """For an output guardrail that can judge a growing text: the most characters that one match can span."""
    tool_data: bool = True
    """Whether an output guardrail also judges the arguments and results of tools before a caller sees them."""

    def __post_init__(self) -> None:
        if isinstance(self.function, str):
            raise TypeError(f"guardrail {self.name!r} takes its function first, and then its category")
        if self.category not in GUARDRAIL_TYPES:
            raise ValueError(f"category of guardrail {self.name!r} must be one of {', '.join(GuardrailCategory)}")
        category = GuardrailCategory(self.category)
        if category is not GuardrailCategory.OUTPUT and (self.holdback is not None or not self.tool_data):
            raise ValueError(f"guardrail {self.name!r} is no output guardrail, so it takes no holdback or tool_data")
        if self.holdback is not None and (type(self.holdback) is not int or self.holdback < 1):
            raise ValueError(f"holdback of guardrail {self.name!r} must be a number of characters, at least 1")
        sdk_type = GUARDRAIL_TYPES[category]
        if isinstance(self.function, sdk_type):
            function = dataclasses.replace(self.function, name=self.name)
        elif callable(self.function):
            function = sdk_type(self.function, name=self.name)
        else:
            raise TypeError(f"guardrail {self.name!r} has the category {category}, so it needs @{category}_guardrail")
        vars(self).update(category=category, function=function)
