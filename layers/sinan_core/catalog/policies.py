"""Per-agent policies, written the same way in YAML and in Python."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from agents import Model, ModelRetryBackoffSettings, ModelRetrySettings, ModelSettings, retry_policies
from agents.extensions import ToolOutputTrimmer
from pydantic import Field

from sinan_core.capabilities import TurnBudget
from sinan_core.catalog.yaml.section import Amount, Count, Name, Positive, Section

RetryTrigger = Literal["provider_suggested", "network_error", "retry_after"]


@dataclass(frozen=True)
class Fallback:
    """A model to try when those before it are down. What is not given is the agent's own."""

    model: str | Model | None = None
    provider: str | None = None
    model_settings: ModelSettings | None = None

    def __post_init__(self) -> None:
        if not (self.model or self.provider) or not isinstance(self.model, str | Model | None):
            raise TypeError("a fallback needs a provider, or a model as a name or one of the SDK's Model objects")

    @classmethod
    def of(cls, given: Any) -> Fallback:
        return given if isinstance(given, cls) else cls(**given) if isinstance(given, Mapping) else cls(given)


class RetryBackoffConfig(Section):
    """Seconds between attempts. The SDK fills what is not set."""

    initial_delay: Amount | None = None
    max_delay: Amount | None = None
    multiplier: Amount | None = None
    jitter: bool | None = None


class ModelRetryConfig(Section):
    """Try a failed model call again when any trigger in `retry_on` matches."""

    max_retries: Count = 2
    retry_on: list[RetryTrigger] = Field(default=["provider_suggested", "network_error"], min_length=1)
    backoff: RetryBackoffConfig | None = None

    def build(self) -> ModelRetrySettings:
        return ModelRetrySettings(
            max_retries=self.max_retries,
            backoff=ModelRetryBackoffSettings(**self.backoff.given()) if self.backoff else None,
            policy=retry_policies.any(*(getattr(retry_policies, trigger)() for trigger in self.retry_on)),
        )


class ToolOutputTrimConfig(Section):
    """Shrink large tool results of older turns before each model call. The SDK fills what is not set."""

    recent_turns: Positive | None = None
    max_output_chars: Positive | None = None
    preview_chars: Count | None = None
    trimmable_tools: list[Name] | None = None

    def build(self) -> ToolOutputTrimmer:
        return ToolOutputTrimmer(**self.given())


class TurnBudgetConfig(Section):
    """A soft turn limit. The hard ceiling is the agent's `max_turns`."""

    default_turns: Positive = TurnBudget.default_turns
    reminder_at: Count = TurnBudget.reminder_at
    max_extensions: Count = TurnBudget.max_extensions
    extension_size: Positive = TurnBudget.extension_size

    def build(self, absolute_max: int | None = None) -> TurnBudget:
        return TurnBudget(**{**self.given(), "absolute_max": absolute_max or TurnBudget.absolute_max})


class HistoryWindow(Section):
    """How much stored history a model call is sent. Storage is never cut."""

    max_chars: Positive = 300_000
    max_items: Positive | None = None
