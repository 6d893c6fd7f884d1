"""What the SDK uses where the user has chosen nothing, or has chosen through one of its global setters."""

from __future__ import annotations

from dataclasses import replace

from agents import ModelSettings
from agents.models import get_default_model, get_default_model_settings

# The SDK has public setters for these but no public getters, and a client that the user chose must be honoured.
from agents.models._openai_shared import get_default_openai_client, get_default_openai_key, get_use_responses_by_default

__all__ = [
    "get_default_model",
    "get_default_model_settings",
    "get_default_openai_client",
    "get_default_openai_key",
    "get_use_responses_by_default",
    "with_defaults_of",
]


def with_defaults_of(model: str, former: str | None, settings: ModelSettings) -> ModelSettings:
    """Swap the defaults that the SDK chose for one model, which another may refuse, for the new model's."""
    old, new = get_default_model_settings(former), get_default_model_settings(model)
    names = [name for name in ("reasoning", "verbosity") if getattr(settings, name) == getattr(old, name)]
    return replace(settings, **{name: getattr(new, name) for name in names})
