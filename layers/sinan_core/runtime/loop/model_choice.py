"""The models that may answer for an agent, and the settings that each gets."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from agents import Agent, Model, ModelSettings, RunContextWrapper

from sinan_core.catalog.definitions import DEFAULT_PROVIDER, AgentDefinition
from sinan_core.catalog.resolved import ResolvedAgent
from sinan_core.runtime.loop.scope import RunScope
from sinan_core.sdk.defaults import get_default_model, with_defaults_of
from sinan_core.sdk.dialects.dialect import Dialect
from sinan_core.sdk.dialects.requests import client_of, is_openai
from sinan_core.sdk.nested_runs import name_of
from sinan_core.user_code import call_on_loop

_FOR_ONE_HOST: dict[str, Any] = dict.fromkeys(
    ("extra_headers", "extra_query", "extra_body", "extra_args", "prompt_cache_retention", "prompt_cache_options")
)
"""Settings that another host would refuse, or that could hold the first one's credentials."""


@dataclass(frozen=True)
class ModelChoice:
    model: str | Model | None
    """`None` is the SDK's default, or the model of a stored prompt."""
    provider: str
    replaces: ModelChoice | None = None
    """For a fallback, the agent's first choice."""
    overrides: ModelSettings | None = None

    @property
    def name(self) -> str:
        return name_of(self.model)

    @property
    def named_provider(self) -> str | None:
        return None if self.provider == DEFAULT_PROVIDER or isinstance(self.model, Model) else self.provider

    @property
    def key(self) -> Hashable:
        if not isinstance(self.model, Model):
            return self.provider, self.name
        client = client_of(self.model)
        return type(self.model), str(client.base_url) if client else id(self.model), self.name

    def dialect(self, run: RunScope) -> Dialect:
        providers = run.dependencies.providers
        models = [self.model] if isinstance(self.model, Model) else providers.models(self.provider, self.model)
        return Dialect(models, providers.memory.lessons(self.key), is_fallback=self.replaces is not None)

    def settings(self, run: RunScope, model: Model, agents_own: ModelSettings) -> ModelSettings:
        settings, first = agents_own, self.replaces or self
        are_named = not (isinstance(self.model, Model) or isinstance(first.model, Model))
        is_same_host = self is first or (are_named and self.provider == first.provider)
        if self is not first:
            settings = with_defaults_of(self.name, first.name, settings)
            if not is_same_host:
                settings = replace(settings, **_FOR_ONE_HOST)
            settings = settings.resolve(self.overrides)
        key = run.request.prompt_cache_key if is_same_host else None
        if key is None and not isinstance(self.model, Model) and is_openai(client_of(model)):
            key = run.record.session.digest  # other hosts may refuse the parameter
        extras: Any = (settings.extra_args, settings.extra_body)
        if key and not any("prompt_cache_key" in (extra or ()) for extra in extras):
            settings = replace(settings, extra_args={**(settings.extra_args or {}), "prompt_cache_key": key})
        return settings


def choices_for(run: RunScope, agent: ResolvedAgent, *, addressed: bool) -> list[ModelChoice]:
    """The agent's own model and then its fallbacks. A request's overrides apply to the agent that it has addressed."""
    source, provider = agent.sdk_agent, agent.definition.provider
    own = source.model or (None if source.prompt else get_default_model())
    first = ModelChoice((run.request.model if addressed else None) or own, provider)
    fallbacks = [
        ModelChoice(each.model or first.name, each.provider or provider, first, each.model_settings)
        for each in agent.definition.fallbacks
    ]
    return [first, *fallbacks]


async def declared_settings(
    source: Agent[Any], definition: AgentDefinition, context: RunContextWrapper[Any]
) -> ModelSettings:
    settings, choose = source.model_settings, definition.model_settings_fn
    if source.prompt and not source.model:
        settings = with_defaults_of("", None, settings)
    return settings.resolve(await call_on_loop(choose, context)) if choose else settings


async def settings_for(run: RunScope, agent: ResolvedAgent, *, addressed: bool) -> ModelSettings:
    request, own_model = run.request, agent.sdk_agent.model
    settings = await declared_settings(agent.sdk_agent, agent.definition, run.context)
    if not addressed:
        return settings
    if request.model and not isinstance(own_model, Model):
        settings = with_defaults_of(request.model, own_model, settings)
    return settings.resolve(request.model_settings).resolve(run.live.model_settings)
