"""Where Amazon Bedrock serves each family of models. No API of its own says so."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

_UNDER_OPENAI = re.compile(r"openai\.gpt-(?!oss)|xai\.|google\.gemma-(?!3)")
_WITH_RESPONSES = re.compile(rf"{_UNDER_OPENAI.pattern}|openai\.gpt-oss-(?!safeguard)")


def base_url(model: str, region: str, given: str | None) -> str:
    """A `given` address that has a path is left as it is. bedrock-runtime has one path for all models."""
    address = given or f"https://bedrock-mantle.{region}.api.aws"
    parts = urlsplit(address)
    if parts.path.strip("/"):
        return address
    is_runtime = (parts.hostname or "").startswith("bedrock-runtime")
    return address.rstrip("/") + ("/openai/v1" if is_runtime or _UNDER_OPENAI.search(model) else "/v1")


def has_responses_api(model: str) -> bool:
    return bool(_WITH_RESPONSES.search(model))


def is_served(model: str) -> bool:
    """Claude is served only through Anthropic's own API."""
    return "anthropic." not in model
